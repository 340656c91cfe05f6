"""Logs with continuous confounders, groups and drop-outs, whose true values are known."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import playout

COVARIATES = [f"x{n}" for n in range(6)]
TRUTH_EPISODES = 4_000_000


def treat_the_high(x0):
    return int(x0 > 0)


@dataclass(frozen=True)
class Cohort:
    """At each stage the player treats or not, by covariates that also move the reward.

    The policy sees x0. Treating raises the next x0, so confounders depend on earlier actions.
    """

    episodes: int
    stages: int = 1
    shape: str = "linear"
    """Or curved; or steps; or rare, with rewards of 0 or 1; or skewed, with log-normal ones."""
    overlap: str = "good"
    probabilities: str = "fitted"
    groups: int = 0
    dropouts: bool = False

    def effects(self, x):
        """Give the player's log odds of treating, and the reward without treatment."""
        if self.shape == "curved":
            odds = 0.5 * np.sin(2 * x[0]) + 0.4 * x[1] * np.tanh(x[2]) + 0.5 * np.abs(x[3]) - 0.4
            return odds, np.sin(2 * x[0]) + 0.7 * x[1] * x[2] + np.abs(x[3])
        if self.shape == "steps":
            both, high = (x[1] > 0) & (x[2] < 0.5), x[3] > 0.3
            return 1.1 * both + 0.7 * high - 0.6, 1.5 * both + 1.0 * high
        return 0.3 * x[0] + 0.5 * x[1] - 0.3 * x[2], 0.5 * x[0] + x[1] - 0.5 * x[2] + 0.5 * x[4]

    def play(self, rng, count, policy=None):
        """Give each stage's covariates, actions, rewards and probabilities."""
        x, groups = rng.normal(size=(len(COVARIATES), count)), np.arange(count) % (self.groups or 1)
        # Groups differ in their rewards, and in what treatment does for them.
        level, response = rng.normal(
            0, 0.5 * bool(self.groups and not policy), (2, self.groups or 1)
        )
        for _ in range(self.stages):
            odds, mean = self.effects(x)
            chance = expit(odds * (4 if self.overlap == "poor" else 1))
            action = policy(x[0]) if policy else rng.random(count) < chance
            mean = mean + level[groups] + action * (0.3 + 0.5 * x[0] + response[groups])
            reward = mean + rng.normal(size=count)
            if self.shape == "rare":
                reward = 1.0 * (rng.random(count) < expit(mean - 4))
            if self.shape == "skewed":
                reward = np.exp(reward / 2)
            yield x, action, reward, np.where(action, chance, 1 - chance)
            x = 0.6 * x + 0.8 * rng.normal(size=x.shape)
            x[0] += 0.4 * action

    def log(self, seed):
        rng, frames, there = np.random.default_rng(seed), [], np.ones(self.episodes, bool)
        for step, (x, action, reward, chance) in enumerate(self.play(rng, self.episodes)):
            last, episode = step == self.stages - 1, np.arange(self.episodes)
            leaves = rng.random(self.episodes) < expit(-2 - 0.7 * x[1] + 0.4 * action)
            leaves &= self.dropouts and not last
            columns = {"episode": episode, "step": step, **dict(zip(COVARIATES, x, strict=True))}
            columns |= {"action": 1 * action, "reward": reward}
            columns |= {"terminated": last, "truncated": leaves}
            columns |= {"probability": chance} if self.probabilities == "logged" else {}
            columns |= {"group": episode % self.groups} if self.groups else {}
            frames.append(pl.DataFrame(columns).filter(there))
            there = there & ~leaves
        return pl.concat(frames)

    def compared(self, log):
        columns = {"state": "x0", "adjust": COVARIATES[1:]}
        return playout.compare(log, ["always:0", treat_the_high], columns=columns, workers=1)

    def trials(self, seeds):
        """Give, for each log, its result and the true figure for each of the result's estimates."""
        never, high = true_values(self.stages, self.shape)
        for seed in seeds:
            result = self.compared(self.log(seed))
            figures = (result.values[1], high), (result.differences[0], high - never)
            yield result, dict(zip(("value", "difference"), figures, strict=True))


@cache
def true_values(stages, shape):
    def value(policy):
        steps = Cohort(0, stages, shape).play(np.random.default_rng(0), TRUTH_EPISODES, policy)
        return sum(reward.mean() for _, _, reward, _ in steps)

    return value(lambda x0: x0 > np.inf), value(lambda x0: x0 > 0)


@dataclass(frozen=True)
class Customers:
    """One decision among three offers, on 20 covariates, by a player who is swayed by two."""

    rule: str
    """The best one: a tree of depth 2, a slanted line, or none because no action matters."""
    rows: int

    def means(self, x):
        """Give each offer's expected reward."""
        base, effects = x[:, 0] + 0.5 * x[:, 3] * x[:, 4], np.zeros((len(x), 3))
        if self.rule == "tree":
            best = np.where(x[:, 1] > 0.3, np.where(x[:, 2] > -0.5, 2, 0), x[:, 5] > 0)
            effects[np.arange(len(x)), best] = 0.6
        if self.rule == "slanted":
            effects[:, 1], effects[:, 2] = 0.2 * x[:, :4].sum(axis=1), 0.3 * (x[:, 6] - x[:, 7])
        return base[:, None] + effects

    def chances(self, x):
        odds = np.exp(np.column_stack([0 * x[:, 0], 0.4 * x[:, 0], -0.4 * x[:, 1]]))
        return odds / odds.sum(axis=1, keepdims=True)

    def log(self, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(self.rows, 20))
        actions = (rng.random((self.rows, 1)) > self.chances(x).cumsum(axis=1)[:, :2]).sum(axis=1)
        rewards = self.means(x)[np.arange(self.rows), actions] + rng.normal(size=self.rows)
        frame = pl.DataFrame(x, [f"state_{n}" for n in range(20)])
        return frame.with_columns(action=actions, reward=rewards)

    def learned(self, seed, method):
        return playout.learn(self.log(seed), method, one_step=True, seed=seed)

    def true_values(self, policy):
        """Give the values of a policy, of the player and of the best policy."""
        x = np.random.default_rng(10**6).normal(size=(100_000, 20))
        effects = self.means(x) - Customers("none", 0).means(x)  # The rest has the mean 0.
        each = policy.rules.probabilities(x, None), self.chances(x)
        return *((one * effects).sum(axis=1).mean() for one in each), effects.max(axis=1).mean()


ARMS = ["always:0", "always:1"]
LUCK = {
    "savings": (
        lambda rng, n: rng.lognormal(0, 1.3, n) - rng.lognormal(-1.5, 1.5, n),
        np.exp(1.3**2 / 2) - np.exp(-1.5 + 1.5**2 / 2),
    ),
    "log-normal": (lambda rng, n: rng.lognormal(0, 1.5, n), np.exp(1.5**2 / 2)),
    "mostly nothing": (
        lambda rng, n: (rng.random(n) < 0.05) * rng.lognormal(2, 1, n),
        0.05 * np.exp(2.5),
    ),
    "gamma": (lambda rng, n: rng.gamma(0.3, 5, n), 1.5),
    "Pareto 2.5": (lambda rng, n: rng.pareto(2.5, n), 1 / 1.5),
    "Pareto 1.5": (lambda rng, n: rng.pareto(1.5, n), 1 / 0.5),
    "Pareto 1.1": (lambda rng, n: rng.pareto(1.1, n), 1 / 0.1),
}
"""Skewed laws: how to draw from each, and its mean."""


@dataclass(frozen=True)
class Calls:
    """Calling does nothing. A cause that is hard to fit raises its chance, and the reward."""

    kind: str
    rows: int = 5000
    idle: int = 0
    """Further columns, which are only noise."""

    def causes(self, rng):
        """Give the columns, and the cause that they hold."""
        rows, (x, y, z) = self.rows, rng.normal(size=(3, self.rows))
        if self.kind == "evening":
            seconds = rng.integers(90 * 86400, size=rows)
            when = (np.datetime64("2025-01-01", "s") + seconds).astype("datetime64[ms]")
            return {"when": when}, np.where(seconds % 86400 > 17 * 3600, 1, -0.4)
        if self.kind == "late":
            ordered, delay = rng.uniform(0, 3000, rows), rng.exponential(60, rows)
            return {"ordered": ordered, "paid": ordered + delay}, np.sign(delay - 45)
        if self.kind == "price":
            return {"ours": np.exp(x), "rival": np.exp(y)}, np.sign(x - y)
        if self.kind == "pairs":
            shop, item = rng.integers(20, size=(2, rows))
            names = {"shop": [f"s{n}" for n in shop], "item": [f"i{n}" for n in item]}
            return names, rng.choice([-1.0, 1.0], (20, 20))[shop, item]
        if self.kind == "rings":
            return {"east": x, "north": y}, np.sign(np.sin(5 * np.hypot(x, y)))
        if self.kind == "parity":
            return {"x": x, "y": y, "z": z}, np.sign(x * y * z)
        if self.kind == "waves":
            return {"x": x, "y": y}, 1.5 * np.sin(4 * x) * np.sin(4 * y)
        raise ValueError(self.kind)

    def log(self, seed):
        rng = np.random.default_rng(seed)
        columns, cause = self.causes(rng)
        columns |= {f"idle{n}": rng.normal(size=self.rows) for n in range(self.idle)}
        action = 1 * (rng.random(self.rows) < expit(cause))
        return pl.DataFrame(
            columns | {"action": action, "reward": 2 * cause + rng.normal(size=self.rows)}
        )


@dataclass(frozen=True)
class Money:
    """Advice adds 5 to a skewed outcome. It grows with income, and the rich get more advice."""

    kind: str
    rows: int = 5000
    sway: float = 1.6
    """How much income moves the chance of advice. At 4, the poorest all but never get any."""

    effect = 5.0

    @property
    def untreated(self):
        """The true value of advising nobody."""
        return np.exp(3.5 + 0.6**2 / 2) / 4 * LUCK[self.kind][1]

    def log(self, seed):
        rng, rows = np.random.default_rng(seed), self.rows
        income = rng.lognormal(3.5, 0.6, rows)
        action = 1 * (rng.random(rows) < expit(self.sway * (np.log(income) - 3.8)))
        reward = self.effect * action + income / 4 * LUCK[self.kind][0](rng, rows)
        return pl.DataFrame({"income": income, "action": action, "reward": reward})


def compare_arms(log):
    """Compare treating all with treating none, and adjust for every other column."""
    others = [name for name in log.columns if name not in ("action", "reward")]
    return playout.compare(log, ARMS, one_step=True, columns={"adjust": others}, workers=1)
