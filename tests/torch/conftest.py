"""`make test-torch` runs these. Elsewhere they are left out, unless PyTorch is there."""

import importlib.util

import pytest

if importlib.util.find_spec("torch") is None:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(autouse=True)
def _torch_settings(rng, device):
    import torch

    torch.manual_seed(int(rng.integers(2**31)))
    torch.backends.cudnn.allow_tf32 = False
    threads = torch.get_num_threads()
    with torch.device(device):
        yield
    torch.set_num_threads(threads)
