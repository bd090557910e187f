import pytest

pytest.register_assert_rewrite("tests.operators.harness")

from tests.operators.harness import PATHS, SIMD_TARGETS, TUNED  # noqa: E402


def pytest_configure(config):
    # Only the CPU has more than one tuned path.
    if config.getoption("--device") != "cpu":
        del SIMD_TARGETS[1:], TUNED[1:], PATHS[2:]


def pytest_generate_tests(metafunc):
    if "every_target" in metafunc.fixturenames:
        metafunc.parametrize("every_target", SIMD_TARGETS, indirect=True)


@pytest.fixture(params=["tuned", "plain"])
def both_paths(request, flags):
    flags(optimize=request.param == "tuned")


@pytest.fixture
def every_target(request, flags):
    flags(optimize=True, simd=request.param)
