"""The tabular model's estimate, with an interval where the log supports its assumption.

If the logged state is all that matters, then for a given state and action, the TD error is
unrelated to anything that came before.
"""

from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from scipy.special import chdtri

from playout.core.arrays import Floats, Ints
from playout.core.table import END
from playout.evaluation.estimates import Intervals
from playout.logs.log import Log
from playout.notes.base import Note
from playout.notes.off_policy import MarkovModel, ModelFault, NoModelInterval
from playout.offpolicy.balance import ENOUGH, MOST_THIN, MOSTLY_UNSEEN
from playout.offpolicy.history import across_episodes, previous, within_episode
from playout.offpolicy.model import Fit, Model, next_states, value_ahead
from playout.results.values import Estimate
from playout.stats.independence import FALSE_ALARM, Association
from playout.stats.intervals import FEWEST_RETURNS, ReturnRange, from_standard_error

_EARLY = 4
"""So many steps often show that a model is mostly guesses, at a small part of a solution's cost."""


@dataclass(frozen=True)
class ModelEstimator:
    log: Log
    discount: float
    horizon: int | None
    intervals: Intervals
    extrapolates: bool
    """Whether episodes go on past where any was followed, and so may return more than any did."""

    def estimate(
        self, table: Floats, span: ReturnRange, obstacle: ModelFault | None, is_answer: bool
    ) -> tuple[Estimate, list[Note]]:
        """Give a policy's value, and an interval unless there is an `obstacle` to one.

        As the only answer, the interval allows for a dependence on the past that no test finds.
        """
        model = Model.of(self.log, self.horizon)
        policy = model.pairs.at(table)
        played, steps = model.under(policy), min(self.horizon or _EARLY, _EARLY)
        *_, guesses = replace(played, rewards=model.untried(policy)).sweeps(self.discount, steps)
        if np.average(guesses, weights=model.starts) > MOSTLY_UNSEEN:
            return Estimate(), []
        fit = model.evaluate(policy, played, self.discount, self.horizon)
        if fit is None:
            fault = ModelFault.LONG_HORIZON if self.horizon else ModelFault.NEVER_ENDS
            return Estimate(), [NoModelInterval(fault)]
        if fit.guessing > MOSTLY_UNSEEN:
            return Estimate(), []
        least, most = self.intervals.return_range or (-np.inf, np.inf)
        mean = min(max(fit.value, least), most)
        if fit.guessing + fit.uses[model.shown < FEWEST_RETURNS].sum() > MOST_THIN:
            obstacle = obstacle or ModelFault.THIN
        if obstacle:
            return Estimate(mean), [NoModelInterval(obstacle)]

        error, effective = model.standard_error(fit)
        td_errors, cells = self._td_errors(fit)
        hidden = _hidden_effect(self.log, fit, td_errors, cells)
        if hidden > 3 * error:
            return Estimate(mean), [NoModelInterval(ModelFault.NOT_MARKOV)]
        room = span.high - span.low if self.extrapolates else 0
        span = span.joined(ReturnRange(mean - room, mean + room))
        ends = from_standard_error(mean, error, effective, span, self.intervals.confidence)
        if ends is None:
            return Estimate(mean), [NoModelInterval(ModelFault.RANGE_UNKNOWN)]
        ratios = policy / np.maximum(model.pairs.shares(model.tries), 1e-12)
        shift = _history_shift(self.log, fit, td_errors, cells, ratios) if is_answer else 0
        margin = hidden + fit.guessing * (span.high - span.low)
        low = max(ends[0] - margin + min(shift, 0), span.low, least)
        high = min(ends[1] + margin + max(shift, 0), span.high, most)
        return Estimate(mean, error or None, low, high), [MarkovModel()]

    def _td_errors(self, fit: Fit) -> tuple[Floats, Ints]:
        """Give each step's, and its pair; or -1 if it shows no transition that the policy uses."""
        codes, following = self.log.pairs.codes, next_states(self.log, self.horizon)
        ahead = self.discount * value_ahead(fit.states, following)
        cells = np.where((following >= END) & (fit.uses > 0)[codes], codes, -1)
        return self.log.episodes.rewards + ahead - fit.pairs[codes], cells


def _hidden_effect(log: Log, fit: Fit, td_errors: Floats, cells: Ints) -> float:
    """Give how far the past could move the value; infinity if its effect is widespread.

    A few pairs may depend on the past and hardly matter, as Blackjack's natural does.
    """
    pasts = chain(
        [previous(log, fit.states[log.episodes.states])],
        within_episode(log, td_errors),
        islice(across_episodes(log, td_errors), 1),
    )
    tests = [Association.of(td_errors, past, cells, ENOUGH) for past in pasts]
    statistics = np.max([test.statistics for test in tests], axis=0)
    stand_out = statistics > chdtri(1, FALSE_ALARM / max(int((statistics > 0).sum()), 1))
    if min(test.p_value(~stand_out) for test in tests) * len(tests) < FALSE_ALARM:
        return np.inf
    effects = np.max([test.effects for test in tests], axis=0)
    return float(fit.uses[: len(effects)] @ (effects * stand_out))


def _history_shift(log: Log, fit: Fit, td_errors: Floats, cells: Ints, ratios: Floats) -> float:
    """Estimate how the value would move if each step's previous action had been the target's.

    A short log can hide a dependence on the past from any test. This is what the likeliest kind
    would do to the value; where there is none, it is only noise.
    """
    seen = cells >= 0
    weights = previous(log, ratios[log.pairs.codes])[seen]
    count, plain, weight, weighted = (
        np.bincount(cells[seen], one, len(ratios))
        for one in (None, td_errors[seen], weights, weights * td_errors[seen])
    )
    known = weight > 0
    return float(fit.uses[known] @ (weighted[known] / weight[known] - plain[known] / count[known]))
