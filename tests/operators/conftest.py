import pytest

pytest.register_assert_rewrite("tests.operators.harness")

from tests.operators.harness import SIMD_TARGETS  # noqa: E402


@pytest.fixture(params=["tuned", "plain"])
def both_paths(request, flags):
    flags(optimize=request.param == "tuned")


@pytest.fixture(params=SIMD_TARGETS)
def every_target(request, flags):
    flags(optimize=True, simd=request.param)
