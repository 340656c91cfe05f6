"""Episodes that were cut before the task's end, and the weights that make up for them.

Staying is treated as one more choice of the behavior policy, which the target always makes. So a
step that might have been the last gets the ratio 1 / P(stayed), and a cut one gets 0 (inverse
probability of censoring weights; Robins, Rotnitzky and Zhao, 1994).
"""

from dataclasses import dataclass

import numpy as np

from playout.core.arrays import Bools, Floats
from playout.logs.log import Log
from playout.offpolicy.confounding import Surprise, telling_levels
from playout.offpolicy.covariates import Covariates

_FEWEST_FOR_A_MODEL = 20
_LEAST_STAYING = 0.02


def common_horizon(log: Log) -> int | None:
    """Give the length of the cut episodes, if they share one and no episode is longer."""
    cut = log.lengths[log.cut]
    return int(cut[0]) if len(cut) and (cut == log.longest).all() else None


def unfinished(log: Log, horizon: int | None) -> Bools:
    """Mark the episodes that were cut before the task's own end."""
    return np.asarray(log.cut & (log.lengths != (horizon or 0)))


@dataclass(frozen=True)
class Dropouts:
    left: Bools
    """By step: whether the episode was cut there."""
    chances: Floats
    """By step: the chance of that, and 0 where the episode ended."""
    lost: Bools
    """By episode: whether it was cut where hardly any like it stayed, so that none stands in."""
    fitted: bool

    @classmethod
    def of(cls, covariates: Covariates, horizon: int | None) -> "Dropouts | None":
        log, batch = covariates.log, covariates.log.episodes
        cut, lasts = unfinished(log, horizon), batch.bounds[1:] - 1
        if not cut.any():
            return None
        left, at_risk = np.zeros(len(batch.states), bool), np.ones(len(batch.states), bool)
        left[lasts[cut]] = True
        at_risk[lasts] = cut & (log.lengths < log.longest)
        count = np.count_nonzero(left & at_risk)
        chances = at_risk * count / max(int(at_risk.sum()), 1)
        if fitted := bool(count >= _FEWEST_FOR_A_MODEL):
            values, is_text = covariates.known
            known = np.column_stack([values, batch.actions, batch.rewards])
            events, is_text = (left & at_risk)[:, None], np.append(is_text, [True, False])

            def fit(known: Floats, is_text: Bools) -> Floats:
                return np.nan_to_num(
                    covariates.chances((known, is_text), events, among=at_risk)[:, 0]
                )

            chances = fit(known, is_text)
            if telling := telling_levels(covariates, [Surprise.of(events[:, 0], chances)]):
                shares = [covariates.level_shares(levels, events, at_risk) for levels in telling]
                chances = fit(
                    np.hstack([known, *shares]), np.append(is_text, [False] * len(shares))
                )
        lost = cut & (~at_risk[lasts] | (chances[lasts] > 1 - _LEAST_STAYING))
        return cls(left, chances, lost, fitted)

    @property
    def log_ratios(self) -> Floats:
        staying = np.maximum(1 - self.chances, 1 / len(self.left))
        return np.where(self.left, -np.inf, -np.log(staying))
