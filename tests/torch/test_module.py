"""Any lodrt function as a module."""

import copy
import pickle

import pytest
import torch
from tests.torch import forms
from tests.torch.forms import assert_same, random_sequences, unpack, with_gradients
from torch.nn.functional import layer_norm

import lodrt as lr
import lodrt.torch
from lodrt.torch import Padded


def cell(x, h):
    h = lr.tanh(lr.nn.LayerNorm(name="norm")(lr.nn.Linear(6, name="mix")(lr.concat([x, h]))))
    return 2 * h, h


def by_hand(module, x, h):
    outputs = [torch.empty(0, 6)]
    for row in x:
        mixed = torch.cat([row, h]) @ module.mix.weight + module.mix.bias
        h = layer_norm(mixed, [6], module.norm.weight, module.norm.bias).tanh()
        outputs.append(2 * h[None])
    return torch.cat(outputs), h


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("form", forms.ALL)
def test_a_cell_matches_a_loop_in_pytorch(form, with_state):
    module = lodrt.torch.RNN(cell, 3, state_size=6)
    sequences = random_sequences([2, 4, 1] if form is forms.packed else [0, 2, 4, 0, 1], 3)
    state = torch.randn(len(sequences), 6).mul(with_state).requires_grad_()
    sources = [*sequences, *module.parameters(), *[state] * with_state]
    outputs, final = module(form(sequences), state if with_state else None)
    alone = [by_hand(module, x, h) for x, h in zip(sequences, state, strict=True)]
    want = [*(y for y, _ in alone), torch.stack([h for _, h in alone])]
    assert_same(with_gradients([*unpack(outputs), final], sources), with_gradients(want, sources))


@pytest.mark.parametrize("optimize", [False, True])
def test_gradients_of_several_arguments_and_results(optimize, flags):
    def attend(query, memory):
        keys, values = memory
        weights = lr.sequence_softmax(lr.sum(keys * lr.sequence_expand(query, keys), axis=-1))
        pooled = lr.sequence_pool(lr.nn.Linear(2)(values) * weights, "sum")
        return pooled, [weights, lr.mean(pooled), lr.argmax(pooled)]

    def arguments(query, keys, values):
        return query, [Padded(x, [3, 0, 2], batch_first=True) for x in (keys, values)]

    def call(*tensors):
        pooled, [weights, mean, best] = module(*arguments(*tensors))
        assert torch.equal(best, pooled.argmax(1))
        return pooled, weights.data, mean

    flags(optimize=optimize)
    shapes = [(3, 2), (3, 4, 2), (3, 4, 5)]
    tensors = [torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes]
    module = lodrt.torch.Module(attend, *arguments(*tensors))
    assert torch.autograd.gradcheck(call, tensors)


def test_ids_and_a_loss():
    def tagger(words, tags):
        scores = lr.nn.Embedding(7, 3, name="table")(words)
        return lr.mean(lr.cross_entropy(scores, tags))

    words, tags = (
        [torch.tensor([1, 6, 1]), torch.tensor([2])],
        [torch.tensor([0, 2, 1]), torch.tensor([1])],
    )
    module = lodrt.torch.Module(tagger, forms.packed(words), forms.time_first(tags))
    got = module(forms.packed(words), forms.time_first(tags))
    table = module.table.weight
    want = torch.nn.functional.cross_entropy(table[torch.cat(words)], torch.cat(tags))
    assert_same(with_gradients([got], [table]), with_gradients([want], [table]))
    with pytest.raises(IndexError, match="embedding: .*7"):
        module(forms.jagged([w + 1 for w in words]), forms.jagged(tags))


@pytest.mark.parametrize("form", forms.ALL)
def test_a_result_with_other_lengths(form):
    first, second = random_sequences([1, 3, 2], 2), random_sequences([4, 1, 1], 2)
    join = lodrt.torch.Module(lambda *xs: lr.sequence_concat(xs), form(first), form(second))
    joined = join(form(first), forms.jagged(second))
    assert type(joined) is type(form(first))
    want = [torch.cat(pair) for pair in zip(first, second, strict=True)]
    assert_same(*(with_gradients(y, first + second) for y in (unpack(joined), want)))


@pytest.mark.parametrize(
    "function",
    [
        lambda source, x: x + lr.sequence_expand(lr.sequence_pool(source, "sum"), x),
        lambda source, x: lr.sequence_expand(lr.sequence_pool(source, "sum"), x),
        lambda source, x: lr.nn.GRU(2, bidirectional=True)(x)[0],
        lambda source, x: lr.nn.SequenceConv(2, 3)(x),
        lambda source, x: lr.sequence_reverse(x),
        lambda source, x: lr.sequence_shift(x),
        lambda source, x: lr.sequence_softmax(x),
        lambda source, x: lr.dropout(x, 0.5, per_sequence=True),
        lambda source, x: lr.nn.CRF().decode(x),
    ],
)
def test_lengths_that_happen_to_be_equal_do_not_change_a_results_form(function):
    sequences = random_sequences([2, 3], 2)
    arguments = forms.packed(sequences), forms.time_first(sequences)
    result = lodrt.torch.Module(function, *arguments)(*arguments)
    assert (type(result), result.data.shape[:2]) == (Padded, (4, 2))


def test_a_layer_that_the_examples_did_not_reach_is_refused():
    def function(x, y):
        if y is None:
            return lr.nn.Linear(3)(x)
        return lr.nn.Linear(3)(y)

    x = torch.ones(1, 2)
    with pytest.raises(lr.Error, match='need the weight "linear_1.bias"'):
        lodrt.torch.Module(function, x, x)(x, None)


def test_a_jagged_result_adds_to_its_input():
    x = forms.jagged(random_sequences([2, 0, 3], 2))
    assert_same((x + lodrt.torch.Module(lr.tanh, x)(x)).values(), x.values() + x.values().tanh())


def test_a_padded_result_has_zeros_and_the_inputs_steps():
    x = Padded(torch.ones(2, 3), [1, 0], batch_first=True)
    y = lodrt.torch.Module(lambda x: x + 1, x)(x)
    assert (y.data.tolist(), y.lengths.tolist()) == ([[2, 0, 0], [0, 0, 0]], [1, 0])


def test_weights_are_parameters_under_their_lodrt_names():
    def function(x):
        fixed = lr.parameter("fixed", [1, 2], lr.ParamAttr(trainable=False))
        return lr.nn.GRU(2, name="rnn")(x)[0] * fixed

    def make(seed):
        torch.manual_seed(seed)
        return lodrt.torch.Module(function, x)

    x = forms.packed(random_sequences([2, 1], 3))
    module, other = make(1), make(2)
    learns = {name: weight.requires_grad for name, weight in module.named_parameters()}
    keys = ["w_input", "w_hidden", "bias", "bias_hidden"]
    assert learns == {"fixed": False} | {f"rnn.0.forward.{key}": True for key in keys}
    assert torch.equal(make(1)(x).data, module(x).data)
    assert not torch.equal(other(x).data, module(x).data)
    other.load_state_dict(module.state_dict())
    assert torch.equal(other(x).data, module(x).data)


def test_copies_have_weights_of_their_own():
    module = lodrt.torch.RNN(cell, 3, state_size=6)
    x = forms.packed(random_sequences([2, 1], 3))
    want = module(x)
    copies = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    torch.nn.init.zeros_(module.mix.weight)
    for other in copies:
        assert_same(other(x), want)


def test_the_plan_is_explained():
    module = lodrt.torch.RNN(cell, 3, state_size=6)
    x = forms.packed(random_sequences([2, 1], 3))
    assert "gradient" in module.explain(x)
    with torch.no_grad():
        assert "gradient" not in module.explain(x)


def test_check_nan_inf_names_the_place(flags):
    x = Padded(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), [1, 2], batch_first=True)
    module = lodrt.torch.Module(lambda x: lr.log(x), x)
    assert module(x).data[1, 1].isnan()
    flags(check_nan_inf=True)
    with pytest.raises(lr.Error, match="log.*test_module.py"):
        module(x)


def padded(lengths, shape=(2, 3, 1)):
    return Padded(torch.ones(shape), lengths, batch_first=True)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (lr.tanh, lambda: [padded([1, 4])], r"lengths\[1\] is 4, .* 3 steps"),
        (lr.tanh, lambda: [padded([-1, 1])], r"lengths\[0\] is -1"),
        (lr.tanh, lambda: [padded([1, 1, 1])], r"3 lengths and data of shape \(2, 3, 1\)"),
        (lr.tanh, lambda: [padded([1.0, 1.0])], "vector of integers"),
        (lr.tanh, lambda: [3], "argument 0 must be a tensor"),
        (lr.tanh, lambda: [torch.tensor(3.0)], "first axis is the batch"),
        (lr.tanh, lambda: [torch.ones(3, dtype=torch.uint8)], "x has dtype=torch.uint8"),
        (lr.tanh, lambda: [forms.jagged([torch.ones(2, 3)]).transpose(1, 2)], "ragged axis"),
        (lr.tanh, list, "at least one tensor"),
        (lambda a, b: a + b, lambda: [padded([1, 2]), padded([2, 1])], "different LoDs"),
        (lambda a, b: a + b, lambda: [torch.ones(2), torch.ones(3)], "a has 2 samples and b has 3"),
        (lr.lod_rank_table, lambda: [padded([1, 2])], "PyTorch holds only tensors"),
        (lambda x: 3, lambda: [torch.ones(2)], "each result must be a Variable"),
        (lambda x: x + lr.data("y"), lambda: [torch.ones(2)], '"y", which is not one of its'),
        (lambda x: x * lr.parameter("training", 1), lambda: [torch.ones(2)], 'named "training"'),
        (
            lambda x: lr.ctc_greedy_decode(x, blank=0),
            lambda: [forms.packed([torch.ones(2, 1)])],
            "is empty",
        ),
    ],
)
def test_mistakes_are_named(function, arguments, message):
    with pytest.raises(lr.Error, match=message):
        lodrt.torch.Module(function, *arguments())(*arguments())


def test_a_weight_of_another_shape_or_dtype_is_refused():
    module = lodrt.torch.Module(lr.nn.Linear(2, name="out"), x := torch.ones(1, 3))
    module.out.weight = torch.nn.Parameter(torch.ones(2, 2))
    with pytest.raises(lr.Error, match=r'"out.weight" is .*\(2, 2\).*must be .*\(3, 2\)'):
        module(x)
    with pytest.raises(lr.Error, match="keeps the input width and dtype"):
        module.double()(x.double())
