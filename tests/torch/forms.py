"""Lists of sequences, to and from each of PyTorch's ways to hold them. Gradients flow through."""

import torch
from torch.nn import utils
from torch.nn.utils import parametrizations, prune, rnn

from lodrt.torch import Padded


def packed(sequences, enforce_sorted=False):
    with torch.device("cpu"):  # It puts the lengths on the default device, and needs them here.
        return rnn.pack_sequence(sequences, enforce_sorted)


def jagged(sequences):
    offsets = torch.tensor([0, *map(len, sequences)]).cumsum(0)
    return torch.nested.nested_tensor_from_jagged(torch.cat(sequences), offsets)


def _padded(sequences, batch_first):
    """With a spare step, and padding that spoils whatever reads it."""
    bad = float("nan") if sequences[0].is_floating_point() else -1
    spare = sequences[0].new_zeros(max(map(len, sequences)) + 1, *sequences[0].shape[1:])
    data = rnn.pad_sequence([*sequences, spare], batch_first=True, padding_value=bad)[:-1]
    lengths = [len(sequence) for sequence in sequences]
    return Padded(data if batch_first else data.transpose(0, 1), lengths, batch_first=batch_first)


def batch_first(sequences):
    return _padded(sequences, True)


def time_first(sequences):
    return _padded(sequences, False)


def jagged_with_gaps(sequences):
    padded = batch_first(sequences)
    offsets = torch.arange(len(sequences) + 1) * padded.data.shape[1]
    values, lengths = padded.data.flatten(0, 1), torch.tensor(padded.lengths)
    return torch.nested.nested_tensor_from_jagged(values, offsets, lengths)


WITH_EMPTY = [jagged, jagged_with_gaps, batch_first, time_first]
ALL = [packed, *WITH_EMPTY]

# PyTorch's ways to compute the weight `name` of a module from others.
REPARAMETRIZATIONS = {
    "prune": lambda module, name: prune.l1_unstructured(module, name, 0.5),
    "weight_norm_hook": utils.weight_norm,
    "spectral_norm_hook": utils.spectral_norm,
    "weight_norm": parametrizations.weight_norm,
    "spectral_norm": parametrizations.spectral_norm,
}


def unpack(value):
    if isinstance(value, rnn.PackedSequence):
        value = Padded(*rnn.pad_packed_sequence(value), batch_first=False)
    if isinstance(value, Padded):
        rows = value.data if value.batch_first else value.data.transpose(0, 1)
        return [row[:length] for row, length in zip(rows, value.lengths, strict=True)]
    starts = value.offsets()[:-1]
    lengths = value.offsets().diff() if value.lengths() is None else value.lengths()
    return [value.values()[a : a + n] for a, n in zip(starts, lengths, strict=True)]


def random_sequences(lengths, width, dtype=torch.float32):
    return [torch.randn(n, width, dtype=dtype, requires_grad=True) for n in lengths]


def with_gradients(outputs, sources):
    """The outputs, and the gradients of a sum that weighs each of their elements differently."""
    loss = sum(
        (y.flatten() * torch.arange(y.numel()).add(i).cos()).sum() for i, y in enumerate(outputs)
    )
    return [*outputs, *torch.autograd.grad(loss, sources, materialize_grads=True)]


def assert_same(got, want):
    """cuDNN is less exact than PyTorch on the CPU: one step of its GRU is off by up to 2e-6."""
    tolerance = 1e-4 if torch.empty(0).is_cuda else 1e-5
    torch.testing.assert_close(got, want, atol=tolerance, rtol=tolerance)
