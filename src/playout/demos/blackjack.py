"""Blackjack: prediction, control, and learning from someone else's play."""

import itertools

import playout
from playout.demos.outcome import Demo, Row, exact_value
from playout.envs.layouts import BLACKJACK
from playout.show.cells import Choices
from playout.show.pictures.charts import action_keys, draw_letters, draw_surface
from playout.show.pictures.style import key_below, new_figure, titled

GAME = "Blackjack-v1"
BOOK_STATES = [
    (total, dealer, *panel.fixed.values())
    for panel in BLACKJACK.surfaces
    for total, dealer in itertools.product(panel.rows.values, panel.columns.values)
]


def blackjack_values(seed: int, sizes: tuple[int, int] = (10_000, 500_000)) -> Demo:
    exact = playout.solve(GAME, "stick:20")
    figure = titled(new_figure(8.4, 9.6), "Figure 5.1: the values of sticking on 20 or 21")
    rows = []
    for column, episodes in enumerate(sizes):
        found = playout.evaluate(GAME, "stick:20", episodes=episodes, seed=seed)
        for row, panel in enumerate(BLACKJACK.surfaces):
            headed = panel._replace(title=f"{panel.title}, {episodes:,} episodes")
            draw_surface(figure, (2, 2, 1 + 2 * row + column), headed, found.states, BLACKJACK)
        errors = [
            (found.states[state].mean or 0) - (exact.states[state].mean or 0)
            for state in BOOK_STATES
            if state in found.states
        ]
        rows.append(Row(f"value, {episodes:,} episodes", found.value.mean, exact.value.mean))
        typical = (sum(error**2 for error in errors) / len(errors)) ** 0.5
        rows.append(Row("  a state's root mean squared error", typical, 0))
    lesson = "Hands with a usable ace are rare, so their surface is the last to smooth out."
    return Demo(figure, rows, lesson)


def blackjack_control(seed: int) -> Demo:
    found, best = playout.learn(GAME, seed=seed), playout.solve(GAME)
    # Exploring starts reach every state, but the policy's own episodes may not.
    values = playout.evaluate(GAME, found, episodes="10M", seed=seed)
    figure = titled(new_figure(8.4, 9.2), "Figure 5.2: the policy that was learned, and its values")
    for row, panel in enumerate(BLACKJACK.surfaces):
        chart = Choices.on(panel, found.table)
        draw_letters(figure.add_subplot(2, 2, 1 + 2 * row), panel, chart, BLACKJACK.actions)
        draw_surface(figure, (2, 2, 2 + 2 * row), panel, values.states, BLACKJACK)
    key_below(figure, action_keys(BLACKJACK.actions))
    agreeing = sum(found.policy(state) == best.policy(state) for state in BOOK_STATES)
    rows = [
        Row("cells with the optimal action", agreeing, len(BOOK_STATES)),
        Row("the policy's value", values.value.mean, best.value.mean),
    ]
    return Demo(figure, rows, f"It took {found.episodes:,} episodes. {found.reasons[0]}")


def novice(seed: int, episodes: int = 100_000) -> Demo:
    noise = 0.4
    log = playout.record(GAME, "stick:20", epsilon=noise, episodes=episodes, seed=seed)
    plays = log.to_frame().drop("probability")
    learned = playout.learn(plays, seed=seed)

    def player(state: tuple[int, int, int]) -> list[float]:
        hit = 1 - noise / 2 if state[0] < 20 else noise / 2
        return [1 - hit, hit]

    before, after = exact_value(GAME, player), exact_value(GAME, learned)
    rows = [
        Row("the novice", playout.evaluate(plays).value.mean, before),
        Row("the policy learned from the log", learned.value.mean, after),
        Row("its gain", learned.gain.mean if learned.gain else None, after - before),
        Row("the best policy", None, exact_value(GAME)),
    ]
    figure = learned.plot("policy")
    values = f"Exact value {after:.3f}, against the novice's {before:.3f}"
    figure.suptitle(f"Learned from {episodes:,} hands of a novice\n{values}")
    return Demo(figure, rows, learned.reasons[0])
