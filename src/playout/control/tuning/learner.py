"""`tune`: a race among all the settings, or among those that a search has found.

Where there are too many to race, scattered settings are raced, and CMA-ES goes on from the best.
What it finds joins the race, and then so do the leader's neighbours. If one of those is far better,
the search begins again from there. At the end the race goes on until it is clear which settings
are as good as the winner.
"""

import functools
from typing import cast

import numpy as np

from playout.control.candidates.evolution import FEWEST_EPISODES, evolve
from playout.control.candidates.learner import KEPT, LARGE_LOSS, LONGER, TOLERANCE, CandidateLearner
from playout.control.candidates.objective import Objective
from playout.control.learner import BUDGET, SETTLED, Outcome
from playout.control.tuning.findings import account_of
from playout.control.tuning.settings import Settings
from playout.core.arrays import Floats
from playout.core.episodes import Counts
from playout.core.storing import Schema
from playout.evaluation.average import USUAL_RUN
from playout.evaluation.collectors.ratios import check_measure, patience
from playout.evaluation.requirements import is_shown
from playout.notes.search import ShortRunsMisled
from playout.notes.tuning import CutEpisodes
from playout.options.parameters import MOST_CHOICES, values_at
from playout.policies.base import Policy
from playout.results.answer import Answer
from playout.results.values import Estimate
from playout.run.jobs import stream
from playout.run.snapshot import Snapshot
from playout.sources.base import Source
from playout.stats.cma import Cma
from playout.stats.constrained_race import ConstrainedRace
from playout.stats.racing import Race, Round

_FEW_SETTINGS = 64
"""So many are always raced. Up to `MOST_CHOICES` are, if the budget has room for a first round."""
_FIRST_EPISODES = 8
_STAGE_SHARE, _SEARCH_SHARE, _EVEN_SHARE = 0.1, 0.5, 0.25
"""Of the budget: for a race that more settings may yet join; for all that comes before the last
search ends; and for all settings alike, so that a rare prize can come."""
_SEARCHES, _MOST_MOVES, _MOST_SCORINGS = 3, 8, 3
_TIMES_SPREAD = 5
_RISING = 0.25
"""Runs are too short if a loser makes up this share of its gap from their start to their end."""


class TuningLearner(CandidateLearner):
    kept = Schema.of(
        "tuning learner",
        4,
        *KEPT,
        *("entered", "race", "drifts", "races", "capped", "endless", "stage_end"),
        *("searches", "generations", "searched", "centre", "moves", "given"),
    )

    def __init__(self, objective: Objective, settings: Settings) -> None:
        super().__init__(objective)
        self._settings = settings
        self._entrant = functools.cache(lambda *setting: settings.policy(np.array(setting)))
        """To make a policy costs more than a short round, so each setting's is made once."""
        self.entered: Floats = np.zeros((0, len(settings.middle)))
        """The setting of each of the race's candidates."""
        self.race = self.drifts = Race(0, 0)
        self.races = self.generations = self.moves = self.endless = 0
        self.capped = np.zeros(0, bool)
        self.stage_end = 0.0
        """The share of the budget at which the race makes way for more settings."""
        self.searches: list[Cma] = []
        self.searched = False
        """Whether a search has run since neighbours were last added."""
        self.centre: int | None = None
        """The candidate whose neighbours were last added."""
        self.given: list[str] = []
        """The required measures that some step has given."""

    @property
    def winner(self) -> Floats:
        """The leading setting, of those whose episodes all ended if there are any."""
        ranked = self.race.standings().ranked
        return np.asarray(self.entered[ranked[self.capped[ranked].argmin()]])

    @property
    def _leader(self) -> int:
        return self.race.standings().leader

    @property
    def _meets_requirements(self) -> bool:
        """Whether there are any, and the race has shown that the leader meets them."""
        return isinstance(self.race, ConstrainedRace) and bool(self.race.shown[self._leader])

    def snapshot(self) -> Snapshot:
        return Snapshot(self.spending.counts, self.curve, self.winner if self.race.rounds else None)

    def outcome_of(self, best: Floats, source: Source) -> Outcome:
        settings = self._settings
        return Outcome(settings.policy(best), parameters=values_at(settings.parameters, best))

    def step(self) -> None:
        if not self.spending.rounds:
            self.objective.play([self._settings.policy(self._settings.middle)], 2, "pace")
        elif not len(self.entered):
            self._begin()
        elif self.searches:
            self._search()
        elif round_ := self._next_round():
            self._play(round_)
        elif self._is_rising() and self._lengthen():
            return
        elif self._may_explore():
            self._explore()
        elif round_ := self._closing_round():
            self._play(round_)
        else:
            self.misled = self._is_rising()
            may_lose = self.race.standings().may_win(self._tolerance).any()
            self.stopped = BUDGET if may_lose else SETTLED

    def _begin(self) -> None:
        objective, settings = self.objective, self._settings
        affordable = objective.episodes_for(_STAGE_SHARE) // _FIRST_EPISODES
        room = min(affordable, MOST_CHOICES)
        if settings.count <= max(room, _FEW_SETTINGS):
            entered = settings.all()
        else:  # A narrow peak needs many, but each costs a table unless it acts.
            count = room // 2 if objective.arena.acts else min(room // 2, _FEW_SETTINGS)
            entered = settings.scattered(max(count, 2 * _SEARCHES), objective.rng)
            if self.inherited.best is not None:
                entered[0] = self.inherited.best
        if objective.options.average and not objective.options.episodes:
            times = max(affordable / (2 * len(entered)), 1)
            self.spending.length = int(min(times * objective.length, USUAL_RUN))
        self._restart(entered)

    def _restart(self, entered: Floats) -> None:
        """Begin a new race."""
        self.entered = entered[np.sort(np.unique(entered, axis=0, return_index=True)[1])]
        count, objective = len(self.entered), self.objective
        first = int(np.clip(objective.episodes_for(_EVEN_SHARE) // count, 2, _FIRST_EPISODES))
        low, high = objective.options.return_range or (0, 0)
        self.race, self.drifts = Race(count, first, reach=high - low), Race(count, first)
        if wanted := objective.options.requirements:
            self.race = ConstrainedRace(count, first, high - low, len(wanted))
        self.capped, self.centre, self.races = np.zeros(count, bool), None, self.races + 1
        self.stage_end = objective.progress + _STAGE_SHARE

    def _next_round(self) -> Round | None:
        """Race those that may beat the leader, and leave room for the settings yet to come."""
        if not self.race.rounds:
            return self.race.next_round(np.inf)
        end = min(self.stage_end, 1.0) if self._may_explore() else 1.0
        left = self.objective.episodes_for(end - self.objective.progress)
        return self.race.next_round(left, self.race.standings().may_win(self._tolerance))

    def _closing_round(self) -> Round | None:
        """Race those that may be as good as the leader, and those that have had little play."""
        objective, found, tolerance = self.objective, self.race.standings(), self._tolerance
        unclear = (found.gaps - found.margins < tolerance) & (found.margins > tolerance / 2)
        hardly_played = self.race.episodes < objective.episodes_for(_EVEN_SHARE) / len(self.entered)
        return self.race.next_round(objective.episodes_left, unclear | hardly_played)

    def _may_explore(self, tolerances: float = 1) -> bool:
        """Say whether the leader is so far ahead of the last one that had its neighbours added."""
        if len(self.entered) == self._settings.count or self.moves == _MOST_MOVES:
            return False
        gap = np.inf if self.centre is None else self.race.standings().gaps[self.centre]
        return bool(gap > tolerances * self._tolerance)

    def _explore(self) -> None:
        """Search from a leader that is far ahead, and otherwise add its neighbours."""
        settings, found = self._settings, self.race.standings()
        has_room = self.objective.progress < _SEARCH_SHARE
        if not self.searched and has_room and self._may_explore(LARGE_LOSS):
            several = not self.moves and len(self.entered) > _FEW_SETTINGS
            self.searches = [
                Cma(settings.coordinates(setting), settings.steps(setting), widest=1.0)
                for setting in self.entered[found.ranked[: _SEARCHES if several else 1]]
            ]
            self.searched, self.generations = True, 0
        else:
            self.searched, self.centre, self.moves = False, found.leader, self.moves + 1
            self._enter(settings.around(self.entered[found.leader]))

    def _search(self) -> None:
        """Play a generation. A search ends once its samples differ too little to matter."""
        objective, settings, size = self.objective, self._settings, len(self._settings.middle)
        pairs, most = 4 + size // 2, 40 + 20 * size
        room = objective.episodes_for(_SEARCH_SHARE / most) / (2 * pairs * len(self.searches))
        episodes = max(FEWEST_EPISODES, float(np.clip(self.episodes, room / 10, room)))

        def policy(place: int, point: Floats) -> Policy:
            return settings.policy(settings.at(point))

        self.episodes, found = evolve(objective, self.searches, policy, pairs, episodes)
        self.generations += 1
        ended = all(
            0 < means.std() < self._tolerance_for(means.mean()) / LARGE_LOSS
            or (search.spread < settings.resolution / 2).all()
            for search, (_, means) in zip(self.searches, found, strict=True)
        )
        if ended or self.generations >= most or objective.progress > _SEARCH_SHARE:
            results, self.searches = np.array([search.mean for search in self.searches]), []
            results = settings.at(results)
            if objective.options.requirements:  # A search ends on the limit, and not clear of it.
                results = np.vstack((results, *map(settings.around, results)))
            self._enter(results)

    def _enter(self, settings: Floats) -> None:
        """Add the new ones among some settings to the race, if the budget has room."""
        known = set(map(tuple, self.entered.tolist()))
        new = [one for one in dict.fromkeys(map(tuple, settings.tolist())) if one not in known]
        if not new or len(new) * self.race.first > self.objective.episodes_left:
            return
        self.entered = np.vstack((self.entered, new))
        self.capped = np.pad(self.capped, (0, len(new)))
        self.race.enter(len(new))
        self.drifts.enter(len(new))
        self.stage_end = self.objective.progress + _STAGE_SHARE
        self._play(Round(0, np.arange(len(known), len(self.entered)), self.race.first))

    def _play(self, round_: Round) -> None:
        objective = self.objective
        policies = [self._entrant(*setting) for setting in self.entered[round_.candidates].tolist()]
        seed = stream(objective.seed, 4, self.races, round_.number)
        scores = objective.play(policies, round_.episodes, "round", seed)
        if not objective.options.average and objective.can_lengthen and scores.capped.any():
            if not self.race.rounds and self._lengthen():
                return
            self.capped[round_.candidates] |= scores.capped > 0
        self.race.add(round_, scores.returns)
        self.drifts.add(round_, scores.drifts)
        if isinstance(self.race, ConstrainedRace):
            self.race.add_measures(round_, scores.measures)
            self.given = sorted({*self.given, *scores.given})
            if self.spending.counts.steps > patience(objective.engine):
                wanted = objective.options.requirements
                for one, own in zip(wanted, self.race.divisors, strict=True):
                    check_measure(one.measure, self.given, scores.keys, not own.sums.any())
        self.add_point(self.race, self._leader)

    def _is_rising(self) -> bool:
        """Say whether some loser is catching up with the leader within the runs."""
        if not self.objective.options.average:
            return False
        found = self.race.standings()
        drifts = self.drifts.standings(found.leader)
        gaining = -drifts.gaps - drifts.margins
        return bool((gaining > np.maximum(_RISING * found.gaps, self._tolerance)).any())

    def _lengthen(self) -> bool:
        """Race again with longer episodes, if a first round takes at most half of what is left."""
        if lengthened := self.objective.lengthen(LONGER, 2 * len(self.entered) * self.race.first):
            self._restart(self.entered)
        return lengthened

    def reconsider(self, scored: Answer) -> bool:
        """Race on if fresh episodes show what the race had not: a rare return, a drift, no end."""
        leader = self._leader
        if self.objective.options.average:
            differs = self.differs_from(scored.value, self._tolerance)
            again = differs and self._lengthen()
            self.misled |= differs
        elif scored.value.mean is None and self.capped[leader] and not self.capped.all():
            self.endless, again = self.endless + int(self.capped.sum()), True
            self._restart(self.entered[~self.capped])  # A rule that never ends has no value.
        else:
            if scored.distribution:
                bins = scored.distribution.sample.bins
                self.race.allow_for(leader, bins.low[0], bins.high[-1])
            again = self._next_round() is not None
        if not again and self._meets_requirements and self.scorings < _MOST_SCORINGS:
            wanted = self.objective.options.requirements
            for place, one in enumerate(wanted):
                if not is_shown(one, scored):
                    found, again = scored.metrics.get(one.measure, Estimate()), True
                    width = (found.high or 0) - (found.low or 0)
                    cast(ConstrainedRace, self.race).demand(place, leader, width)
        if again:
            self.stopped, self.scorings, self.misled = None, self.scorings + 1, False
        return again

    def outcome(self) -> Outcome | None:
        if not self.race.rounds:
            return None
        settings, tolerance, length = self._settings, self._tolerance, self.objective.length
        wanted = self.objective.options.requirements
        notes, diagnostics = account_of(settings, self.entered, self.race, tolerance, wanted)
        if self.misled:
            notes.append(ShortRunsMisled(length))
        if cut := self.endless + int(self.capped.sum()):
            notes.append(CutEpisodes(cut, length))
        setting = self.entered[self._leader]
        policy, values = settings.policy(setting), values_at(settings.parameters, setting)
        account = self.spending.counts, self.curve, notes, diagnostics, values
        played = int(self.race.episodes[self._leader])
        least = Counts(2 * played, 2 * played * length) if self._meets_requirements else None
        return Outcome(
            policy, *account, least_scoring=least, stopped=self.stopped, tolerance=tolerance
        )

    @property
    def _tolerance(self) -> float:
        return self._tolerance_for(float(self.race.means[self._leader]))

    def _tolerance_for(self, value: float) -> float:
        """The default follows a leader's value, unless the returns differ by far less."""
        race, found = self.race, self.race.standings()
        size = min(abs(value), _TIMES_SPREAD * float(np.abs(found.gaps).mean()))
        width = float(race.highs[found.leader] - race.lows[found.leader])
        return self.objective.options.tolerance or min(TOLERANCE * size, width or np.inf)
