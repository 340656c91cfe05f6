"""Logs whose true values are known: problems, players, and one trial of the estimators."""

from dataclasses import dataclass
from functools import cache

import gymnasium as gym
import numpy as np
import polars as pl

import playout


class Table(gym.Env):
    """A problem that exists only as its table."""

    def __init__(self, P, start):
        self.P, self.initial_state_distrib = P, start
        self.observation_space = gym.spaces.Discrete(len(P))
        self.action_space = gym.spaces.Discrete(len(P[0]))


def random_mdp(states, actions, ending, hidden=False):
    """The last step pays from 0 to 1. If `hidden`, the last action sets a state's parity."""
    rng = np.random.default_rng(states)

    def outcomes(state, action):
        following = rng.integers(states, size=3)
        following = following // 2 * 2 + action if hidden else following
        chances = rng.dirichlet(np.ones(3)) * (1 - ending)
        onward = [(p, int(after), 0.0, False) for p, after in zip(chances, following, strict=True)]
        return [*onward, (ending, 0, rng.random() / (1 + hidden * (state % 2)), True)]

    P = [[outcomes(state, action) for action in range(actions)] for state in range(states)]
    return Table(P, np.full(states, 1 / states))


def rare_clicks():
    rates = np.random.default_rng(0).uniform(0.001, 0.01, (3, 10))
    return Table(
        [[[(p, 0, 1.0, True), (1 - p, 0, 0.0, True)] for p in row] for row in rates], np.ones(3) / 3
    )


@dataclass(frozen=True)
class Problem:
    source: object
    target: object
    player: object
    """Who plays, apart from exploration."""
    other: object = "random"
    """The second of two pooled players."""
    return_range: tuple | None = None
    hidden: bool = False


@cache
def problem(name):
    if name == "Blackjack":
        return Problem("Blackjack-v1", "stick:17", "stick:20", "stick:13")
    if name in ("FrozenLake", "Taxi"):
        source = {"FrozenLake": "FrozenLake-v1", "Taxi": "Taxi-v4"}[name]
        best = playout.solve(source, discount=0.99).policy
        return Problem(source, best, best)
    if name == "clicks":
        return Problem(rare_clicks(), lambda s: s, lambda s: 9 - s, return_range=(0, 1))
    if name == "hidden":
        env = random_mdp(12, 2, 0.3, hidden=True)
        return Problem(env, lambda s: 0, lambda s: s // 4 % 2, return_range=(0, 1), hidden=True)
    env = random_mdp(*{"small MDP": (10, 3, 0.25), "large MDP": (700, 4, 0.1)}[name])
    best = playout.solve(env).policy
    return Problem(env, best, best, return_range=(0, 1))


@dataclass(frozen=True)
class Cell:
    problem: str
    episodes: int
    epsilon: float
    probabilities: str = "logged"
    """Or counted; or, also counted, those of an `improving` player or of two `pooled` ones."""
    horizon: object = "default"
    learns: bool = False

    @property
    def task(self):
        return {"horizon": self.horizon, "engine": "table"}

    @property
    def stages(self):
        """Who plays each equal share of the episodes, with what exploration."""
        found = problem(self.problem)
        if self.probabilities == "improving":
            return [(found.player, e) for e in np.linspace(1, self.epsilon, 5)]
        pooled = [(found.other, self.epsilon)] * (self.probabilities == "pooled")
        return [(found.player, self.epsilon), *pooled]

    def log(self, seed):
        found, stages, frames = problem(self.problem), self.stages, []
        size = self.episodes // len(stages)
        for number, (player, epsilon) in enumerate(stages):
            log = playout.record(
                found.source, player, epsilon=epsilon, episodes=size, seed=seed * 10 + number,
                workers=1, **self.task,
            )  # fmt: skip
            # Pooled players take turns; an improving one's stages follow each other.
            episode = pl.col("episode")
            episode = episode * 2 + number if len(stages) == 2 else episode + number * size
            frames.append(log.to_frame().with_columns(episode))
        frame = pl.concat(frames)
        frame = frame.with_columns(pl.col("state") // 2) if found.hidden else frame
        return frame if self.probabilities == "logged" else frame.drop("probability")

    def exact(self, policy):
        return playout.solve(problem(self.problem).source, policy, **self.task).value.mean

    def players_value(self):
        def value(player, epsilon):
            table = playout.solve(problem(self.problem).source, player, **self.task).policy
            return self.exact(
                lambda s: (1 - epsilon) * (p := table.probabilities(s)) + epsilon / len(p)
            )

        return np.mean([value(*stage) for stage in self.stages])

    def trials(self, seeds):
        """Give, for each log, its result and the true figure for each of the result's estimates."""
        found = problem(self.problem)
        options = {"return_range": found.return_range, "workers": 1}
        # A log in which nothing was cut cannot know the time limit, so it is stated.
        options["horizon"] = playout.solve(found.source, found.target, **self.task).horizon
        truth, player = self.exact(found.target), self.learns and self.players_value()
        target = (lambda seen: found.target(2 * seen)) if found.hidden else found.target
        for seed in seeds:
            if self.learns:
                result = playout.learn(self.log(seed), seed=seed, **options)
                policy = result.policy
                truth = self.exact(
                    (lambda s, p=policy: p.probabilities(s // 2)) if found.hidden else policy
                )
            else:
                result = playout.evaluate(self.log(seed), target, **options)
            figures = {
                name: (e, truth) for name, e in {"value": result.value, **result.estimates}.items()
            }
            if self.learns:
                figures["gain"] = (result.gain, truth - player)
            yield result, figures


def tally(cell, seeds):
    """Give each estimate's share of misses, share shown and median width; and the share doubted."""
    rows, doubted = {}, []
    for result, figures in cell.trials(seeds):
        doubted.append(result.diagnostics["probabilities_doubted"])
        for name, (found, truth) in figures.items():
            rows.setdefault(name, []).append((found.low, found.high, truth))
    summary = {}
    for name, row in rows.items():
        low, high, truth = np.array(row, float).T
        shown = np.isfinite(low)
        width = np.median((high - low)[shown]) if shown.any() else np.nan
        summary[name] = (np.mean((low > truth) | (high < truth)), shown.mean(), width)
    return summary, np.mean(doubted)
