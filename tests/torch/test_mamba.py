"""The model of examples/mamba.py against that of the transformers package."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import lodrt as lr

transformers = pytest.importorskip("transformers")


def our_weights(theirs):
    weights = {}
    for name, tensor in theirs.backbone.state_dict().items():
        is_map = name.endswith(("proj.weight", "conv1d.weight"))
        weights[name.replace(".mixer", "")] = (
            (tensor.flatten(1).T if is_map else tensor).cpu().numpy()
        )
    return weights


def test_whole_and_in_two_parts_it_gives_their_logits(device, rng):
    config = transformers.MambaConfig(vocab_size=11, hidden_size=24, num_hidden_layers=2)
    theirs = transformers.MambaForCausalLM(config).eval()
    samples = [rng.integers(11, size=length) for length in (9, 1, 30)]
    with torch.no_grad():
        for weight in theirs.parameters():  # Biases start at 0 and gains at 1, which hides a lot.
            weight += 0.2 * torch.randn_like(weight)
        want = torch.cat([theirs(torch.tensor(ids)[None]).logits[0] for ids in samples]).cpu()

    example = runpy.run_path(Path(__file__).parents[2] / "examples/mamba.py")
    with lr.Program() as program:
        model, ids = example["Mamba"](11, 24), lr.data("ids", (), "int64", 1)
        whole, _ = model(ids, model.start(ids))
        first, states = model(lr.sequence_slice(ids, 0, 2), model.start(ids))
        parts = lr.sequence_concat([first, model(lr.sequence_slice(ids, 2), states)[0]])
    exe = lr.Executor(device)
    exe.load_state_dict(our_weights(theirs))
    for logits in exe.run(program, {"ids": samples}, [whole, parts]):
        np.testing.assert_allclose(logits.values, want, rtol=1e-4, atol=1e-4)
