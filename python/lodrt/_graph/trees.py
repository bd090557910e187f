"""Values in nested tuples or lists, as cells take and return them. None is a tree of no values."""

from collections.abc import Callable, Iterable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [] if tree is None else [tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form and types, named tuples included."""
    if not isinstance(tree, tuple | list):
        return None if tree is None else function(tree)
    branches = [map_leaves(function, branch) for branch in tree]
    return getattr(tree, "_make", type(tree))(branches)


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    """A tree of the same form that holds `values`, in the order of `leaves`."""
    left = iter(values)
    return map_leaves(lambda _: next(left), tree)


def outline(tree: Any) -> str:
    """The form alone, such as "(value, (value, value))"."""
    if isinstance(tree, tuple | list):
        return f"({', '.join(map(outline, tree))})"
    return "None" if tree is None else "value"
