"""What Playout knows of PyTorch and Stable-Baselines3. It imports neither."""

import contextlib
import secrets
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from playout.core.borrowing import Borrowed, Restore
from playout.user_code.bytecode import is_own_code


def has_network_library() -> bool:
    return not sys.modules.keys().isdisjoint(("torch", "jax", "tensorflow"))


def network_parts(thing: Any) -> list[Any] | None:
    """Give what fixes the answers of a PyTorch tensor, module or model. None for anything else."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    kind = type(thing)
    if issubclass(kind, torch.Tensor):  # Its pickle holds its address.
        return [np.asarray(thing.detach().cpu().double())]
    if is_stable_baselines(thing, "BaseAlgorithm"):
        return [thing.policy]
    if not issubclass(kind, torch.nn.Module):
        return None
    # A library's module also keeps its latest outputs, and its optimiser.
    settings = vars(thing).items() if is_own_code(kind) else ()
    own = [item for item in settings if not item[0].startswith(("_", "training"))]
    return [*thing.state_dict().items(), *own]


def is_stable_baselines(thing: Any, name: str) -> bool:
    """Say whether something is an instance of the class of that name in Stable-Baselines3."""
    kinds = [one for one in type(thing).__mro__ if one.__name__ == name]
    return any(one.__module__.startswith("stable_baselines3.") for one in kinds)


def _save_torch() -> Restore:
    torch = sys.modules["torch"]
    threads, state = torch.get_num_threads(), torch.default_generator.get_state()
    return lambda: (torch.default_generator.set_state(state), torch.set_num_threads(threads))


_TORCH = Borrowed(_save_torch)


@contextlib.contextmanager
def torch_seeded(seed: int) -> Iterator[None]:
    """If PyTorch is loaded, seed it and give it one thread, and then leave it as it was found.

    Its sums depend on the number of threads, and its threads would compete with the workers.
    """
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    with _TORCH.kept():
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(secrets.randbits(63) if _TORCH.is_shared else seed)
        yield


def torch_generator_state() -> bytes:
    torch = sys.modules.get("torch")
    return b"" if torch is None else bytes(torch.default_generator.get_state().numpy())
