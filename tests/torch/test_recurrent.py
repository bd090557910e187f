"""lodrt.torch.LSTM and GRU beside PyTorch's own."""

import copy
import io

import pytest
import torch
from tests.torch import forms
from tests.torch.forms import assert_same, random_sequences, unpack, with_gradients
from torch.nn.utils import parametrizations

import lodrt as lr
import lodrt.torch
from lodrt._graph.trees import leaves

KINDS = ["LSTM", "GRU"]
OPTIONS = {
    "plain": {},
    "stacked": {"num_layers": 3},
    "both_ways": {"bidirectional": True},
    "stacked_both_ways": {"num_layers": 2, "bidirectional": True, "batch_first": True},
    "no_bias": {"bias": False},
    "float64": {"dtype": torch.float64, "num_layers": 2},
}


def pair(kind, sizes=(5, 19), **options):
    theirs = getattr(torch.nn, kind)(*sizes, **options)
    ours = getattr(lodrt.torch, kind)(*sizes, **options)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def first_state(layer, *batch):
    cells = layer.num_layers * (1 + layer.bidirectional)
    h, c = (
        torch.randn(cells, *batch, size, dtype=layer.weight_ih_l0.dtype, requires_grad=True)
        for size in (layer.proj_size or layer.hidden_size, layer.hidden_size)
    )
    return (h, c) if layer.mode == "LSTM" else h


def ragged_results(layer, form, sequences, state):
    output, final = layer(form(sequences), state)
    sources = [*sequences, *leaves(state), *layer.parameters()]
    return with_gradients([*unpack(output), *leaves(final)], sources)


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_unsorted_lengths_give_pytorchs_outputs_and_gradients(kind, options, with_state):
    ours, theirs = pair(kind, **OPTIONS[options])
    sequences = random_sequences([3, 7, 1, 7, 4], 5, theirs.weight_ih_l0.dtype)
    state = first_state(theirs, 5) if with_state else None
    want = ragged_results(theirs, forms.packed, sequences, state)
    for form in forms.ALL:
        assert_same(ragged_results(ours, form, sequences, state), want)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_projections():
    ours, theirs = pair("LSTM", num_layers=2, bidirectional=True, proj_size=3)
    sequences, state = random_sequences([2, 5, 3], 5), first_state(theirs, 3)
    assert_same(*(ragged_results(m, forms.packed, sequences, state) for m in (ours, theirs)))


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_that_is_worth_threads(kind, threads, rng):
    torch.set_num_threads(threads)
    ours, theirs = pair(kind, (48, 64), num_layers=2, bidirectional=True)
    sequences, state = random_sequences(rng.integers(1, 30, 40), 48), first_state(theirs, 40)
    got, want = (ragged_results(m, forms.packed, sequences, state) for m in (ours, theirs))
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("shape", [(4, 3, 5), (1, 3, 5), (4, 1, 5), (4, 5)])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_plain_tensors(kind, batch_first, shape):
    ours, theirs = pair(kind, num_layers=2, bidirectional=True, batch_first=batch_first)
    x = torch.randn(shape, requires_grad=True)
    batch = () if x.ndim == 2 else (shape[0 if batch_first else 1],)
    for state in (None, first_state(theirs, *batch)):
        got, want = (
            with_gradients(leaves(m(x, hx=state)), [x, *leaves(state), *m.parameters()])
            for m in (ours, theirs)
        )
        assert_same(got, want)


def test_a_packed_result_keeps_the_inputs_order():
    ours, theirs = pair("GRU")
    for x in (
        forms.packed(random_sequences([4, 2, 2], 5), enforce_sorted=True),
        forms.packed(random_sequences([1, 3], 5)),
    ):
        assert_same(ours(x), theirs(x))


@pytest.mark.parametrize("form", forms.WITH_EMPTY)
@pytest.mark.parametrize("lengths", [[0, 3, 0, 2, 0], [0, 0]])
def test_an_empty_sequence_keeps_its_first_state(form, lengths):
    ours, theirs = pair("GRU", num_layers=2, bidirectional=True)
    sequences, state = random_sequences(lengths, 5), first_state(theirs, len(lengths))
    alone = [
        theirs(x, h.contiguous()) if len(x) else (torch.empty(0, 38), h)
        for x, h in zip(sequences, state.unbind(1), strict=True)
    ]
    outputs = [*(y for y, _ in alone), torch.stack([h for _, h in alone], 1)]
    want = with_gradients(outputs, [*sequences, state, *theirs.parameters()])
    assert_same(ragged_results(ours, form, sequences, state), want)


def test_a_batch_of_none():
    output, (h, _) = lodrt.torch.LSTM(5, 4)(torch.ones(3, 0, 5))
    assert (output.shape, h.shape) == ((3, 0, 4), (1, 0, 4))


@pytest.mark.parametrize("fused", [False, True])
def test_training_follows_pytorchs(fused):
    """A fused step need not raise a tensor's version, so nothing may rely on that."""
    modules = pair("LSTM", bidirectional=True)
    x = forms.packed([x.detach() for x in random_sequences([4, 2, 5], 5)])
    for module in modules:
        optimizer = torch.optim.SGD(module.parameters(), 0.05, momentum=0.9, fused=fused)
        for _ in range(5):
            optimizer.zero_grad()
            module(x)[0].data.square().sum().backward()
            optimizer.step()
    assert_same(*(module.state_dict() for module in modules))


def test_dropout_acts_between_layers_in_training_and_follows_the_seed():
    ours, theirs = pair("LSTM", num_layers=2, dropout=0.5)
    x = torch.randn(6, 3, 5)

    def run(seed):
        torch.manual_seed(seed)
        output, (h, _) = ours(x)
        return output, h[0]

    assert torch.equal(run(1)[0], run(1)[0])
    assert not torch.equal(run(1)[0], run(2)[0])
    assert torch.equal(run(1)[1], run(2)[1])
    assert run(1)[0].all()

    before = torch.get_rng_state()
    assert_same(ours.eval()(x), theirs.eval()(x))
    assert torch.equal(torch.get_rng_state(), before)


def test_it_converts_copies_and_pickles_as_a_module_does():
    ours, theirs = pair("GRU")
    x = torch.randn(4, 2, 5)
    ours(x)
    torch.save(ours, file := io.BytesIO())
    for module in (
        copy.deepcopy(ours),
        torch.load(io.BytesIO(file.getvalue()), weights_only=False),
    ):
        assert_same(module(x), theirs(x))
    assert_same(ours.double()(x.double()), theirs.double()(x.double()))
    assert isinstance(ours, torch.nn.GRU)


def test_a_parametrized_weight():
    modules = [parametrizations.weight_norm(m, "weight_hh_l0") for m in pair("LSTM")]
    x = torch.randn(4, 2, 5)
    assert_same(*(with_gradients(leaves(m(x)), list(m.parameters())) for m in modules))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lodrt.torch.LSTM(5, 4, dtype=torch.bfloat16), "dtype=torch.bfloat16"),
        (lambda: lodrt.torch.GRU(5, 4, 2, dropout=1), "dropout=1"),
        (lambda: lodrt.torch.GRU(5, 4).half()(torch.ones(2, 1, 5).half()), "dtype=torch.float16"),
        (
            lambda: lodrt.torch.GRU(5, 4, device="meta")(torch.ones(2, 5, device="meta")),
            "device=meta",
        ),
        (lambda: lodrt.torch.GRU(5, 4, device="meta")(torch.ones(2, 5)), "weight_ih_l0 on meta"),
        (lambda: lodrt.torch.GRU(5, 4)(torch.ones(2, 1, 6)), r"\(6,\), but input_size is 5"),
        (lambda: lodrt.torch.GRU(5, 4)(torch.ones(5)), "1 axes"),
        (lambda: lodrt.torch.GRU(5, 4)(torch.ones(2, 5).double()), "input has dtype=torch.float64"),
        (
            lambda: lodrt.torch.GRU(5, 4)(torch.ones(2, 3, 5), torch.ones(1, 2, 4)),
            r"needs \(1, 3, 4\)",
        ),
        (lambda: lodrt.torch.LSTM(5, 4)(torch.ones(2, 3, 5), torch.ones(1, 3, 4)), "a pair"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(make, message):
    with pytest.raises(lr.Error, match=message):
        make()
