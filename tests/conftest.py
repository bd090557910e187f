import gc
import re
import sysconfig
import zlib
from pathlib import Path

import numpy as np
import pytest

import lodrt as lr

pytest.register_assert_rewrite("tests.support.harness")

from tests.support.harness import PATHS, SIMD_TARGETS, TUNED  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device of the tests that take one")
    parser.addoption("--arm-build", type=Path, help="the build folder of make test-arm")
    parser.addoption("--server", help="TSan's build of lodrt-serve, to test in its place")


def pytest_configure(config):
    # Only the CPU has more than one tuned path.
    if config.getoption("--device") != "cpu":
        del SIMD_TARGETS[1:], TUNED[1:], PATHS[2:]


def pytest_generate_tests(metafunc):
    if "every_target" in metafunc.fixturenames:
        metafunc.parametrize("every_target", SIMD_TARGETS, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    """Every plan that a test makes is verified after each pass."""
    lr._core.verify_passes(True)


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so a test draws the same numbers however it is selected."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def flags():
    """Sets flags until the test ends: `flags(optimize=False)`."""
    before = lr.get_flags()
    yield lambda **values: lr.set_flags(values)
    lr.set_flags(before)


@pytest.fixture
def allow(flags):
    """Caps the memory at so many MiB more than other tests' fixtures hold."""
    gc.collect()
    flags(cpu_memory_limit_mb=1)
    with pytest.raises(MemoryError) as refusal:
        lr.Executor().load_state_dict({"probe": np.zeros(2**19, "float32")})
    flags(cpu_memory_limit_mb=0)
    held = int(re.search(r"(\d+) bytes are in use", str(refusal.value))[1]) // 2**20
    return lambda mebibytes, **others: flags(cpu_memory_limit_mb=held + mebibytes, **others)


@pytest.fixture(params=["tuned", "plain"])
def both_paths(request, flags):
    flags(optimize=request.param == "tuned")


@pytest.fixture
def every_target(request, flags):
    flags(optimize=True, simd=request.param)


@pytest.fixture
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session")
def runner():
    """The lodrt-run that was installed with the package."""
    return Path(sysconfig.get_path("scripts"), "lodrt-run")
