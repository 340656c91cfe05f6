"""Playing a `Model`, which runs each episode itself."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from playout.core.episodes import LONGEST_EPISODE
from playout.core.errors import InputError
from playout.core.spaces import ANYTHING
from playout.notes.sources import ConstantSeed
from playout.options.shared import PlayOptions
from playout.options.verbs import LearnOptions, RecordOptions
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.simulators.model import Model
from playout.sources.actors import Actor
from playout.sources.base import OpenedSource, Play, Source
from playout.sources.rows import Rows
from playout.sources.stepping import STEPPED, Outcome, SteppedSource
from playout.user_code.constant_seeds import constant_seeds
from playout.user_code.digests import fingerprint
from playout.user_code.seeding import OwnGenerators

_ENGINE = replace(STEPPED, name="interpreted", least_chunk_steps=32, safety_cap=LONGEST_EPISODE)
"""A model may do much between two decisions, so its chunks may be small."""
_NEED_STEPS = {
    "discount": "Discount the return inside `run`.",
    "horizon": "End the episode inside `run`.",
    "average": "Let `run` give its own average as the return.",
    "metrics": "Let `run` give (return, measures), and all of those are estimated.",
    **dict.fromkeys(
        ("start", "clock", "bins", "action_mask", "behavior", "estimator", "visits", "engine"),
        "Leave it out.",
    ),
}
"""The options that need more than whole episodes' returns, each with its mend."""
_HARMLESS = ("horizon", "None"), ("engine", _ENGINE.name)


def open_model(model: Model, name: str, options: PlayOptions, needs_table: bool) -> OpenedSource:
    reason = f"{name} is a Model, which runs its own loop and gives only each episode's return"
    if needs_table or isinstance(options, LearnOptions | RecordOptions):
        raise InputError(
            f"{reason}. Use `evaluate`, `compare` or `tune`, or write it as a playout.Simulator."
        )
    for key, option in options.given().items():
        if key in _NEED_STEPS and (key, str(getattr(options, key))) not in _HARMLESS:
            raise InputError(f"{option.flag} cannot be used, because {reason}. {_NEED_STEPS[key]}")
    return OpenedSource(
        name,
        None,
        (ANYTHING, ANYTHING),
        lambda coded, batched, policies: ModelSource(model),
        None,
        None,
        fingerprint(model.run),
        notes=tuple(map(ConstantSeed, constant_seeds(model.run))),
    )


class ModelSource(SteppedSource):
    """To the loop, an episode is one step whose action is the policy itself."""

    def __init__(self, model: Model) -> None:
        super().__init__((ANYTHING, ANYTHING), _ENGINE, coded=False, masked=False)
        # Nothing else seeds a generator that outlives the episode, even one that began with a seed.
        self._model, self._generators = model, OwnGenerators(model.run, seeded_too=True)

    def recipe(self) -> Callable[[], Source]:
        return partial(ModelSource, self._model)

    def _actor(self, policy: CodedPolicy, how: Play, rows: Rows) -> Actor:
        assert policy.origin is not None
        return _Decisions(policy.origin, rows)

    @contextlib.contextmanager
    def _seeded(self, actor: Actor, seed: int, episode: int) -> Iterator[None]:
        with self._generators.kept(), super()._seeded(actor, seed, episode):
            yield

    def _reset(self, wave: Wave, reseed: bool) -> None:
        self._generators.begin(self._entropy, wave.seed, wave.episodes.start)
        self._rng = np.random.default_rng(self._entropy.draw())

    def _look(self, wave: Wave) -> Sequence[Any]:
        return ()

    def _step_copy(self, position: int, action: "_Decisions") -> Outcome:
        total, measures = action.made_in(self._model, self._rng)
        return total, True, False, measures


class _Decisions(Actor):
    """What `run` gets as its policy. It keeps a fault, since the model may catch or rewrap it."""

    policy: Policy

    def __init__(self, policy: Policy, rows: Rows) -> None:
        self.policy, self._rows = policy, rows
        self._fault: InputError | None = None

    def act(self, observations: Sequence[Any], wave: Wave) -> Sequence[Any]:
        self._wave = wave
        return (self,)

    def made_in(self, model: Model, rng: np.random.Generator) -> tuple[float, dict[str, float]]:
        try:
            outcome = model.episode(self, rng)
        except InputError:
            if self._fault is None:
                raise
        if self._fault is not None:
            raise self._fault
        self._rows.walked += max(self._wave.time - 1, 0)
        return outcome

    def __call__(self, observation: Any) -> Any:
        wave = self._wave
        if wave.time == LONGEST_EPISODE:
            self._fault = InputError("the model's run has not returned. End the episode inside it.")
        if self._fault is None:
            try:
                (action,) = self.policy.act([observation], wave)
            except InputError as error:
                self._fault = error
            else:
                wave.time += 1
                return action
        raise self._fault
