"""A traced cell follows whatever it reads, and what cannot be followed is refused."""

import dataclasses
import functools
import random
import types

import numpy as np
import pytest
import torch
from tests.torch import cells, forms
from tests.torch.cells import INPUT, WIDTH, Elman, Step, assert_follows
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import lodrt as lr
import lodrt.torch
from lodrt.torch import RNN, to_lodrt

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")

GAIN = 1.0


@dataclasses.dataclass(slots=True)
class Slotted:
    shift: float = 0


def scaled(x, factors):
    return x * factors["all"][0] * GAIN


def test_each_kind_of_setting_is_followed(monkeypatch):
    offset = 0.0

    class Cell(nn.Module):
        state_size, power = 1, 1

        def __init__(self):
            super().__init__()
            self.temperature, self.activation, self.table = 1.0, torch.tanh, np.ones(INPUT, "f")
            self.config = types.SimpleNamespace(inner=Slotted())
            self.factors = {"all": [1]}
            self.scale = functools.partial(scaled, factors=self.factors)
            self.layers = nn.Sequential(nn.LeakyReLU(0.1))

        @property
        def shift(self):
            return self.config.inner.shift + offset

        def forward(self, x, h):
            y = self.activation(self.scale(self.layers(x)) / self.temperature) + self.shift
            return y**self.power * torch.tensor(self.table), h

    def set_offset():
        nonlocal offset
        offset = 0.5

    cell, x = Cell(), torch.randn(3, INPUT)
    rnn = RNN(cell)
    for change in [
        lambda: None,
        lambda: setattr(cell, "temperature", 2.0),
        lambda: setattr(cell, "activation", torch.sin),
        lambda: setattr(cell.config.inner, "shift", 1),
        lambda: setattr(cell.layers[0], "negative_slope", 0.5),
        lambda: setattr(Cell, "power", 2),
        lambda: setattr(cell, "power", 3),
        lambda: cell.factors["all"].insert(0, 3),
        lambda: cell.layers.append(nn.Tanh()),
        lambda: cell.table.fill(2),
        lambda: monkeypatch.setitem(globals(), "GAIN", 0.5),
        set_offset,
    ]:
        change()
        for _ in range(2):
            forms.assert_same(cells.call(rnn, [x])[0], cell(x, None)[0])


def test_tensors_are_read_at_each_call_and_need_no_new_trace():
    captured, traces = torch.ones(WIDTH, requires_grad=True), []

    class Cell(Elman):
        def forward(self, x, h):
            y, h = super().forward(x, h)
            return y * self.mask * self.gain + captured, h

    rnn = RNN(cell := Cell())
    cell.register_buffer("gain", torch.tensor(1.0))
    cell.log, source = [], torch.randn(WIDTH, requires_grad=True)
    for step in range(3):
        cell.mask, captured = source + step, torch.randn(WIDTH, requires_grad=True)
        cell.gain.add_(1)
        cell.hidden.weight = cells.weight(WIDTH, WIDTH)
        cell.log.append(step)
        assert_follows(rnn.train(step % 2 == 0), [source, captured])
        traces.append(rnn._prepare((forms.packed([torch.ones(1, INPUT)]), None))[0])
    assert traces[0] is traces[2]


def test_new_shapes_and_untied_weights_are_followed():
    rnn = RNN(Step(lambda x, a, b: a(x) + 2 * b(x), nn.Linear(INPUT, 3), nn.Linear(INPUT, 3)))
    a, b = rnn.cell.layers
    b.weight = a.weight
    assert_follows(rnn)
    b.weight = cells.weight(3, INPUT)
    assert_follows(rnn)
    for layer in (a, b):
        layer.weight, layer.bias = cells.weight(2, INPUT), None
    assert_follows(rnn)
    rnn.cell = Elman()
    assert_follows(rnn)


@pytest.mark.parametrize("wrap", [*forms.REPARAMETRIZATIONS, "orthogonal"])
def test_a_weight_that_is_computed_from_others_learns_and_is_exported(wrap):
    rnn, x = RNN(Elman()), torch.randn(3, INPUT)
    forms.REPARAMETRIZATIONS.get(wrap, nn.utils.parametrizations.orthogonal)(
        rnn.cell.hidden, "weight"
    )
    for _ in range(2):
        cells.call(rnn, [x])[1].sum().backward()
        torch.optim.SGD(rnn.parameters(), 0.1).step()
    with lr.Program() as program:
        _, final = to_lodrt(rnn)(lr.data("x", [INPUT], lod_level=1))
    [got] = lr.Executor().run(program, {"x": [x.tolist()]}, [final])
    forms.assert_same(torch.tensor(got), cells.loop(rnn.eval().cell, [x], torch.zeros(1, WIDTH))[1])
    assert_follows(rnn)


def test_a_setting_that_changes_at_each_call_is_named(monkeypatch):
    monkeypatch.setattr("lodrt.torch._cell._MAX_TRACES", 2)
    rnn, x = RNN(Step(lambda x, layer: layer(x), nn.LeakyReLU())), [torch.ones(1, INPUT)]
    cells.call(rnn, x)
    rnn.cell.layers[0].negative_slope = 0.3
    with pytest.warns(RuntimeWarning, match="layers.0.negative_slope changes at each call"):
        cells.call(rnn, x)


@pytest.mark.parametrize("kind", ["forward_hook", "forward_pre_hook", "full_backward_hook"])
def test_a_hook_for_each_step_is_refused_whenever_it_comes(kind):
    rnn = RNN(Elman())
    assert_follows(rnn)
    with (
        getattr(rnn.cell.hidden, f"register_{kind}")(lambda *_: None),
        pytest.raises(lr.Error, match="the submodule hidden has the .* hook <lambda>"),
    ):
        assert_follows(rnn)
    assert_follows(rnn)


class Surrogate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (x > 0).float()


REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, "reads a tensor's value.*torch.where"),
    (lambda x: x * x.tolist()[0][0], "reads a tensor's value"),
    (lambda x: x[x > 0], "shape depends on values"),
    (lambda x: x - x.mean(0), "samples would mix"),
    (lambda x: x / x.norm(), "samples would mix"),
    (lambda x: x - x[0], "samples would mix"),
    (lambda x: x.roll(1, 0), "samples would mix"),
    (lambda x: x @ x.T @ x, "pairs each sample with the others"),
    (lambda x: x / len(x), "depends on the size of the batch"),
    (lambda x: x * len(x) ** -0.5, "depends on the size of the batch"),
    (lambda x: x.sin() if len(x) > 64 else x.cos(), "depends on the size of the batch"),
    (lambda x: torch.stack([x[i] for i in range(len(x))]), "depends on the size of the batch"),
    (lambda x: x + torch.randn_like(x), "draws random numbers.*part of the input"),
    (lambda x: x.sigmoid().bernoulli(), "chances of its own"),
    (lambda x: x * functional.dropout(torch.ones(INPUT)), "one mask for the whole batch"),
    (lambda x: x.lgamma(), "calls aten.lgamma, which lodrt lacks"),
    (lambda x: x.view(torch.int32), "calls aten.view.dtype in a way that lodrt lacks"),
    (lambda x: x.half().float(), "computes in float16"),
    (lambda x: x.detach().clamp_(0, 1), "in place where autograd does not see it"),
    (lambda x: x.requires_grad_().register_hook(print), "watches a gradient"),
]


@pytest.mark.parametrize(("function", "reason"), REFUSED)
def test_what_a_step_cannot_do_is_refused_with_its_line(function, reason):
    line = rf"RNN: test_cell_changes.py:{function.__code__.co_firstlineno} \(`\(lambda x: .*`\) "
    with pytest.raises(lr.Error, match=f"{line}.*{reason}"):
        cells.run(Step(function))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Step(Surrogate.apply), "autograd.Function.*surrogate gradient"),
        (lambda: Step(lambda x: x * random.random()), "Python's or NumPy's generator"),
        (lambda: Step(lambda x: x.T), r"shape \(6, batch\).*batch as its first axis"),
        (lambda: Step(lambda x: {"y": x}), "returns a dict"),
        (lambda: Step(lambda x: x * torch.ones(3, INPUT)), r"(?s)\(1031, 6\).*batch of any size"),
        (lambda: Step(lambda x, f: f(x), nn.GRU(INPUT, 2)), "along time.*GRUCell"),
        (lambda: Step(lambda x, f: f(x), nn.LazyLinear(2)), "lazy module"),
        (lambda: Step(lambda x, f: f(x), lodrt.torch.GRU(INPUT, 2)), "along time"),
        (lambda: nn.Bilinear(INPUT, 2, 2), "size of the cell's state is not known"),
    ],
)
def test_other_refusals_name_the_cause(make, message):
    with pytest.raises(lr.Error, match=message):
        cells.run(make())


def test_checkpointing_within_a_cell_is_right_or_refused():
    """Whether it runs an autograd Function depends on the release of PyTorch."""
    refusal = "whole RNN"
    try:
        assert_follows(RNN(Step(lambda x: checkpoint(torch.sin, x, use_reentrant=False))))
    except lr.Error as error:
        refusal = str(error)
    assert "whole RNN" in refusal


def test_sizes_and_results_that_do_not_fit_are_refused():
    x = forms.packed([torch.ones(1, INPUT)])
    with pytest.raises(lr.Error, match="x have 6 elements, but input_size is 5"):
        RNN(Elman(), 5)(x)
    with pytest.raises(lr.Error, match=r"returns value, but must return \(output, state\)"):
        RNN(nn.Bilinear(INPUT, 2, 2), state_size=2)(x)
    with pytest.raises(lr.Error, match=r"shape \(1,\), but returns float32 rows of the shape"):
        RNN(cells.Spiking(), state_size=1)(x)


def test_a_side_effect_is_refused_and_undone():
    class Watched(Elman):
        def forward(self, x, h):
            self.effect(self, h)
            return super().forward(x, h)

    cell = Watched()
    cell.steps, cell.history, cell.norm = 0, [], nn.BatchNorm1d(WIDTH)
    before = {name: value.clone() for name, value in cell.state_dict().items()}
    for cell.effect, message in [
        (lambda self, h: setattr(self, "steps", self.steps + 1), "changes steps"),
        (lambda self, h: setattr(self, "last", h), "changes last"),
        (lambda self, h: self.history.append(h), "changes history"),
        (lambda self, h: self.norm.running_mean.add_(1), "changes a parameter or a buffer"),
        (lambda self, h: self.hidden.weight.data.zero_(), "changes a parameter or a buffer"),
        (lambda self, h: self.norm(h), "mean over the batch.*LayerNorm"),
    ]:
        with pytest.raises(lr.Error, match=message):
            cells.run(cell)
    assert (cell.steps, cell.history, hasattr(cell, "last")) == (0, [], False)
    forms.assert_same(dict(cell.state_dict()), before)


def test_an_export_has_the_forward_of_a_subclass():
    class Doubled(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.factor

    module, x = Doubled(2, 2), torch.randn(3, 2)
    module.factor = 2
    layer = to_lodrt(module)
    with lr.Program() as program:
        y = layer(lr.data("x", [2]))
        module.factor = 3
        with pytest.raises(lr.Error, match="factor has changed since"):
            layer(y)
    module.factor = 2
    forms.assert_same(
        torch.tensor(lr.Executor().run(program, {"x": x.tolist()}, [y])[0]), module(x)
    )


def test_an_export_refuses_what_a_saved_model_would_lose():
    with lr.Program():
        x = lr.data("x", [INPUT], lod_level=1)
        with pytest.raises(lr.Error, match="even in eval"):
            to_lodrt(Step(functional.dropout))(x, x)
        with pytest.raises(lr.Error, match="along time.*ONNX"):
            to_lodrt(nn.Sequential(nn.Tanh(), nn.LSTM(INPUT, 2)))
