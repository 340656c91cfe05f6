"""Setting a learned policy against simple ones, which catch any learner's blunder."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from playout.control.arena import Arena
from playout.control.learner import Outcome
from playout.control.limits import LONGEST_WAIT, patience
from playout.core.episodes import Limit
from playout.core.errors import InputError
from playout.evaluation.paired_scoring import compare_policies
from playout.notes.average import Drifting, LongRun
from playout.notes.base import Note
from playout.notes.scoring import CONSTANT, KEPT, RANDOM, START, BaselineReturned, Lead, NotCompared
from playout.policies.base import Policy
from playout.policies.table import PolicyTable
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.jobs import stream

SHARE = 0.02
"""A simple baseline gets this share of the steps of learning."""
_RUNS = 64
"""For a long-run average. With fewer, a paired interval allows for much that it has not seen."""
_SIMPLE = (RANDOM, CONSTANT)


class Duel(NamedTuple):
    lead: Estimate
    """A policy's value less a baseline's."""
    value: float | None
    """The baseline's own."""
    is_rising: bool = False
    """Whether it was still gaining at the end of long runs, which were therefore too short."""


@dataclass(frozen=True)
class Contest:
    """Compares a policy with each baseline as `compare` would, on episodes of their own."""

    arena: Arena
    seed: int
    baselines: Mapping[str, Policy]
    learned: Outcome
    scored: Answer
    """The learned policy's scoring."""

    def duels(self) -> dict[str, Duel]:
        duels = {}
        for name in self.baselines:
            duel = self._duel(self.learned.policy, name, SHARE)
            if name in _SIMPLE and (duel.is_rising or (duel.lead.mean or 0) < -self._tolerance):
                # So few episodes may lack a rare loss that learning has met, or show a prize once.
                duel = self._duel(self.learned.policy, name, 1.0)
            duels[name] = duel
        return duels

    def winner(self, duels: Mapping[str, Duel]) -> str | None:
        """Name the baseline that should take the learned policy's place, if any should."""
        winners = [name for name, duel in duels.items() if self._wins(name, duel.lead)]
        return min(winners, key=lambda name: duels[name].lead.mean or 0.0, default=None)

    def duels_of(self, winner: str, value: Estimate) -> dict[str, Duel]:
        """Set a baseline that has won against the others."""
        itself, policy = Duel(Estimate(0.0, 0.0, 0.0, 0.0), value.mean), self.baselines[winner]
        return {
            name: itself if name == winner else self._duel(policy, name, SHARE)
            for name in self.baselines
        }

    def report(self, scored: Answer, duels: Mapping[str, Duel], winner: str | None) -> Answer:
        """Add the leads to the scoring of the policy that is the result."""
        # A table should find the best of all policies. All that speaks for a search is its leads.
        is_table = isinstance(self.learned.policy, PolicyTable)
        notes: list[Note] = []
        leads, values = {}, {}
        for name, (lead, value, is_rising) in duels.items():
            policy = self.baselines[name].name
            if name == winner:
                is_blunder = name == RANDOM or (name == CONSTANT and is_table)
                notes.append(BaselineReturned(name, policy, is_blunder))
            elif lead.mean is not None:
                is_needed = name == RANDOM and not is_table
                notes.append(Lead(name, policy, lead.mean, lead.low, lead.high, is_needed))
            elif is_rising or name == START:
                notes.append(NotCompared(name, policy, may_be_better=is_rising))
            if lead.mean is not None:
                leads[name], values[name] = lead, value
        diagnostics: dict[str, Any] = {"baseline_values": values, "returned": winner or "learned"}
        if CONSTANT in leads:
            diagnostics[CONSTANT] = self.baselines[CONSTANT].name
        return replace(scored.adding(notes, diagnostics), baselines=leads)

    @property
    def _tolerance(self) -> float:
        """A table may fall short by so much. A network has no merit that a constant lacks."""
        is_table = isinstance(self.learned.policy, PolicyTable)
        return self.learned.tolerance if is_table else 0.0

    def _wins(self, name: str, lead: Estimate) -> bool:
        """The start stays unless it is clearly beaten. A simple one must be clearly better."""
        if name == KEPT:
            return lead.mean is not None and lead.mean < -self.learned.tolerance
        if name != START:
            return lead.high is not None and lead.high < -self._tolerance
        if lead.mean is None:  # One of the two has no value.
            return self.scored.value.mean is None
        return (lead.mean if lead.low is None else lead.low) <= 0

    def _duel(self, policy: Policy, name: str, share: float) -> Duel:
        """Play a share of the steps of learning. The start plays as long as the scoring did."""
        pair = replace(policy, name="learned"), replace(self.baselines[name], name=name)
        seed = stream(self.seed, list(self.baselines).index(name), int(share))
        # A source need not bear a policy that the user never asked for.
        tolerant = contextlib.nullcontext() if name == START else contextlib.suppress(InputError)
        with tolerant, self.arena.suiting(pair) as arena:
            engine, counts = arena.runner.source.engine, self.learned.counts
            episodes, steps = max(self.scored.episodes, 2), engine.evaluation_steps
            if name in _SIMPLE:
                steps = int(share * max(counts.work, engine.least_chunk_steps / SHARE))
                episodes = steps if engine.threaded else max(episodes, int(share * counts.episodes))
            horizon = arena.options.horizon
            if long_run := next((n for n in self.scored.notes if isinstance(n, LongRun)), None):
                episodes = min(self.scored.episodes, _RUNS)
                if name in _SIMPLE and share < 1:  # A baseline may well never settle.
                    horizon = long_run.steps
            estimate = partial(compare_policies, policies=list(map(arena.coded, pair)))
            arena = replace(arena, limit=self._bounded(arena.limit))
            answer = arena.sample(estimate, seed, episodes, steps, horizon=horizon, metrics=())
            rises = any(isinstance(one, Drifting) and one.late > one.early for one in answer.notes)
            return Duel(answer.differences[0].negated(), answer.values[1].mean, rises)
        return Duel(Estimate(), None)

    def _bounded(self, limit: Limit) -> Limit:
        """Give up on episodes long before the safety cap, since a baseline may never end them."""
        longest = max(LONGEST_WAIT, patience(self.scored.steps / max(self.scored.episodes, 1)))
        return replace(limit, run_on=0) if limit.steps <= longest else Limit("safety", longest)
