"""How ids keep their symbols when a function only moves them."""

from lodrt._graph.inputs import with_symbols
from lodrt._graph.variable import Variable, vocabulary_of


def keeping_symbols(result: Variable, *sources: Variable) -> Variable:
    """`result`, with the symbols of the sources that have any, unless two of those differ."""
    known = [vocabulary for x in sources if (vocabulary := vocabulary_of(x)) is not None]
    if known and all(other.symbols() == known[0].symbols() for other in known[1:]):
        return with_symbols(result, known[0])
    return result


def share_symbols(a: Variable, b: Variable) -> bool:
    first, second = vocabulary_of(a), vocabulary_of(b)
    return first is not None and second is not None and first.symbols() == second.symbols()


def with_shared_symbols(result: Variable, a: Variable, b: Variable) -> Variable:
    """`result`, which chooses between `a` and `b`, with their symbols if both have the same."""
    return keeping_symbols(result, a) if share_symbols(a, b) else result
