"""A call or an export follows the module as it is at that moment."""

import copy

import pytest
import torch
from tests.torch import forms
from tests.torch.forms import assert_same
from torch.nn.utils import prune

import lodrt as lr
import lodrt.torch
from lodrt.torch import to_lodrt

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*weight_norm. is deprecated", "ignore:RNN module weights are not part"
)


def cell(x, h):
    h = lr.tanh(lr.nn.Linear(4)(lr.concat([x, h])))
    return h, h


def export(module):
    with lr.Program() as program:
        y = to_lodrt(module)(lr.data("x", [4], lod_level=1))
    return program, y[0] if isinstance(y, tuple) else y


def exported(module, x, exe=None):
    program, y = export(module)
    return torch.tensor((exe or lr.Executor()).run(program, {"x": [x.tolist()]}, [y])[0].values)


@pytest.mark.parametrize("wrap", forms.REPARAMETRIZATIONS)
@pytest.mark.parametrize("kind", [torch.nn.Linear, torch.nn.GRU, lodrt.torch.LSTM])
def test_an_export_has_the_weights_that_a_call_would_compute(kind, wrap):
    name = "weight" if kind is torch.nn.Linear else "weight_hh_l0"
    trained, module = (forms.REPARAMETRIZATIONS[wrap](kind(4, 4), name) for _ in range(2))
    module.load_state_dict(trained.state_dict())
    before, x = copy.deepcopy(module.state_dict()), torch.randn(5, 4)
    got = exported(module, x)
    assert module.training
    assert_same(module.state_dict(), before)
    want = module.eval()(x)
    assert_same(got, want[0] if isinstance(want, tuple) else want)


def test_a_pruned_lodrt_cell_learns_and_is_exported():
    rnn, x = lodrt.torch.RNN(cell, 4, state_size=4), torch.randn(5, 4)
    plain = lodrt.torch.RNN(cell, 4, state_size=4)
    prune.l1_unstructured(rnn.linear_0, "weight", 0.5)
    for _ in range(2):
        rnn(forms.packed([x]))[1].sum().backward()
        torch.optim.SGD(rnn.parameters(), 0.1).step()
    layer = rnn.linear_0
    weights = {"weight": layer.weight_orig * layer.weight_mask, "bias": layer.bias}
    plain.linear_0.load_state_dict(weights)
    want = plain(forms.packed([x]))[0].data
    assert_same([exported(rnn, x), rnn(forms.packed([x]))[0].data], [want, want])


def test_a_hook_or_a_forward_that_an_export_would_lose_is_refused():
    class Doubled(torch.nn.GRU):
        def forward(self, x):
            return super().forward(2 * x)

    with pytest.raises(lr.Error, match="Doubled"):
        to_lodrt(Doubled(4, 4))
    hooked = torch.nn.Linear(4, 4)
    hooked.register_forward_hook(lambda module, x, y: 2 * y)
    with pytest.raises(lr.Error, match="module has the forward hook <lambda>"):
        to_lodrt(hooked)


@pytest.mark.parametrize(
    "make", [lambda: torch.nn.Linear(4, 4), lambda: lodrt.torch.RNN(cell, 4, state_size=4)]
)
def test_an_executor_refuses_a_second_export_with_other_weights(make, tmp_path):
    module, x, exe = make(), torch.randn(2, 4), lr.Executor()
    assert_same(exported(module, x, exe), exported(module, x, exe))
    torch.nn.init.normal_(next(module.parameters()))
    program, y = export(module)
    with pytest.raises(lr.Error, match=r'holds a "linear_0.weight".*new lr.Executor'):
        lr.save(tmp_path / "model.lodrt", program, exe, fetch={"y": y})
    with pytest.raises(lr.Error, match="already holds"):
        exported(module, x, exe)


def test_only_loaded_weights_take_the_place_of_an_export():
    with lr.Program() as program:
        y = lr.nn.Linear(4)(lr.data("x", [4]))
    exe, resumed, x = lr.Executor(), lr.Executor(), torch.randn(2, 4)
    [want] = exe.run(program, {"x": x.tolist()}, [y])
    with pytest.raises(lr.Error, match="already holds"):
        exported(torch.nn.Linear(4, 4), x, exe)
    resumed.load_state_dict(exe.state_dict())
    assert_same(exported(torch.nn.Linear(4, 4), x, resumed), torch.tensor(want))


def test_two_rnns_of_one_cell_function_are_exported_together():
    first, second = (lodrt.torch.RNN(cell, 4, state_size=4) for _ in range(2))
    x, exe = torch.randn(5, 4), lr.Executor()
    with lr.Program() as program:
        hidden, _ = to_lodrt(first)(lr.data("x", [4], lod_level=1))
        with pytest.raises(lr.Error, match=r"to_lodrt\(module, name="):
            to_lodrt(second)(hidden)
        _, final = to_lodrt(second, name="top")(hidden)
    [got] = exe.run(program, {"x": [x.tolist()]}, [final])
    assert_same(torch.tensor(got), second(first(forms.packed([x]))[0])[1])
    assert {"linear_0.weight", "top.linear_0.weight"} <= exe.state_dict().keys()


@pytest.mark.parametrize("shape", [(5, 4), (5, 1, 4), (5, 3, 4)])
@pytest.mark.parametrize("layers", [1, 2])
def test_a_final_state_is_detached_in_place(layers, shape):
    for state in lodrt.torch.LSTM(4, 6, layers)(torch.randn(shape))[1]:
        assert not state.detach_().requires_grad


@pytest.mark.parametrize("sizes", [(3, 6), (4, 5), (4, 6, 1)])
def test_a_layer_follows_structured_pruning(sizes):
    layer, smaller = lodrt.torch.LSTM(4, 6, 2), torch.nn.LSTM(*(*sizes, 2)[:3])
    layer(torch.randn(5, 2, 4))
    for name in ("input_size", "hidden_size", "num_layers"):
        setattr(layer, name, getattr(smaller, name))
    for name, weight in smaller.named_parameters():
        setattr(layer, name, weight)
    x = torch.randn(5, 2, sizes[0])
    assert_same(layer(x), smaller(x))
