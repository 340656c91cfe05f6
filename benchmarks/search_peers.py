"""Policy search on LunarLander, and against Stable-Baselines3's DQN. It takes 20 minutes."""

import subprocess
import sys

import numpy as np
from search import COLUMNS, study
from stable_baselines3 import DQN
from tables import heading, row, run_sections, timed

import playout

TUNED = {
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 10_000,
    "learning_starts": 1000,
    "gamma": 0.98,
    "target_update_interval": 600,
    "train_freq": 16,
    "gradient_steps": 8,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07,
    "policy_kwargs": {"net_arch": [256, 256]},
}
"""RL Baselines3 Zoo's settings for MountainCar-v0, which it trains for 120,000 steps."""

FIRST_GOOD = """
import time
began = time.perf_counter()
import sys, playout
from playout.control.search.learner import SearchLearner

add_point, champions = SearchLearner.add_point, []

def noting(learner, *arguments):
    add_point(learner, *arguments)
    champions.append((time.perf_counter() - began, learner.outcome().policy))

SearchLearner.add_point = noting
playout.learn("MountainCar-v0", seed=int(sys.argv[1]), score_episodes=10)
value = lambda policy: playout.evaluate("MountainCar-v0", policy, episodes=5000).value.mean
print(next(seconds for seconds, policy in champions if value(policy) >= -105))
"""


def lander():
    heading("Task, stepped for real", *COLUMNS)
    study("LunarLander-v3", "LunarLander-v3")


def dqn():
    heading("MountainCar-v0", "Time", "Value")
    model, theirs = timed(DQN("MlpPolicy", "MountainCar-v0", seed=0, **TUNED).learn, 120_000)
    value = playout.evaluate("MountainCar-v0", model, episodes=1000, seed=0).value.mean
    row("DQN, its whole training", f"{theirs:.0f} s", f"{value:.1f}")
    command = [sys.executable, "-c", FIRST_GOOD]
    ours = np.median([float(subprocess.check_output([*command, str(n)])) for n in range(5)])
    row(
        "Search, until it first has −105",
        f"{ours:.1f} s, {theirs / ours:.0f} × less",
        "−105 or more",
    )


if __name__ == "__main__":
    run_sections(lander, dqn)
