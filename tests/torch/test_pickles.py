"""Modules that the first release pickled still open, and still work."""

import pickle

import pytest
import torch
from tests.support.paths import FORMATS
from tests.support.pickles import names_in
from tests.torch.forms import assert_same, unpack

import lodrt as lr
import lodrt.torch

FILE = FORMATS / "pickle_format_1/modules.pickle"


@pytest.fixture
def released():
    return pickle.loads(FILE.read_bytes())


def test_modules_give_their_outputs(released):
    assert all(thing is getattr(lodrt.torch, name) for name, thing in released["names"].items())
    assert_same([m(released["x"])[0].data for m in released["modules"]], released["outputs"])


def test_converted_layers_keep_their_weights(released):
    feed = {"x": [rows.numpy() for rows in unpack(released["x"])]}
    for layer, want in zip(released["layers"], released["outputs"], strict=False):
        with lr.Program() as program:
            outputs, _ = layer(lr.data("x", [4], lod_level=1))
        [got] = lr.Executor().run(program, feed, [outputs])
        assert_same(torch.from_numpy(got.to_padded()), want)


def test_a_new_pickle_names_nothing_that_the_release_did_not(released):
    assert names_in(pickle.dumps(released, 4)) == names_in(FILE.read_bytes())
