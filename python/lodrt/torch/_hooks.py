"""The hooks of modules whose `forward` we stand in for, so that PyTorch never calls them."""

import contextlib
from collections.abc import Iterator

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


def refuse_hooks(module: torch.nn.Module, kinds: tuple[str, ...], what: str) -> None:
    """Raises if it has a hook of these kinds that does more than `refresh_weights`."""
    for kind in kinds:
        hooks = (*getattr(module, kind).values(), *getattr(all_modules, f"_global{kind}").values())
        for hook in hooks:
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
