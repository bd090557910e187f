"""How a call behaves as a node of PyTorch's graph."""

import concurrent.futures
import contextlib
import gc
import os
import weakref

import pytest
import torch
from tests.torch.forms import assert_same, with_gradients
from torch.utils.checkpoint import checkpoint

import lodrt as lr
import lodrt.torch
from lodrt.torch import _autograd


@pytest.fixture
def modules():
    ours, theirs = lodrt.torch.GRU(5, 8, 2), torch.nn.GRU(5, 8, 2)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


@pytest.fixture
def x():
    return torch.randn(4, 3, 5, requires_grad=True)


def test_two_calls_before_one_backward(modules, x):
    def results(module):
        first, h = module(x)
        second, h = module(x[:2] * 3, h)
        third, _ = module(x.flip(0)[:, :1])
        return with_gradients([first, second, third], [x, *module.parameters()])

    assert_same(*map(results, modules))


def test_a_retained_graph_serves_again_and_any_other_does_not(modules, x):
    loss = modules[0](x)[0].sum()
    first = torch.autograd.grad(loss, x, retain_graph=True)
    modules[0](x * 2)[0].sum().backward()
    assert_same(torch.autograd.grad(loss, x), first)
    with pytest.raises(RuntimeError, match="second time"):
        torch.autograd.grad(loss, x)


def test_saved_values_go_with_the_backward_pass_or_the_graph(modules, x):
    held = len(_autograd._tickets)
    outputs = [modules[0](x)[0] for _ in range(2)]
    assert len(_autograd._tickets) == held + 2
    outputs[0].sum().backward()
    assert len(_autograd._tickets) == held + 1
    del outputs
    assert len(_autograd._tickets) == held


CHANGES = {
    "in_place": lambda weight: weight.detach().mul_(2),
    "through_data": lambda weight: weight.data[-1, -1].add_(3),
    "new_memory": lambda weight: setattr(weight, "data", weight.data * 2),
    "not_contiguous": lambda weight: setattr(weight, "data", weight.data.T.contiguous().T * 2),
}


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_packed_weights_follow_any_change(modules, x, change, mode):
    with mode():
        before = modules[0](x)[0]
    for module in modules:
        CHANGES[change](module.weight_hh_l1)
    reference = modules[1].weight_hh_l1
    reference.data = reference.data.contiguous()  # cuDNN takes no other.
    modules[1].flatten_parameters()
    with mode():
        after = modules[0](x)[0]
    assert not torch.allclose(after, before)
    assert after.requires_grad == (mode is contextlib.nullcontext)
    assert_same(after, modules[1](x)[0])


def test_a_weight_that_changes_before_the_backward_pass_is_an_error(modules, x):
    loss = modules[0](x)[0].sum()
    modules[0].weight_ih_l0.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("function", [lr.tanh, lambda x: x])
def test_a_result_may_be_changed_in_place(function, x):
    given = lodrt.torch.Padded(x, [3] * 4, batch_first=True)
    before = x.detach().clone()
    got = lodrt.torch.Module(function, given)(given).data.mul_(2)
    want = (torch.tanh if function is lr.tanh else function)(x) * 2
    assert_same(with_gradients([got], [x]), with_gradients([want], [x]))
    assert torch.equal(x, before)


def test_frozen_and_unused_weights_get_no_gradient(x):
    def function(x):
        lr.parameter("unused", 1.0)
        return lr.nn.Linear(2, name="out")(x)

    module = lodrt.torch.Module(function, x)
    module.out.bias.requires_grad_(False)
    module(x).sum().backward()
    assert [name for name, w in module.named_parameters() if w.grad is not None] == ["out.weight"]


def test_equal_gradients_do_not_share_memory(modules, x):
    lstm = lodrt.torch.LSTM(5, 8)
    lstm(x)[0].sum().backward()
    assert torch.equal(lstm.bias_ih_l0.grad, lstm.bias_hh_l0.grad)
    assert lstm.bias_ih_l0.grad.data_ptr() != lstm.bias_hh_l0.grad.data_ptr()


def test_inputs_and_weights_are_borrowed():
    """A change that autograd cannot see reaches the gradient only if no copy was made."""
    x = torch.ones(2, 1, requires_grad=True)
    module = lodrt.torch.Module(lambda x: x * lr.parameter("w", [1.0]), x)
    y = module(x)
    x.data.fill_(3), module.w.data.fill_(5)
    y.sum().backward()
    assert (x.grad.tolist(), module.w.grad.tolist()) == ([[5], [5]], [6])


def copying_hooks(module, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        return module(x)


@pytest.mark.parametrize(
    "call",
    [
        copying_hooks,
        lambda module, x: checkpoint(module, x, use_reentrant=False),
        lambda module, x: checkpoint(module, x, use_reentrant=True),
    ],
)
def test_saving_memory_changes_no_gradient_even_with_dropout(call, x):
    module = lodrt.torch.GRU(5, 8, 2, dropout=0.5)

    def gradients(call):
        torch.manual_seed(1)
        module.zero_grad()
        call(module, x)[0].sum().backward()
        return [weight.grad for weight in module.parameters()]

    assert_same(gradients(call), gradients(lambda module, x: module(x)))


def test_a_second_derivative_is_an_error(modules, x):
    loss = modules[0](x)[0].sum()
    [gradient] = torch.autograd.grad(loss, x, create_graph=True)
    assert_same(gradient, torch.autograd.grad(modules[1](x)[0].sum(), x)[0])
    with pytest.raises(lr.Error, match="no second derivative"):
        (loss + gradient.square().sum()).backward()


@pytest.mark.parametrize(
    "use",
    [
        torch.sgn,
        lambda y: torch.nn.functional.embedding(torch.tensor([1, 1]), y, sparse=True),
    ],
)
def test_a_gradient_with_no_memory_or_a_sparse_one(use):
    x = torch.randn(3, 2, requires_grad=True)
    module = lodrt.torch.Module(lambda x: x * 2, x)
    want = torch.autograd.grad(use(x.clone()).sum(), x)[0].to_dense() * 2
    assert_same(torch.autograd.grad(use(module(x)).sum(), x)[0], want)


def reallocate(weight):
    values, size = weight.detach().clone(), weight.untyped_storage().size()
    weight.untyped_storage().resize_(0)
    taken = [torch.full_like(values, 9) for _ in range(50)]
    weight.untyped_storage().resize_(size)
    weight.data.copy_(values)
    return taken


def test_a_weight_may_move_before_the_backward_pass():
    x = torch.ones(1, 64, requires_grad=True)
    module = lodrt.torch.Module(lambda x: x * lr.parameter("w", [2.0] * 64), x)
    y = module(x)
    _taken = reallocate(module.w)
    y.sum().backward()
    assert x.grad.unique().tolist() == [2]


def test_an_unused_result_takes_no_part():
    x = torch.tensor([[0.0, 4.0]], requires_grad=True)
    module = lodrt.torch.Module(lambda x: (x * 2, lr.sqrt(x) * lr.parameter("w", 1.0)), x)
    calls = [module(x) for _ in range(3)]
    for (doubled, root), use_root in zip(calls, (False, True, False), strict=True):
        got = torch.autograd.grad(
            (root if use_root else doubled).sum(), [x, module.w], allow_unused=True
        )
        want = ([[float("inf"), 0.25]], 2) if use_root else ([[2, 2]], None)
        assert (got[0].tolist(), got[1]) == want


def test_a_call_keeps_no_argument_for_the_collector():
    module = lodrt.torch.Module(lr.tanh, x := torch.ones(2))
    held = weakref.ref(x)
    gc.disable()
    try:
        module(x)
        del x
        assert held() is None
    finally:
        gc.enable()


def test_under_autocast_it_takes_half_precision_and_gives_float32(modules, x, device):
    with torch.autocast(device, torch.bfloat16):
        output = modules[0](x.bfloat16())[0]
    assert_same(output, modules[1](x.bfloat16().float())[0])


def test_a_compiled_model_calls_it(modules, x):
    def model(x, module):
        return module(x.sin())[0].cos()

    got = torch.compile(model, backend="eager")(x, modules[0])
    assert_same(with_gradients([got], [x]), with_gradients([model(x, modules[1])], [x]))


def test_threads_share_a_module(modules, device):
    def results(x):
        with torch.device(device):
            return with_gradients([modules[0](x)[0]], [x])

    inputs = [torch.randn(50 + n, 40, 5, requires_grad=True) for n in range(16)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(results, inputs)), list(map(results, inputs)))


def test_it_starts_no_threads_beside_pytorchs():
    torch.set_num_threads(6)
    module, x = lodrt.torch.LSTM(64, 64), torch.randn(30, 60, 64)
    torch.ones(1 << 20).exp()
    with torch.no_grad():
        threads = len(os.listdir("/proc/self/task"))
        module(x)
        assert len(os.listdir("/proc/self/task")) <= threads


def test_it_runs_on_the_current_stream(modules, x, device):
    if device != "cuda":
        pytest.skip("needs --device=cuda")
    want = [result.detach() for result in with_gradients([modules[1](x)[0]], [x])]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        late = torch.zeros_like(x)
        torch.cuda._sleep(10**8)
        late = (late + x.detach()).requires_grad_()
        assert_same(with_gradients([modules[0](late)[0]], [late]), want)
