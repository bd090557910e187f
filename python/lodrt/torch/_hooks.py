"""The hooks of modules whose `forward` we stand in for, so that PyTorch never calls them."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.nn.modules import module as all_modules
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from lodrt._errors import InvalidValueError

# These compute a weight from others, whatever the input, and leave it in a plain attribute.
_WEIGHT_HOOKS = (BasePruningMethod, SpectralNorm, WeightNorm)

FORWARD = ("_forward_pre_hooks", "_forward_hooks")
BACKWARD = ("_backward_pre_hooks", "_backward_hooks")


def refresh_weights(module: torch.nn.Module) -> None:
    """Computes pruned and normalised weights again, as a call of the module would."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, _WEIGHT_HOOKS):
            hook(module, ())


@contextlib.contextmanager
def without_weight_hooks(module: torch.nn.Module) -> Iterator[None]:
    """Within it, a call keeps the weights that `refresh_weights` left. It has no other hooks."""
    hooks = {part: part._forward_pre_hooks for part in module.modules() if part._forward_pre_hooks}
    try:
        for part in hooks:
            part._forward_pre_hooks = {}
        yield
    finally:
        for part, own in hooks.items():
            part._forward_pre_hooks = own


def global_hooks(kinds: Iterable[str]) -> list[dict[int, Any]]:
    """Those of each kind that all modules have."""
    return [getattr(all_modules, f"_global{kind}") for kind in kinds]


def refuse_hooks(module: torch.nn.Module, kinds: tuple[str, ...], what: str) -> None:
    """Raises if it has a hook of these kinds that does more than `refresh_weights`."""
    for kind in kinds:
        for hook in (*getattr(module, kind).values(), *global_hooks([kind])[0].values()):
            if not isinstance(hook, _WEIGHT_HOOKS):
                raise InvalidValueError(
                    f"{what} has the {kind[1:-1].replace('_', ' ')} "
                    f"{getattr(hook, '__name__', type(hook).__name__)}, which lodrt cannot call "
                    "at each step. Remove it, or move its work into forward. A lazy module loses "
                    "its hook when you call it once."
                )


@contextlib.contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """`module.eval()` for a while. In training, even reading a spectral norm would change it."""
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        yield
    finally:
        for part, training in modes.items():
            part.training = training
