"""Cells that are PyTorch modules give what their own loop gives."""

import copy
import json
import pickle
import subprocess

import pytest
import torch
from tests.torch import cells, forms
from tests.torch.cells import INPUT, WIDTH, Step, call, loop, states
from tests.torch.forms import assert_same, with_gradients
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import lodrt as lr
import lodrt.torch
from lodrt._graph.trees import leaves
from lodrt.torch import RNN, to_lodrt

LENGTHS = [3, 0, 6, 1]


def random_state(sizes):
    return states(sizes, lambda *shape: torch.rand(len(LENGTHS), *shape, requires_grad=True))


@pytest.mark.parametrize("kind", cells.ALL)
def test_a_cell_has_the_outputs_and_gradients_of_its_loop(kind):
    cell = kind()
    sequences, start = forms.random_sequences(LENGTHS, INPUT), random_state(cell.state_size)
    sources = [*sequences, *leaves(start), *cell.parameters()]
    got = with_gradients(call(RNN(cell, INPUT), sequences, start), sources)
    want = with_gradients(loop(cell, sequences, start), sources)
    torch.testing.assert_close(got, want, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize("kind", [cells.FastWeights, cells.SLSTM])
def test_a_state_starts_at_zeros(kind):
    cell, sequences = kind().double(), forms.random_sequences(LENGTHS, INPUT, torch.float64)
    zeros = states(cell.state_size, lambda *shape: torch.zeros(len(LENGTHS), *shape).double())
    sources = [*sequences, *cell.parameters()]
    got = with_gradients(call(RNN(cell), sequences), sources)
    assert_same(got, with_gradients(loop(cell, sequences, zeros), sources))


@pytest.mark.parametrize(
    ("kind", "layer", "options"),
    [
        (nn.LSTMCell, nn.LSTM, {}),
        (nn.GRUCell, nn.GRU, {"bias": False}),
        (nn.RNNCell, nn.RNN, {"nonlinearity": "relu"}),
    ],
)
def test_pytorchs_own_cells_equal_its_layers(kind, layer, options):
    cell, whole = kind(INPUT, WIDTH, **options), layer(INPUT, WIDTH, **options)
    whole.load_state_dict({f"{name}_l0": w for name, w in cell.state_dict().items()})
    x = forms.packed([torch.randn(n, INPUT) for n in (2, 5)])

    def results(module):
        y, final = module(x)
        parts = [part.reshape(-1, WIDTH) for part in leaves(final)]
        return with_gradients([y.data, *parts], list(module.parameters()))

    assert_same(results(RNN(cell, INPUT)), results(whole))


def test_every_form_of_sequences_in_reverse():
    rnn = RNN(cells.Elman(), reverse=True)
    sequences, start = forms.random_sequences([3, 1, 6, 2], INPUT), random_state(WIDTH)
    for form in forms.ALL:
        assert_same(call(rnn, sequences, start, form), loop(rnn.cell, sequences, start, True))
    outputs, final = rnn(lodrt.torch.Padded(torch.ones(0, 0, INPUT), [], batch_first=True))
    assert (outputs.data.shape, final.shape) == ((0, 0, WIDTH), (0, WIDTH))


def test_a_tuple_of_inputs_with_ids():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.cell = nn.Embedding(5, 3, padding_idx=1), nn.GRUCell(3, WIDTH)

        def forward(self, inputs, h):
            h = self.cell(self.table(inputs[0]) * inputs[1][:, None], h)
            return h.argmax(-1), h

    cell, ids, gains = Reader(), torch.tensor([4, 1, 0, 4]), torch.rand(4)
    rnn, h, best = RNN(cell, state_size=WIDTH), torch.zeros(1, WIDTH), []
    for step in zip(ids[:, None], gains[:, None], strict=True):
        y, h = cell(step, h)
        best.append(y)
    outputs, final = rnn((forms.packed([ids]), forms.packed([gains])))
    assert_same(outputs.data, torch.cat(best))
    assert_same(*(with_gradients([y], list(cell.parameters())) for y in (final, h)))
    with pytest.raises(IndexError, match="embedding: .*5"):
        rnn((forms.packed([ids + 1]), forms.packed([gains])))


def written(x):
    y = x.new_zeros(len(x), 2, 4)
    row = y[:, 0]
    y[:, :, 1:3] = x[:, None, :2]
    y.transpose(1, 2)[:, 3].add_(x[:, 2:4])
    y[y < 0] = 0.5
    return y * 2 + row[:, None]


def square(x):
    return x.view(-1, 2, 3)


# Each takes rows with ties and zeros, where gradients differ between libraries.
FUNCTIONS = {
    "activations": lambda x: [
        *(getattr(functional, name)(x) for name in ("relu6", "selu", "mish", "softsign", "gelu")),
        *(f(x) for f in (functional.hardsigmoid, functional.hardswish, functional.tanhshrink)),
        *(f(x) for f in (functional.softshrink, functional.hardtanh, functional.glu)),
        functional.celu(x, 0.5),
        functional.elu(x * 2, 0.3, inplace=True),
        functional.leaky_relu(x, 0.2),
        functional.gelu(x, approximate="tanh"),
        functional.softplus(x, 2, 1),
        functional.threshold(x, 0.5, -2),
        functional.log_softmax(square(x), 1),
    ],
    "arithmetic": lambda x: [
        *(f(x) for f in (torch.erf, torch.sinh, torch.cosh, torch.exp2, torch.square, torch.sign)),
        *(f(x * 2.5) for f in (torch.floor, torch.ceil, torch.round, torch.trunc)),
        *(f(x.abs() + 1) for f in (torch.log2, torch.log10, torch.reciprocal, torch.rsqrt)),
        torch.tan(x / 4) + torch.logit(x / 3 + 0.4, 0.1) + functional.hardshrink(x),
        torch.expm1(x * 1e-7) * 1e7,
        torch.log1p(x.abs() * 1e-7) * 1e7,
        torch.log1p(x.abs()),
        2**x + (x.abs() + 1) ** -1.5,
        torch.sub(1 - x, x, alpha=3) % 0.7,
        torch.addcdiv(x, x, x.exp(), value=2),
        torch.logaddexp(x, x[:, :1]),
        torch.nan_to_num(x.masked_fill(x == 0, torch.nan).masked_fill(x < -1, -torch.inf), 1, 2, 3),
    ],
    "ties": lambda x: [
        torch.maximum(x, x.flip(1)),
        torch.minimum(x, torch.zeros(1)),
        x.clamp(-0.25, 0.75) + x.relu() + x.abs(),
        x.amax(1) + x.amin(1),
        *x.max(1),
        *square(x).min(-1, keepdim=True),
        x.norm(dim=1) + x.norm(1, 1) + x.std(1),
    ],
    "dtypes": lambda x: [
        (x > 0) * 2.5 + (x.long() > 0.5) + x.double().sum(1, keepdim=True).float(),
        ((x >= 0) & ~(x == 1) | x.isnan()).sum(1),
        (x > 0) * (x < 1) + (x < -1),
        x.any(1) ^ (x != 0).all(1),
        torch.div(x.long(), 2, rounding_mode="trunc") + x.long() // 2 + x.long() / 2,
        torch.where(x <= 0, 1, x) + torch.where(x < 0, 1.0, 2.0),
        functional.one_hot(x.argmin(1), INPUT),
    ],
    "reductions": lambda x: [
        square(x).mean((1, 2)) + x.prod(1) + x.logsumexp(-1) + x.var(1, unbiased=False),
        *torch.var_mean(square(x), 1),
        x.cumprod(1),
        (x + torch.arange(INPUT) / 64).sort(descending=True).values,
        torch.zeros_like(x).scatter(1, (x + torch.linspace(0, 0.1, INPUT)).topk(2)[1], x[:, :2]),
        x.scatter_add(1, (x[:, :3] > 0).long(), x[:, 3:]),
        functional.cosine_similarity(x + 5, x.flip(1) + 4),
    ],
    "moves": lambda x: [
        written(x),
        square(x).permute(2, 0, 1).reshape(3, -1).exp().view(3, -1, 2).transpose(0, 1),
        (torch.eye(INPUT)[:4] @ x.t()).T,
        torch.stack([x, x * 2], 2)[:, ::2].tril() + square(x).mT.triu(1),
        torch.diag_embed(x[:, :3], 1) + square(x).diagonal(1, 1, 2).sum(1)[:, None, None],
        functional.pad(x, (2, -1), value=3).unfold(1, 3, 2),
        x[:, [4, 0, 0]] * torch.tensor([1, 2, 3]) + x.index_select(1, torch.tensor([1])),
        square(x).gather(2, (square(x)[:, :1] > 0).long()),
        x[:, None].repeat(1, 2, 2) + x[:, :1, None].expand(-1, 2, 12),
        torch.full((x.shape[0], 2), 7.0),
        x.data * x + x.mv(torch.ones(INPUT))[:, None],
    ],
}


@pytest.mark.parametrize("family", FUNCTIONS)
def test_operators_have_pytorchs_values_and_gradients(family):
    rows = [[0.0] * INPUT, [1, -2, 1, 1, -2, 0], [0.3, -1.6, 2.2, -0.1, 0.6, 1.4]]
    x, function = torch.tensor(rows, requires_grad=True), FUNCTIONS[family]
    outputs, _ = RNN(Step(function))(forms.packed([x]))
    got, want = [y.data for y in outputs], function(x)
    assert_same(got, want)
    assert_same(with_gradients(got, [x])[-1], with_gradients(want, [x])[-1])


def test_layers_have_pytorchs_values_and_gradients():
    def function(x, norm, prelu, bilinear, conv, instance):
        y = prelu(norm(x))
        return bilinear(x, y), conv(square(y)), instance(square(x))

    norm = nn.BatchNorm1d(INPUT)
    norm(torch.randn(9, INPUT) * 3 + 1)
    conv = nn.ConvTranspose1d(2, 4, 3, stride=2, padding=1, output_padding=1)
    layers = [
        nn.PReLU(INPUT),
        nn.Bilinear(INPUT, INPUT, 2),
        conv,
        nn.InstanceNorm1d(2, 0.1, affine=True),
    ]
    cells.assert_follows(RNN(Step(function, norm.eval(), *layers)))


@pytest.mark.parametrize(
    "drop",
    [
        lambda x, layer: layer(x),
        lambda x, layer: torch.native_dropout(x, layer.p, layer.training)[0],
    ],
)
def test_dropout_follows_the_mode_and_the_seed(drop):
    rnn = RNN(Step(drop, nn.Dropout(0.25)))
    x = torch.ones(2, 20, 100, requires_grad=True)

    def masks(seed):
        torch.manual_seed(seed)
        return rnn(lodrt.torch.Padded(x, [20, 20], batch_first=True))[0].data

    y = masks(0)
    assert_same(y.unique(), torch.tensor([0, 4 / 3]))
    assert 0.2 < (y == 0).float().mean() < 0.3
    assert len(y.flatten(0, 1).unique(dim=0)) == 40
    assert_same([masks(0), torch.autograd.grad(y.sum(), x)[0]], [y, y])
    assert not torch.equal(masks(1), y)
    rnn.eval()
    assert_same(masks(0), x)
    rnn.cell.layers[0].train()
    assert_same(masks(0), y)


def test_the_cell_keeps_its_parameters():
    cell, seen = cells.Elman(), []
    before = dict(cell.named_parameters())
    rnn = RNN(cell, INPUT)
    assert {name: id(p) for name, p in rnn.named_parameters()} == {
        f"cell.{name}": id(p) for name, p in before.items()
    }
    cell.input.bias.requires_grad_(False)
    cell.hidden.weight.register_hook(seen.append)
    call(rnn, forms.random_sequences([4], INPUT))[1].sum().backward()
    assert_same(seen, [cell.hidden.weight.grad])
    assert cell.input.bias.grad is None
    torch.optim.Adam(rnn.parameters(), 0.1).step()
    for module in (rnn, copy.deepcopy(rnn), pickle.loads(pickle.dumps(rnn))):
        cells.assert_follows(module)


def test_a_first_call_under_inference_mode_or_autocast_serves_training_too():
    rnn, x = RNN(cells.Spiking()), forms.packed([torch.randn(2, INPUT)])
    with torch.inference_mode(), torch.autocast(x.data.device.type):
        assert rnn(x)[1].dtype == torch.float32
    cells.assert_follows(rnn)


def test_a_first_call_may_be_checkpointed():
    rnn, x = RNN(cells.Elman()), torch.randn(3, INPUT, requires_grad=True)
    got = checkpoint(lambda rows: call(rnn, [rows]), x, use_reentrant=False)
    assert_same(with_gradients(got, [x]), with_gradients(call(rnn, [x]), [x]))


def test_a_traced_lstm_has_one_product_and_one_row_program_in_its_step(device):
    if device != "cpu":
        pytest.skip("A GPU has another plan.")
    with torch.no_grad():
        plan = RNN(nn.LSTMCell(INPUT, WIDTH)).explain(forms.packed([torch.randn(2, INPUT)]))
    step = plan.partition("At each step:\n")[2].splitlines()
    assert [line.split()[0] for line in step] == ["product", "row", "pause"]


def test_an_outer_product_is_not_transposed():
    with lr.Program() as program:
        x = lr.data("x", [2, 3])
        to_lodrt(Step(lambda x: torch.einsum("bhv,bhk->bhvk", x, x)))(x, x)
    assert "mul" in str(program)
    assert "transpose" not in str(program)


def test_a_trained_cell_and_a_sequential_reach_the_runner(runner, tmp_path):
    rnn = RNN(cells.SelectiveScan(), reverse=True)
    head = nn.Sequential(nn.Linear(WIDTH, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.GELU())
    head(torch.randn(7, WIDTH))
    layers = to_lodrt(rnn), to_lodrt(head, name="head")
    x = torch.randn(9, INPUT)
    want = head.eval()(call(rnn, [x])[0])
    nn.init.zeros_(head[0].weight)
    with lr.Program() as program:
        y = layers[1](layers[0](lr.data("x", [INPUT], lod_level=1))[0])
    exe = lr.Executor()
    lr.save(tmp_path / "model.lodrt", program, exe, fetch={"y": y})
    line = json.dumps({"x": x.tolist()})
    answer = subprocess.check_output([runner, tmp_path / "model.lodrt"], input=line, text=True)
    assert_same(torch.tensor(json.loads(answer)["y"]), want)
    assert {"head.0.weight", "head.1.running_var", "selectivescan_0.skip"} <= set(exe.state_dict())


def test_an_exported_cell_is_a_lodrt_cell_that_learns_its_parameters_only():
    cell, x, exe = cells.GRUD(), torch.randn(4, INPUT), lr.Executor()
    with lr.Program() as program:
        rnn = lr.nn.RNN(to_lodrt(cell, name="cell"), state_size=cell.state_size)
        _, (h, _) = rnn(lr.data("x", [INPUT], lod_level=1))
        update = lr.optim.SGD(0.5).minimize(lr.sum(h))
    exe.run(program, {"x": [x.tolist()]}, [update])
    loop(cell, [x], (torch.zeros(1, WIDTH), torch.zeros(1, 2)))[1].sum().backward()
    torch.optim.SGD(cell.parameters(), 0.5).step()
    got = {name: torch.tensor(exe.state_dict()[f"cell.{name}"]) for name in cell.state_dict()}
    assert_same(got, dict(cell.state_dict()))
