import sys
from pathlib import Path

import pytest

from lodrt import fluid

RECORD = Path(__file__).parents[1] / "record"


@pytest.fixture(autouse=True)
def _fresh_defaults():
    programs = fluid.program_guard(fluid.Program(), fluid.Program())
    with programs, fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard():
        yield


@pytest.fixture(scope="session")
def recorded():
    """The scripts that Paddle ran, imported with `lodrt.fluid` in its place."""
    before = set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(RECORD)
        patch.setattr(sys, "meta_path", list(sys.meta_path))
        fluid.install()
        import all_cases
        import case
        import scripts
    ours = {"paddle", *(path.stem for path in RECORD.glob("*.py"))}
    for name in set(sys.modules) - before:
        if name.partition(".")[0] in ours:
            del sys.modules[name]
    return all_cases.CASES, case, scripts
