"""How ids keep their symbols when a function only moves them."""

from lodrt import _core
from lodrt._inputs import with_symbols
from lodrt._variable import Variable


def vocabulary_of(x: Variable) -> _core.Vocabulary | None:
    return x._program._native.symbols(x._number)


def keeping_symbols(result: Variable, *sources: Variable) -> Variable:
    """`result`, with the symbols of the sources that have any, unless two of those differ."""
    known = [vocabulary for x in sources if (vocabulary := vocabulary_of(x)) is not None]
    if known and all(other.symbols() == known[0].symbols() for other in known[1:]):
        return with_symbols(result, known[0])
    return result
