"""Looks up the strings of a data set once, where a run would do so at every epoch."""

import contextlib
import copy

import numpy as np

from lodrt._data.batches import Batches
from lodrt._errors import Error
from lodrt._graph.program import Program
from lodrt._graph.variable import Variable
from lodrt._runtime.executor import Executor


def encoded(batches: Batches, program: Program) -> Batches:
    """The same batches, with ids in place of the lists of strings that `program` reads.

    Arrays and Arrow columns stay as they are, since their ids could take more memory than they do.
    """
    result = copy.copy(batches)
    result._columns = dict(batches._columns)
    for key, column in batches._columns.items():
        if isinstance(column, list) and (ids := _sole_reader(program, key)) is not None:
            # A bad sample raises later, in the run of its batch.
            with contextlib.suppress(Error):
                [tensor] = Executor().run(program, {key: column}, [ids])
                # A copy, since a result would count against the memory cap for all of training.
                result._columns[key] = tensor[np.arange(len(tensor))]
    return result


def _sole_reader(program: Program, key: str) -> Variable | None:
    """The input of sequences of symbols that reads `key`, if no other input does.

    Another might need the strings themselves, as one that spells unknown words does.
    """
    readers = program._readers.get(key, [])
    if len(readers) != 1 or program._source is not None:
        return None
    ids = Variable(program, readers[0])
    return ids if ids.lod_level and program._native.symbols(readers[0]) is not None else None
