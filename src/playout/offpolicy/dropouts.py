"""Episodes that were cut before the task's end, and the weights that make up for them.

Staying is treated as one more choice of the behavior policy, which the target always makes. So a
step that might have been the last gets the ratio 1 / P(stayed), and a cut one gets 0 (inverse
probability of censoring weights; Robins, Rotnitzky and Zhao, 1994).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.logs.coding import combined, dense
from playout.logs.log import Log
from playout.offpolicy.balance import ENOUGH
from playout.offpolicy.confounding import Surprise, predictors, telling_levels
from playout.offpolicy.covariates import Covariates

_LEAST_STAYING = 0.02


def common_horizon(log: Log) -> int | None:
    """Give the length of the cut episodes, if they share one and no episode is longer."""
    cut = log.lengths[log.cut & ~_unrewarded(log)]
    return int(cut[0]) if len(cut) and (cut == log.longest).all() else None


def unfinished(log: Log, horizon: int | None) -> Bools:
    """Mark the episodes that were cut before the task's own end, or before its last reward."""
    return np.asarray(log.cut & (log.lengths != (horizon or 0)) | _unrewarded(log))


def _unrewarded(log: Log) -> Bools:
    return np.zeros(len(log), bool) if log.unrewarded is None else log.unrewarded


@dataclass(frozen=True)
class Dropouts:
    log_ratios: Floats
    """By step: that of staying."""
    lost: Bools
    """By episode: whether it was cut where hardly any like it stayed, so that none stands in."""
    fitted: bool = False
    predictors: Sequence[str] = ()
    """The unused columns that tell who leaves."""

    @classmethod
    def of(cls, covariates: Covariates, horizon: int | None) -> "Dropouts":
        log, batch = covariates.log, covariates.log.episodes
        cut, lasts = unfinished(log, horizon), batch.bounds[1:] - 1
        if not cut.any():
            return cls(np.zeros(len(batch.states)), cut)
        left, at_risk = np.zeros(len(batch.states), bool), np.ones(len(batch.states), bool)
        left[lasts[cut]] = True
        # A last step was at risk too, if others of its number lost their reward.
        unrewarded = _unrewarded(log)
        at_risk[lasts] = np.isin(log.lengths, log.lengths[unrewarded]) & (unrewarded | ~cut)
        at_risk[lasts] |= cut & (log.lengths < log.longest)
        events = left & at_risk
        if fitted := bool(events.sum() >= ENOUGH):
            chances = _chances_of_leaving(covariates, events, at_risk)
        else:
            chances = at_risk * events.sum() / max(int(at_risk.sum()), 1)
        lost = cut & (~at_risk[lasts] | (chances[lasts] > 1 - _LEAST_STAYING))
        log_ratios = np.where(left, -np.inf, -np.log(np.maximum(1 - chances, 1 / len(left))))
        leaving = Surprise.of(events, chances).sampled(covariates.sampling)
        return cls(log_ratios, lost, fitted, predictors(log.unused, [leaving], log.step_groups))


def _chances_of_leaving(covariates: Covariates, left: Bools, at_risk: Bools) -> Floats:
    log, batch, (values, is_text) = covariates.log, covariates.log.episodes, covariates.known
    numbers = [] if _unrewarded(log).any() else [batch.rewards]
    if log.weights is not None:  # It tells the stratum, which leaving may depend on.
        numbers.append(np.repeat(log.weights, log.lengths))

    def fit(among: Bools, *shares: Floats) -> Floats:
        known = np.column_stack([values, batch.actions, *numbers, *shares])
        marks = np.append(is_text, [True] + [False] * (len(numbers) + len(shares)))
        return np.nan_to_num(covariates.chances((known, marks), left[:, None], among=among)[:, 0])

    chances = fit(at_risk)
    if not (telling := telling_levels(covariates, [Surprise.of(left, chances)])):
        return chances
    # Where a group leaves as a whole, the other groups stand in for it. So staying takes two
    # things: that the group stays, and that the episode then does.
    gone = np.zeros(len(left), bool)
    if log.step_groups is not None:
        cells = dense(combined([log.step_groups, batch.times]))[0]
        gone = at_risk & (np.bincount(cells, at_risk & ~left)[cells] == 0)
    of_group = np.bincount(batch.times, gone) / np.maximum(np.bincount(batch.times, at_risk), 1)
    shares = [covariates.level_shares(levels, left[:, None], at_risk) for levels in telling]
    own = np.where(gone, chances, fit(at_risk & ~gone, *shares))
    return np.asarray(at_risk * (1 - (1 - of_group[batch.times]) * (1 - own)))
