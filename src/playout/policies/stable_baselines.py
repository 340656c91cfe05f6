"""A Stable-Baselines3 model, live or saved, as it was trained to be used."""

import inspect
import os
import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from playout.core.errors import InputError, describe
from playout.user_code.networks import is_stable_baselines, torch_seeded


class Statistics(NamedTuple):
    """How a `VecNormalize` scales observations. It is a copy, which training does not move."""

    moments: dict[Any, tuple[Any, Any]]
    """The mean and the standard deviation for each key of a mapping, or else for the key None."""
    clip: float

    @classmethod
    def of(cls, normalizer: Any) -> "Statistics | None":
        if normalizer is None or not normalizer.norm_obs:
            return None
        kept = normalizer.obs_rms
        each = kept.items() if isinstance(kept, dict) else [(None, kept)]
        moments = {key: (m.mean.copy(), np.sqrt(m.var + normalizer.epsilon)) for key, m in each}
        return cls(moments, normalizer.clip_obs)

    def apply(self, observations: Any, key: Any = None) -> Any:
        if isinstance(observations, Mapping):
            return {name: self.apply(part, name) for name, part in observations.items()}
        if key not in self.moments:
            return observations
        mean, deviation = self.moments[key]
        return np.clip((observations - mean) / deviation, -self.clip, self.clip).astype(np.float32)


@dataclass(frozen=True)
class Trained:
    """A model less its environment and its replay buffer, which no worker needs."""

    network: Any
    """It has the model's `predict`."""
    statistics: Statistics | None
    lacks_statistics: bool

    @classmethod
    def of(cls, network: Any, state: Mapping[str, Any], normalizer: Any) -> "Trained":
        """`state` is the model's attributes, which are also what its file holds."""
        return cls(network, Statistics.of(normalizer), normalizer is None and _was_scaled(state))


def _was_scaled(state: Mapping[str, Any]) -> bool:
    """Under `VecNormalize`, a model keeps a raw observation beside the last that it was shown."""
    raw, shown = state.get("_last_original_obs"), state.get("_last_obs")
    if raw is None or "buffer_size" not in state:
        return raw is not None
    # An off-policy model always keeps one, so only an impossible observation tells.
    return shown is not None and _is_scaled(state["observation_space"], raw, shown)


def _is_scaled(space: Any, raw: Any, shown: Any) -> bool:
    if isinstance(raw, Mapping):
        return any(_is_scaled(space[key], raw[key], shown[key]) for key in raw)
    was_inside, is_inside = (all(map(space.contains, rows)) for rows in (raw, shown))
    return bool(raw.dtype != shown.dtype) or (was_inside and not is_inside)


def saved_model_files(given: Any) -> list[Path]:
    """Read `model.zip` or `model.zip+vecnormalize.pkl`. Anything else names no files."""
    text = os.fspath(given) if isinstance(given, str | os.PathLike) else ""
    model, plus, statistics = text.rpartition(".zip+")
    names = [f"{model}.zip", statistics] if plus else [text]
    is_model = names[0].lower().endswith(".zip") and not os.path.isdir(text)
    return [Path(os.path.expanduser(name)) for name in names] if is_model else []


def load_model(path: Path, statistics: Path | None = None) -> Trained:
    """Both files hold pickles, which run code. So no file is read that the user did not name."""
    files = [path, statistics] if statistics else [path]
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no file {file}. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("policy.pth")
    except (OSError, KeyError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not a saved Stable-Baselines3 model. If it holds a policy table, unpack it."
        ) from None
    try:
        network, state = _network(path)
        normalizer = statistics and pickle.loads(statistics.read_bytes())
    except Exception as error:
        raise InputError(
            f"Loading {'+'.join(map(str, files))} failed with {describe(error)}. Check the files, "
            "and install the packages that made them, such as stable-baselines3."
        ) from error
    if statistics and not is_stable_baselines(normalizer, "VecNormalize"):
        raise InputError(f"{statistics} holds no VecNormalize. Give the file that one saved.")
    return Trained.of(network, state, normalizer)


def _network(path: Path) -> tuple[Any, dict[str, Any]]:
    """Give a saved model's network and attributes. The file does not name its algorithm."""
    from stable_baselines3.common.save_util import load_from_zip_file

    loaded: Any = load_from_zip_file(path, device="cpu")
    state, weights, _ = loaded
    kind, keywords = state["policy_class"], dict(state["policy_kwargs"])
    if state.get("use_sde"):
        keywords["use_sde"] = True
    if any("lr_schedule" in inspect.signature(one.__init__).parameters for one in kind.__mro__):
        keywords["lr_schedule"] = lambda _: 0.0
    with torch_seeded(0):  # Its first weights are drawn.
        network = kind(state["observation_space"], state["action_space"], **keywords)
    network.load_state_dict(weights["policy"])
    return network, state
