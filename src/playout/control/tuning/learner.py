"""`tune`: a race among all the settings, or among those that a search has found.

Where there are too many to race, scattered settings are raced, and CMA-ES goes on from the best.
What it finds joins the race, and then so do the leader's neighbours. If one of those is far better,
the search begins again from there. At the end the race goes on until it is clear which settings
are as good as the winner.
"""

from typing import Any

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES, evolve
from playout.control.candidates.learner import KEPT, CandidateLearner
from playout.control.candidates.objective import Objective
from playout.control.learner import BUDGET, SETTLED, Outcome
from playout.control.tuning.findings import LARGE_LOSS, account_of
from playout.control.tuning.settings import Settings
from playout.core.arrays import Floats
from playout.core.storing import Schema
from playout.notes.search import ShortRunsMisled
from playout.notes.tuning import CutEpisodes
from playout.options.parameters import values_at
from playout.policies.base import Policy
from playout.results.answer import Answer
from playout.run.jobs import stream
from playout.run.snapshot import Snapshot
from playout.sources.base import Source
from playout.stats.cma import Cma
from playout.stats.racing import BLOCKS, Race, Round, Standings

_ALWAYS_RACED, _MOST_RACED, _CHEAP_SHARE, _FIRST_ROUND_SHARE = 64, 4096, 0.02, 0.25
"""Between those counts, all settings are raced if their first round is cheap. If they are listed,
and so have no order to search by, it may take the larger share of the budget."""
_SCATTERED, _MOST_SCATTERED, _SEARCHES = 256, 2048, 3
_SCATTERED_BY, _SEARCHED_BY, _EXPLORED_BY = 0.1, 0.5, 0.7
"""The shares of the budget at which each stage makes way for the next."""
_MOST_MOVES = 8
_RISK = 1 / 50
"""A comparison's chance of a wrong drop, as a share of one less the confidence."""
_TOLERANCE, _TIMES_SPREAD = 0.002, 5
_FIRST_SHARE, _LEAST_SHARE = 0.005, 0.25
"""Of the budget: for the first round, and for all settings alike, so that a rare prize can come."""
_FIRST_RUNS, _LONGEST_RUN = 8, 1 << 18
"""For a long-run average it has that many runs of each setting, of at most this length."""
_LONGER = 4
"""Episodes that prove too short are made this many times as long."""
_RISING = 0.25
"""Runs are too short if a loser makes up this share of its gap from their start to their end."""


class TuningLearner(CandidateLearner):
    kept = Schema.of(
        "tuning learner",
        2,
        *KEPT,
        *("entered", "race", "drifts", "races", "searches", "generations", "episodes"),
        *("centre", "moves", "capped", "searched", "endless"),
    )

    def __init__(self, objective: Objective, settings: Settings) -> None:
        super().__init__(objective)
        self._settings = settings
        self.entered: Floats = np.zeros((0, len(settings.middle)))
        """The setting of each of the race's candidates."""
        self.race = self.drifts = Race(0, 0, 0.0)
        self.races = self.generations = self.moves = self.endless = 0
        self.searches: list[Cma] = []
        self.episodes = FEWEST_EPISODES
        self.searched = False
        """Whether a search has run since neighbours were last added."""
        self.centre: int | None = None
        """The candidate whose neighbours were last added."""
        self.capped = np.zeros(0, bool)

    @property
    def winner(self) -> Floats:
        """The leading setting, of those whose episodes all ended if there are any."""
        ranked = self.race.standings().ranked
        return np.asarray(self.entered[ranked[self.capped[ranked].argmin()]])

    def snapshot(self) -> Snapshot:
        return Snapshot(self.spending.counts, self.curve, self.winner if self.race.rounds else None)

    def outcome_of(self, best: Floats, source: Source) -> Outcome:
        settings = self._settings
        return Outcome(settings.policy(best), parameters=values_at(settings.parameters, best))

    def step(self) -> None:
        objective = self.objective
        if not len(self.entered):
            self._begin(objective)
        elif self.searches:
            self._search(objective)
        elif round_ := self._next_round(objective):
            self._play(objective, round_)
        elif (
            self._is_rising() and self._lengthen(objective, 1 - objective.progress)
        ) or self._explore(objective):
            return
        elif round_ := self._closing_round(objective):
            self._play(objective, round_)
        else:
            self.misled = self._is_rising()
            may_lose = self.race.standings().may_win(self._tolerance).any()
            self.stopped = BUDGET if may_lose else SETTLED

    def _begin(self, objective: Objective) -> None:
        settings = self._settings
        objective.play([settings.policy(settings.middle)], 2, "pace")
        share = _FIRST_ROUND_SHARE if settings.has_lists else _CHEAP_SHARE
        fits = settings.count * BLOCKS <= objective.episodes_for(share)
        if settings.count <= _ALWAYS_RACED or (fits and settings.count <= _MOST_RACED):
            entered = settings.all()
        else:
            affordable = objective.episodes_for(_SCATTERED_BY) // _FIRST_RUNS
            count = int(np.clip(affordable, 2 * _SEARCHES, _SCATTERED))
            if objective.arena.acts:  # A narrow peak needs many, and they need no tables.
                count = int(np.clip(affordable // 4, count, _MOST_SCATTERED))
            entered = settings.scattered(count, objective.rng)
            if self.inherited.best is not None:
                entered[0] = self.inherited.best
        if objective.options.average and not objective.options.episodes:
            times = objective.episodes_for(_SCATTERED_BY / 2) / (len(entered) * _FIRST_RUNS)
            self.spending.length = int(min(max(times, 1) * objective.length, _LONGEST_RUN))
        self._restart(entered)

    def _restart(self, entered: Floats) -> None:
        """Begin a new race."""
        self.entered = entered[np.sort(np.unique(entered, axis=0, return_index=True)[1])]
        count, objective = len(self.entered), self.objective
        first = _FIRST_RUNS
        if not objective.options.average:
            first = max(BLOCKS, objective.episodes_for(_FIRST_SHARE) // count)
        share = _FIRST_ROUND_SHARE if count == self._settings.count else _SCATTERED_BY
        first = int(np.clip(objective.episodes_for(share) // count, 2, first))
        risk = _RISK * (1 - objective.options.confidence)
        self.race, self.drifts = objective.race(count, first, risk), Race(count, first, risk)
        self.capped, self.centre, self.races = np.zeros(count, bool), None, self.races + 1

    def _next_round(self, objective: Objective) -> Round | None:
        """Race those that may beat the leader, and leave room for the settings yet to come."""
        if not self.race.rounds:
            return self.race.next_round(np.inf)
        found, share = self.race.standings(), 1.0
        if len(self.entered) < self._settings.count and self._has_moved(found):
            is_first = not (self.searched or self.moves)
            share = _SCATTERED_BY if is_first else _EXPLORED_BY
        left = objective.episodes_for(share - objective.progress)
        return self.race.next_round(left, found.may_win(self._tolerance))

    def _closing_round(self, objective: Objective) -> Round | None:
        """Race those that may be as good as the leader, and those that have had little play."""
        found, tolerance = self.race.standings(), self._tolerance
        unclear = (found.gaps - found.margins < tolerance) & (found.margins > tolerance / 2)
        hardly_played = self.race.episodes * len(self.entered) < objective.episodes_for(
            _LEAST_SHARE
        )
        left = objective.episodes_for(1 - objective.progress)
        return self.race.next_round(left, unclear | hardly_played)

    def _has_moved(self, found: Standings, tolerances: float = 1) -> bool:
        """Say whether the leader is far ahead of the last one that had its neighbours added."""
        return self.centre is None or found.gaps[self.centre] > tolerances * self._tolerance

    def _explore(self, objective: Objective) -> bool:
        """Search from the leader or add its neighbours, unless that has been done."""
        settings, found = self._settings, self.race.standings()
        is_complete = len(self.entered) == settings.count
        if is_complete or self.moves == _MOST_MOVES or not self._has_moved(found):
            return False
        has_room = objective.progress < _SEARCHED_BY
        if not self.searched and has_room and self._has_moved(found, LARGE_LOSS):
            several = not self.moves and len(self.entered) > _SCATTERED / 2
            self.searches = [
                Cma(settings.coordinates(setting), settings.steps(setting), widest=1.0)
                for setting in self.entered[found.ranked[: _SEARCHES if several else 1]]
            ]
            self.searched, self.generations = True, 0
        else:
            self.searched, self.centre, self.moves = False, found.leader, self.moves + 1
            self._enter(objective, settings.around(self.entered[found.leader]))
        return True

    def _search(self, objective: Objective) -> None:
        """Play a generation. A search ends once its samples differ too little to matter."""
        settings, size = self._settings, len(self._settings.middle)
        pairs, most = 4 + size // 2, 40 + 20 * size
        room = objective.episodes_for(_SEARCHED_BY / most) / (2 * pairs * len(self.searches))
        episodes = max(FEWEST_EPISODES, float(np.clip(self.episodes, room / 10, room)))

        def policy(place: int, point: Floats) -> Policy:
            return settings.policy(settings.at(point))

        self.episodes, found = evolve(objective, self.searches, policy, pairs, episodes)
        self.generations += 1
        ended = [
            0 < generation.spread < self._tolerance_for(generation.value) / LARGE_LOSS
            or (search.spread < settings.resolution / 2).all()
            for search, generation in zip(self.searches, found, strict=True)
        ]
        if all(ended) or self.generations >= most or objective.progress > _SEARCHED_BY:
            results, self.searches = np.array([search.mean for search in self.searches]), []
            self._enter(objective, settings.at(results))

    def _enter(self, objective: Objective, settings: Floats) -> None:
        """Add the new ones among some settings to the race, if the budget has room."""
        known = set(map(tuple, self.entered.tolist()))
        new = [one for one in dict.fromkeys(map(tuple, settings.tolist())) if one not in known]
        if not new or len(new) * self.race.first > objective.episodes_for(1 - objective.progress):
            return
        self.entered = np.vstack((self.entered, new))
        self.capped = np.pad(self.capped, (0, len(new)))
        self.race.enter(len(new))
        self.drifts.enter(len(new))
        self._play(objective, Round(0, np.arange(len(known), len(self.entered)), self.race.first))

    def _play(self, objective: Objective, round_: Round) -> None:
        policies = [self._settings.policy(self.entered[row]) for row in round_.candidates]
        seed, new = stream(objective.seed, 4, self.races, round_.number), not self.race.rounds
        scores = objective.play(policies, round_.episodes, "round", seed)
        cut_short = not objective.options.average and objective.can_lengthen and scores.capped.any()
        if cut_short and new and self._lengthen(objective, _FIRST_ROUND_SHARE):
            return
        self.race.add(round_, scores.returns)
        self.drifts.add(round_, scores.drifts)
        if cut_short:
            self.capped[round_.candidates] |= scores.capped > 0
        self.add_point(self.race, self.race.standings().leader)

    def _is_rising(self) -> bool:
        """Say whether some loser is catching up with the leader within the runs."""
        if not self._objective.options.average:
            return False
        found = self.race.standings()
        drifts = self.drifts.standings(found.leader)
        gaining = -drifts.gaps - drifts.margins
        return bool((gaining > np.maximum(_RISING * found.gaps, self._tolerance)).any())

    def _lengthen(self, objective: Objective, share: float) -> bool:
        """Race again with longer episodes, if a first round takes at most half of this share."""
        times = 1 if objective.options.episodes else _LONGER
        needed = 2 * times * len(self.entered) * self.race.first
        room = objective.episodes_for(min(share, 1 - objective.progress))
        steps = self.spending.latest.work
        if objective.options.average:
            steps = len(self.entered) * self.race.first * objective.length
        if not objective.can_lengthen or room < needed or _LONGER * steps > share * objective.steps:
            return False
        self.spending.length = _LONGER * objective.length
        self._restart(self.entered)
        return True

    def reconsider(self, scored: Answer) -> bool:
        """Race on if fresh episodes show what the race had not: a rare return, a drift, no end."""
        objective, race, value = self.objective, self.race, scored.value
        leader = race.standings().leader
        if objective.options.average:
            differs = self.differs_from(value, LARGE_LOSS * self._tolerance)
            again = differs and self._lengthen(objective, 1)
            self.misled |= differs
        elif value.mean is None and self.capped[leader] and not self.capped.all():
            self.endless, again = self.endless + int(self.capped.sum()), True
            self._restart(self.entered[~self.capped])  # A rule that never ends has no value.
        else:
            if seen := scored.diagnostics.get("return_range"):
                race.allow_for(leader, *seen["episodes"])
            again = self._next_round(objective) is not None
        if again:
            self.stopped, self.scorings, self.misled = None, self.scorings + 1, False
        return again

    def outcome(self) -> Outcome | None:
        if not self.race.rounds:
            return None
        settings, found = self._settings, self.race.standings()
        notes, account = account_of(settings, self.entered, self.race, self._tolerance)
        length = self.objective.length
        notes += [ShortRunsMisled(length)] if self.misled else []
        if cut := self.endless + int(self.capped.sum()):
            notes.append(CutEpisodes(cut, length))
        diagnostics: dict[str, Any] = {"stopped": self.stopped, "tolerance": self._tolerance}
        setting = self.entered[found.leader]
        policy, values = settings.policy(setting), values_at(settings.parameters, setting)
        return Outcome(
            policy,
            self.spending.counts,
            self.curve,
            notes,
            diagnostics | account,
            values,
            tolerance=self._tolerance,
        )

    @property
    def _tolerance(self) -> float:
        return self._tolerance_for(self.race.mean(self.race.standings().leader))

    def _tolerance_for(self, value: float) -> float:
        """The default follows a leader's value, unless the returns differ by far less."""
        race, found = self.race, self.race.standings()
        size = min(abs(value), _TIMES_SPREAD * float(np.abs(found.gaps).mean()))
        width = float(race.highs[found.leader] - race.lows[found.leader])
        return self._objective.options.tolerance or min(_TOLERANCE * size, width or np.inf)
