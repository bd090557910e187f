"""The variables that the caller feeds."""

from collections.abc import Sequence

import numpy.typing as npt

from lodrt import _core
from lodrt._arguments import as_int, as_ints, as_list, as_name, as_text
from lodrt._data.arrays import as_dtype
from lodrt._errors import InvalidValueError
from lodrt._graph.context import current_program
from lodrt._graph.variable import Variable, program_for


def data(
    name: str,
    shape: int | Sequence[int] = (),
    dtype: npt.DTypeLike = "float32",
    lod_level: int = 0,
    symbols: Sequence[str] | None = None,
    unknown: str | None = None,
    source: str | None = None,
) -> Variable:
    """Declares an input whose rows have `shape` and lie under `lod_level` levels of sequences.

    `symbols` lets the feed of an integer input hold strings, and is saved with the model. A string
    that is not among them is an error, unless `unknown` names the symbol that stands in for it.
    The input reads the feed key `source`, which is `name` by default, so that several inputs can
    read one feed.

    >>> with lr.Program() as program:
    ...     ids = lr.data("word", (), "int64", 1, symbols=["<unk>", "a", "b"], unknown="<unk>")
    >>> lr.Executor().run(program, {"word": ["ab?", ""]}, [ids + 0])[0].tolist()
    [[1, 2, 0], []]
    """
    program = current_program("data")
    what = f'data "{as_name(name, "data: name")}"'
    number = program._block().add_input(
        name=name,
        dtype=as_dtype(dtype, f"{what}: dtype"),
        shape=as_ints(shape, f"{what}: shape"),
        depth=as_int(lod_level, f"{what}: lod_level", 0),
        source=name if source is None else as_name(source, f"{what}: source"),
        symbols=as_vocabulary(symbols, what),
        unknown=None if unknown is None else as_text(unknown, f"{what}: unknown"),
    )
    program._readers.setdefault(name if source is None else source, []).append(number)
    return Variable(program, number)


def as_vocabulary(
    symbols: Sequence[str] | None, function: str, classes: int | None = None
) -> _core.Vocabulary | None:
    if symbols is None:
        return None
    what = f"{function}: symbols"
    items = list(symbols) if isinstance(symbols, str) else as_list(symbols, what, "a list")
    if classes is not None and len(items) != classes:
        raise InvalidValueError(
            f"{function}: there are {len(items)} symbols for {classes} classes. Give one symbol "
            "for each class, in the order of their ids."
        )
    return _core.Vocabulary([as_text(item, f"{what}[{i}]") for i, item in enumerate(items)])


def with_symbols(ids: Variable, vocabulary: _core.Vocabulary | None) -> Variable:
    if vocabulary is not None:
        program_for(ids)._block().set_symbols(ids._number, vocabulary)
    return ids
