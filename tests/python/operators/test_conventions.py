"""What all public functions have in common."""

import inspect

import pytest

import lodrt as lr

FUNCTIONS = [name for name in lr.__all__ if inspect.isfunction(getattr(lr, name))]


@pytest.mark.parametrize("prefix", ["sequence_", "lod_", "edit_"])
def test_a_level_may_be_given_by_place_and_then_comes_last(prefix):
    signatures = {n: inspect.signature(getattr(lr, n)) for n in FUNCTIONS if n.startswith(prefix)}
    with_level = {name: s.parameters for name, s in signatures.items() if "level" in s.parameters}
    assert with_level
    for name, parameters in with_level.items():
        placed = [p.name for p in parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        assert placed[-1] == "level", name
