"""Playing a `Model`, which runs each episode itself."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from playout.core.catalog import Catalog
from playout.core.episodes import ENDED, LONGEST_EPISODE, Episodes, measure_columns
from playout.core.errors import InputError, at_step
from playout.core.labels import NO_STATE, Label
from playout.core.spaces import ANYTHING, UNCODED_ACTIONS, UNCODED_STATES
from playout.notes.sources import ConstantSeed
from playout.options.shared import PlayOptions
from playout.options.verbs import LearnOptions, RecordOptions
from playout.policies.acting import Wave
from playout.policies.base import Policy
from playout.policies.coded import CodedPolicy
from playout.simulators.model import Model
from playout.sources.base import OpenedSource, Play, Source
from playout.sources.gym.source import reseeded
from playout.sources.policy_draws import draws_seeded
from playout.sources.stepping import SteppedSource
from playout.user_code.constant_seeds import constant_seeds
from playout.user_code.digests import fingerprint
from playout.user_code.seeding import Entropy, OwnGenerators

_MODEL_STREAM = 0x6D6F64

_OPTIONS = {
    *("set", "policy", "episodes", "precision", "seed", "confidence", "return_range", "step_size"),
    *("params", "tolerance", "score_episodes"),
    *("workers", "cluster", "progress", "out", "overwrite", "resume"),
}
"""The options that need nothing but whole episodes' returns."""
_MENDS = {
    "discount": "Discount the return inside `run`.",
    "horizon": "End the episode inside `run`.",
    "average": "Let `run` give its own average as the return.",
    "metrics": "Let `run` give (return, measures), and all of those are estimated.",
}


def open_model(model: Model, name: str, options: PlayOptions, needs_table: bool) -> OpenedSource:
    reason = f"{name} is a Model, which runs its own loop and gives only each episode's return"
    if needs_table or isinstance(options, LearnOptions | RecordOptions):
        raise InputError(
            f"{reason}. Use `evaluate`, `compare` or `tune`, or write it as a playout.Simulator."
        )
    harmless = {"horizon": None, "engine": ModelSource.engine.name}
    for key, option in options.given().items():
        if key not in _OPTIONS and (key not in harmless or getattr(options, key) != harmless[key]):
            mend = _MENDS.get(key, "Leave it out.")
            raise InputError(f"{option.flag} cannot be used, because {reason}. {mend}")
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


class ModelSource:
    """An episode has a row for each decision, or one if it had none. The last holds its return."""

    hides = False
    state_space, action_space = UNCODED_STATES, UNCODED_ACTIONS
    # A model may do much between two decisions, so its chunks may be small.
    engine = replace(
        SteppedSource.engine, name="interpreted", least_chunk_steps=32, safety_cap=LONGEST_EPISODE
    )

    def __init__(self, model: Model) -> None:
        self._model, self._entropy = model, Entropy()
        # Nothing else seeds a generator that outlives the episode, even one that began with a seed.
        self._generators = OwnGenerators(model.run, seeded_too=True)
        self.labels = Catalog(1, masked=False)
        self.labels.add(NO_STATE)

    def recipe(self) -> Callable[[], Source]:
        return partial(ModelSource, self._model)

    def adopt(self, labels: Sequence[Label]) -> None:
        """There are no states to code."""

    def play(self, policy: CodedPolicy, how: Play, first: int, count: int) -> Iterator[Episodes]:
        assert policy.origin
        left = range(first, first + count)
        while left:
            bounds, returns, measures = [0], [], []
            seeding = draws_seeded(policy.origin, self._entropy, how.seed, left.start)
            with self._generators.kept(), seeding:
                while left and bounds[-1] < 2 * self.engine.chunk_steps:
                    steps, total, own = self._episode(policy.origin, how.seed, left[0])
                    bounds.append(bounds[-1] + max(steps, 1))
                    returns.append(total)
                    measures.append(own)
                    left = left[1:]
            codes = np.zeros(bounds[-1], np.int32)
            yield Episodes(
                codes,
                codes,
                _in_last_rows(returns, bounds),
                np.array(bounds),
                np.full(len(returns), ENDED, np.int8),
                how.limit.steps,
                measures={
                    name: _in_last_rows(column, bounds)
                    for name, column in measure_columns(measures).items()
                },
            )

    def _episode(
        self, policy: Policy, seed: int, episode: int
    ) -> tuple[int, float, dict[str, float]]:
        reseeded(self._generators, self._entropy, random.Random(0), seed, episode)
        decide = _Decisions(policy, Wave(seed, range(episode, episode + 1), [0]))
        try:
            total, measures = self._model.episode(
                decide, np.random.default_rng([seed, _MODEL_STREAM, episode])
            )
        except InputError as error:
            fault = decide.fault or error
        else:
            if decide.fault is None:
                return decide.count, total, measures
            fault = decide.fault
        raise at_step(fault, decide.count, episode)


class _Decisions:
    """What `run` gets as its policy. It keeps a fault, since the model may catch or rewrap it."""

    def __init__(self, policy: Policy, wave: Wave) -> None:
        self._policy, self._wave, self.count = policy, wave, 0
        self.fault: InputError | None = None

    def __call__(self, observation: Any) -> Any:
        if self.count == LONGEST_EPISODE:
            self.fault = InputError("the model's run has not returned. End the episode inside it.")
        if self.fault is None:
            try:
                (action,) = self._policy.act([observation], self._wave)
            except InputError as error:
                self.fault = error
            else:
                self.count += 1
                return action
        raise self.fault


def _in_last_rows(values: Any, bounds: Sequence[int]) -> Any:
    column = np.zeros(bounds[-1])
    column[np.array(bounds[1:]) - 1] = values
    return column
