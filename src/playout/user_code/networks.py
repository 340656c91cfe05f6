"""What Playout knows of PyTorch and Stable-Baselines3. It imports neither."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DELEGATING = ("stable_baselines3", "sb3_contrib")
"""With `deterministic=True`, the `predict` of their models only calls that of `model.policy`."""


def has_network_library() -> bool:
    return not sys.modules.keys().isdisjoint(("torch", "jax", "tensorflow"))


def deciding_part(model: Any) -> Any:
    """Leave behind a model's environment and replay buffer, which no worker needs."""
    home = str(getattr(getattr(model, "predict", None), "__module__", ""))
    if home.partition(".")[0] in _DELEGATING and hasattr(getattr(model, "policy", None), "predict"):
        return model.policy
    return model


def network_weights(thing: Any) -> list[NDArray[Any]] | None:
    """Give the numbers in a PyTorch tensor, module or model, and None for anything else."""
    if (torch := sys.modules.get("torch")) is None or isinstance(thing, type):
        return None
    thing = deciding_part(thing)
    if not isinstance(thing, torch.Tensor | torch.nn.Module):
        return None
    tensors = [thing] if isinstance(thing, torch.Tensor) else thing.state_dict().values()
    return [np.asarray(t.detach().cpu().double()) for t in tensors if isinstance(t, torch.Tensor)]


@contextlib.contextmanager
def torch_seeded(seed: int) -> Iterator[None]:
    """If PyTorch is loaded, seed it and give it one thread, and then leave it as it was found.

    Its sums depend on the number of threads, and its threads would compete with the workers.
    """
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    threads, state = torch.get_num_threads(), torch.default_generator.get_state()
    try:
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(seed)
        yield
    finally:
        torch.default_generator.set_state(state)
        torch.set_num_threads(threads)


def torch_generator_state() -> bytes:
    torch = sys.modules.get("torch")
    return b"" if torch is None else bytes(torch.default_generator.get_state().numpy())
