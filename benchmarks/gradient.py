"""`learn --time` where no table fits, and its pace against PPO's. It takes half an hour."""

import math
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from gymnasium.wrappers import TimeLimit
from tables import heading, row, run_sections, timed

import playout
from playout.control.gradient import learner
from playout.control.gradient.learner import COMPILED, STEPPED
from playout.control.gradient.updates import improve

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import game_2048
import lost_sales

COLUMNS = "`--time`", "Reference", "Median", "Worst", "Longest run", "Gradient won"
FIRST = np.array([0.0] + [100.0] * 5)


def holding(state, exercises, rng):
    """A call on the dearest of five shares. The state is the date and their prices."""
    if exercises or state[0] == 9:
        return state, math.exp(-0.05 * state[0] / 3) * max(state[1:].max() - 100, 0.0), True
    state[0] += 1
    for share in range(1, 6):
        state[share] *= math.exp(-0.07 / 3 + 0.2 * rng.standard_normal() / math.sqrt(3))
    return state, 0.0, False


def opening(hour, opens, rng):
    """To open pays only in five of the day's hours, which lie in three spells."""
    is_busy = 7 < hour < 9 or 12 < hour < 13 or 17 < hour < 19
    return hour, 1 + (1.0 if is_busy else -1.0) * opens + 0.1 * rng.normal(), True


def study(name, source, time, reference, seeds=3, rescored=None):
    runs = [timed(playout.learn, source, time=time, seed=n, progress=False) for n in range(seeds)]
    found = [result for result, _ in runs]
    scored = [playout.evaluate(source, a, episodes=rescored) for a in found] if rescored else found
    values = [result.value.mean for result in scored]
    won = f"{sum(result.method == 'gradient' for result in found)} of {seeds}"
    figures = (f"{x:.5g}" for x in (np.median(values), min(values)))
    row(name, time, reference, *figures, f"{max(seconds for _, seconds in runs):.0f} s", won)


def compiled():
    heading("Compiled", *COLUMNS)
    study("2048", game_2048.game, "2m", "")
    call = playout.Simulator(lambda rng: FIRST.copy(), holding, 2)
    study("A call on five shares", call, "1m", "26.14 to 26.17", rescored="2M")
    study("Rush hours", playout.Simulator(lambda rng: 24 * rng.random(), opening, 2), "20s", 1.2083)


def stepped():
    """The references are RL Baselines3 Zoo's tuned PPO, on earlier versions of the tasks."""
    heading("Stepped", *COLUMNS)
    study("LunarLander-v3", "LunarLander-v3", "1m", 242)
    for name, reference in (
        ("BipedalWalker-v3", 213),
        ("Hopper-v5", 2410),
        ("HalfCheetah-v5", 5819),
    ):
        study(name, name, "5m", reference, seeds=1)


def own_pace(source, options):
    """The time includes trials, baselines and scoring, and the steps do not."""
    trained = []

    def counting(policy, value, steps, *others):
        trained.append(len(steps.rewards))
        improve(policy, value, steps, *others)

    with mock.patch.object(learner, "improve", counting):
        seconds = timed(playout.learn, source, "gradient", time="1m", seed=0, **options)[1]
    return sum(trained) / seconds


def ppo_pace(make, settings, copies, threads):
    """It has the same networks, passes and batches."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    model = PPO(
        "MlpPolicy",
        make_vec_env(make, copies),
        n_steps=settings.stretch,
        batch_size=256,
        n_epochs=settings.passes,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
    )
    seconds = timed(model.learn, 25 * copies * settings.stretch)[1]
    return model.num_timesteps / seconds


def pace():
    """Playout goes first, since it puts off starting workers once PyTorch is loaded."""
    heading("Steps trained on each second", "PPO", "Playout", "Ratio")
    shop = lost_sales.shop()
    own = {"Lost sales": own_pace(shop, {"horizon": 1000}), "Hopper-v5": own_pace("Hopper-v5", {})}
    for name, *task in (
        ("Lost sales", lambda: TimeLimit(shop.to_env(), 1000), COMPILED.settings, 256),
        ("Hopper-v5", "Hopper-v5", STEPPED.settings, 32),
    ):
        best = max(ppo_pace(*task, threads) for threads in (1, 2))
        row(name, f"{best:,.0f}", f"{own[name]:,.0f}", f"{own[name] / best:.1f} ×")


if __name__ == "__main__":
    run_sections(compiled, stepped, pace)
