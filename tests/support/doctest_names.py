"""A pytest plugin with the names that the examples in the docstrings and the guide assume."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid


@pytest.fixture(autouse=True)
def _names(doctest_namespace, tmp_path, monkeypatch):
    doctest_namespace.update(fluid=fluid, lr=lr, np=np)
    monkeypatch.chdir(tmp_path)
