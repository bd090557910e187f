"""Everything that the first release could pickle still opens, and still works."""

import functools
import importlib
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from tests.formats.pickle_format_1 import make_objects
from tests.support.paths import FORMATS
from tests.support.pickles import names_in

import lodrt as lr

FILE = FORMATS / "pickle_format_1/objects.pickle"


@pytest.fixture
def released():
    return pickle.loads(FILE.read_bytes())


def test_each_public_name_opens_as_itself(released):
    assert len(released["names"]) > 300
    for name, thing in released["names"].items():
        module, path = name.split(":")
        assert thing is functools.reduce(getattr, path.split("."), importlib.import_module(module))


def test_a_process_that_has_not_imported_lodrt_opens_a_moved_name():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).__name__)"
    data = pickle.dumps(lr.Program)
    assert subprocess.check_output([sys.executable, "-c", script], input=data) == b"Program\n"


@pytest.mark.parametrize("age", ["new", "used"])
def test_layers_and_optimizers_train_as_they_did(age, released):
    _, _, losses = make_objects.train(*released[age])
    np.testing.assert_allclose(losses, released["losses"], rtol=1e-4)


def test_a_program_gives_its_loss_on_each_kind_of_data_set(released):
    (program, loss), data = released["program"], released["data"]
    feeds = [*(next(b.epoch(0)) for b in data["batches"]), next(data["epoch"]), *data["feeds"]]
    losses = [lr.Executor(seed=1).run(program, feed, [loss])[0] for feed in feeds]
    np.testing.assert_allclose(losses, released["losses"][0], rtol=1e-4)


def test_errors_are_still_ours(released):
    assert all(isinstance(error, lr.Error) for error in released["errors"])
    with pytest.raises(lr.Error, match='2 columns named "x"'):
        released["data"]["feed with a bad column"]["x"]


def test_a_new_pickle_names_nothing_that_the_release_did_not(released):
    """Each new name in a pickle would have to be kept for good."""
    assert names_in(pickle.dumps(released, 4)) == names_in(FILE.read_bytes())


def test_no_public_name_is_pickled_by_its_place_in_a_private_subpackage():
    names = names_in(pickle.dumps(make_objects.public_names(make_objects.PUBLIC_MODULES)))
    assert not [name for name in names if re.match(r"lodrt\._\w+\.", name[0])]
