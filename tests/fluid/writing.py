"""Writes Fluid programs that no recorded model shows, with the binding that lodrt.fluid uses."""

import os

import numpy as np

from lodrt import _core

CODES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6}
TENSOR = 7


def var(name, dims, dtype="float32", lod_level=0, persistable=False):
    return (name, TENSOR, CODES[dtype], dims, lod_level, persistable)


def op(kind, inputs, outputs, **attributes):
    """A name stands for the slot X or Out, and in a slot for a list of one."""

    def slots(given, usual):
        given = given if isinstance(given, dict) else {usual: given}
        return {slot: [v] if isinstance(v, str) else v for slot, v in given.items()}

    return (kind, slots(inputs, "X"), slots(outputs, "Out"), attributes, "")


def fill(name, value, dtype="int64", shape=(1,)):
    return op("fill_constant", {}, name, shape=list(shape), dtype=CODES[dtype], value=value)


def write_model(folder, inputs, ops, fetches=("out",), blocks=(), weights=None, results=()):
    weights = {name: np.float32(value) for name, value in (weights or {}).items()}
    stored = [var(name, list(value.shape), persistable=True) for name, value in weights.items()]
    feeds = [op("feed", "feed", v[0], col=i) for i, v in enumerate(inputs) if not v[-1]]
    ends = [op("fetch", name, "fetch", col=i) for i, name in enumerate(fetches)]
    first = (-1, [*inputs, *stored, *results], [*feeds[::-1], *ops, *ends])
    folder.mkdir(exist_ok=True)
    program = [first, *((0, [], body) for body in blocks)]
    _core.write_fluid_program(os.fsencode(folder / "__model__"), program)
    _core.write_fluid_parameters(os.fsencode(folder), weights, False)
    return folder
