"""From a trained module to a file for the runner."""

import json
import subprocess

import numpy as np
import pytest
import torch
from tests.torch import forms

import lodrt as lr
import lodrt.torch
from lodrt.torch import to_lodrt


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", [torch.nn.LSTM, lodrt.torch.LSTM, lodrt.torch.GRU])
def test_the_runner_gives_the_modules_results_at_any_length(kind, bias, runner, tmp_path, rng):
    table, head = torch.nn.Embedding(9, 5), torch.nn.Linear(12, 3, bias)
    rnn = kind(5, 6, num_layers=2, bias=bias, bidirectional=True, dropout=0.5).eval()
    with lr.Program() as program:
        x = to_lodrt(table)(lr.data("ids", dtype="int64", lod_level=1))
        scores = to_lodrt(head)(to_lodrt(rnn)(x)[0])
    lr.save(tmp_path / "model.lodrt", program, lr.Executor(), fetch={"scores": scores})

    samples = [rng.integers(9, size=length).tolist() for length in (1, 7, 300)]
    lines = "".join(json.dumps({"ids": ids}) + "\n" for ids in samples)
    answers = subprocess.check_output([runner, tmp_path / "model.lodrt"], input=lines, text=True)
    for ids, answer in zip(samples, answers.splitlines(), strict=True):
        want = head(rnn(table(torch.tensor(ids)))[0])
        np.testing.assert_allclose(json.loads(answer)["scores"], want.numpy(force=True), atol=1e-5)


def test_a_layer_is_a_copy_and_takes_steps():
    gru = torch.nn.GRU(2, 3)
    want = gru(torch.ones(1, 2), torch.ones(1, 3))[0].numpy(force=True)
    layer = to_lodrt(gru, name="decoder")
    torch.nn.init.zeros_(gru.weight_hh_l0)
    with lr.Program() as program:
        output, _ = layer.step(lr.data("x", [2]), lr.data("h", [3]))
    exe = lr.Executor()
    [got] = exe.run(program, {"x": [[1, 1]], "h": [[1, 1, 1]]}, [output])
    np.testing.assert_allclose(got, want, atol=1e-5 if gru.weight_hh_l0.is_cuda else 1e-6)
    assert "decoder.0.forward.w_input" in exe.state_dict()


def test_a_cell_keeps_what_it_learnt():
    def cell(x, h):
        h = lr.tanh(lr.nn.Linear(4)(x) + lr.nn.Linear(4)(h))
        return h, h

    module = lodrt.torch.RNN(cell, 3, state_size=4)
    for weight in module.parameters():
        torch.nn.init.normal_(weight)
    sequences = forms.random_sequences([2, 5], 3)
    with lr.Program() as program:
        _, final = to_lodrt(module)(lr.data("x", [3], lod_level=1))
    [got] = lr.Executor().run(program, {"x": [x.tolist() for x in sequences]}, [final])
    np.testing.assert_allclose(got, module(forms.packed(sequences))[1].numpy(force=True), atol=1e-5)


def test_a_module_keeps_what_it_learnt_from_a_converted_layer_and_what_it_froze():
    layer = to_lodrt(torch.nn.Linear(1, 1), name="head")
    module = lodrt.torch.Module(lambda x: layer(x) * lr.parameter("gain", 1.0), torch.ones(1, 1))
    for weight in module.parameters():
        torch.nn.init.constant_(weight, 2)
    module.head.bias.requires_grad_(False)
    with lr.Program() as program:
        y = to_lodrt(module)(lr.data("x", [1]))
        update = lr.optim.SGD(1).minimize(y)
    exe = lr.Executor()
    assert exe.run(program, {"x": [[1]]}, [y, update])[0].item() == 8
    weights = {name: exe.state_dict()[name].item() for name in module.state_dict()}
    assert weights == {"head.weight": 0, "head.bias": 2, "gain": -2}


def test_two_modules_of_one_layer_cannot_share_a_program():
    layer = lr.nn.Linear(1)
    first, second = (to_lodrt(lodrt.torch.Module(layer, torch.ones(1, 2))) for _ in range(2))
    with lr.Program():
        y = first(first(lr.data("x", [2])) * [1, 1])
        with pytest.raises(lr.Error, match='has a "linear_0.weight" already'):
            second(y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.nn.LSTM(2, 3, proj_size=1), "proj_size=1"),
        (lambda: torch.nn.Embedding(2, 3, max_norm=1), "max_norm=1"),
        (lambda: torch.nn.Linear(2, 3).half(), "float16"),
        (lambda: torch.nn.RNN(2, 3), "must be an LSTM, a GRU"),
    ],
)
def test_what_has_no_layer_is_refused_by_name(make, message):
    with pytest.raises(lr.Error, match=message):
        to_lodrt(make())
