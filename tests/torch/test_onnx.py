"""lodrt.onnx on what PyTorch exports, and under code that was written for ONNX Runtime."""

import random
import sys
import warnings

import numpy as np
import pytest
import torch
from tests.support.speech import audio, silero_file
from torch import nn
from torch.nn import functional

import lodrt.onnx

WIDTH = 8


class Block(nn.Module):
    """From (batch, time, WIDTH) to the same, perhaps with another length."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def over_time(*layers):
    return Block(lambda x, net: net(x.transpose(1, 2)).transpose(1, 2), nn.Sequential(*layers))


def recurrent(draw):
    both = draw.random() < 0.5
    kind, depth = draw.choice([nn.LSTM, nn.GRU]), draw.randint(1, 2)
    layer = kind(WIDTH, WIDTH // (1 + both), depth, batch_first=True, bidirectional=both)
    return Block(lambda x, layer: layer(x)[0], layer)


def convolution(draw):
    size, dilation = draw.randint(1, 4), draw.randint(1, 2)
    layer = nn.Conv1d(
        WIDTH,
        WIDTH,
        size,
        stride=draw.randint(1, 2),
        padding=size // 2 * dilation,
        dilation=dilation,
        groups=draw.choice([1, 2, WIDTH]),
        padding_mode=draw.choice(["zeros", "replicate"]),
    )
    norm = draw.choice([nn.BatchNorm1d(WIDTH), nn.GroupNorm(2, WIDTH), nn.Identity()])
    return over_time(layer, norm, activation(draw))


def activation(draw):
    kinds = [nn.ReLU, nn.GELU, nn.SiLU, nn.ELU, nn.PReLU, nn.Hardswish, nn.Softplus, nn.Mish]
    return draw.choice(kinds)()


def resampling(draw):
    layers = [
        nn.ConvTranspose1d(WIDTH, WIDTH, 4, stride=2, padding=1),
        nn.MaxPool1d(3, 2, padding=1),
        nn.AvgPool1d(3, 2, padding=1, count_include_pad=False),
        nn.Upsample(scale_factor=2),
    ]
    return over_time(draw.choice(layers))


def causal_gate(draw):
    def run(x, conv):
        return x + functional.glu(conv(functional.pad(x.transpose(1, 2), (2, 0))), 1).transpose(
            1, 2
        )

    return Block(run, nn.Conv1d(WIDTH, 2 * WIDTH, 3))


def feed_forward(draw):
    return nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), activation(draw))


def pooled_context(draw):
    def run(x, score):
        context = torch.einsum("bt,btc->bc", score(x)[..., 0].softmax(1), x)
        return x * context[:, None].sigmoid() + x.mean(1, keepdim=True) - x[:, -1:]

    return Block(run, nn.Linear(WIDTH, 1))


def across_bands(draw):
    def run(x, layer):
        batch, time, _ = x.shape
        return layer(x.reshape(batch * time, 4, 2))[0].reshape(batch, time, WIDTH)

    return Block(run, nn.GRU(2, 1, batch_first=True, bidirectional=True))


def skip_connection(draw):
    """As in a U-Net, whose way back up must meet a length that is odd."""
    mode = draw.choice(["pad", "nearest", "linear"])

    def run(x, down, up):
        x = x.transpose(1, 2)
        y = down(x)
        if mode == "pad":
            y = up(y)
            y = functional.pad(y, (0, x.shape[2] - y.shape[2]))
        else:
            y = functional.interpolate(y, x.shape[2], mode=mode)
        return (x + y).transpose(1, 2)

    return Block(run, nn.Conv1d(WIDTH, WIDTH, 2, 2), nn.ConvTranspose1d(WIDTH, WIDTH, 2, 2))


BLOCKS = [
    recurrent,
    convolution,
    resampling,
    causal_gate,
    feed_forward,
    pooled_context,
    across_bands,
    skip_connection,
]


def export(model, path, dynamo, opset):
    if dynamo:
        pytest.importorskip("onnxscript")
        sizes = {"dynamic_shapes": [dict.fromkeys([0, 1], torch.export.Dim.AUTO)]}
    else:
        sizes = {"dynamic_axes": {"x": {0: "batch", 1: "time"}}, "opset_version": opset}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.randn(2, 13, WIDTH),)
        torch.onnx.export(
            model, example, path, input_names=["x"], dynamo=dynamo, verbose=False, **sizes
        )


# The newer exporter takes seconds for each model.
@pytest.mark.parametrize(
    ("seed", "dynamo"),
    [(seed, False) for seed in range(32)] + [(seed, True) for seed in range(1, 5)],
)
def test_a_random_model_agrees(seed, dynamo, tmp_path):
    draw = random.Random(seed)
    kinds = [BLOCKS[seed % len(BLOCKS)], *draw.sample(BLOCKS, 2)]
    model, path = nn.Sequential(*(kind(draw) for kind in kinds)).eval(), tmp_path / "model.onnx"
    export(model, path, dynamo, draw.randint(12, 20))

    session = lodrt.onnx.InferenceSession(path)
    # The newer exporter builds the example's length into a recurrent layer.
    fixes_length = dynamo and {recurrent, across_bands} & set(kinds)
    shapes = [(3, 13, WIDTH), (1, 13 if fixes_length else 22, WIDTH)]
    samples, wanted = [], []
    for x in map(torch.randn, shapes):
        want = model(x).detach().numpy()
        np.testing.assert_allclose(session.run(None, {"x": x.numpy()})[0], want, atol=1e-4)
        samples, wanted = [*samples, *x.numpy()], [*wanted, *want]
    assert session._translations == 1

    axes = {"x": ["batch", 13, WIDTH]} if fixes_length else None
    (results,) = lodrt.onnx.load(path, shapes=axes).run({"x": samples}).values()
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)


def test_the_wrapper_of_silero_vad_runs_unchanged(monkeypatch):
    path, speech = silero_file("silero_vad.onnx"), torch.from_numpy(audio("speech.wav")[:160000])
    from silero_vad.utils_vad import OnnxWrapper, get_speech_timestamps

    want = get_speech_timestamps(speech, OnnxWrapper(path, force_onnx_cpu=True))
    monkeypatch.setitem(sys.modules, "onnxruntime", lodrt.onnx)
    wrapper = OnnxWrapper(path, force_onnx_cpu=True)
    assert isinstance(wrapper.session, lodrt.onnx.InferenceSession)
    assert get_speech_timestamps(speech, wrapper) == want != []
