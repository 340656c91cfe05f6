"""Blackjack: prediction, control, and learning from someone else's play."""

from matplotlib.patches import Patch

import playout
from playout.demos.outcome import Demo, Row
from playout.show import blackjack
from playout.show.pictures.blackjack import draw_chart, draw_surface
from playout.show.pictures.style import ORANGE, SKY, key_below, new_figure

GAME = "Blackjack-v1"
BOOK_STATES = [
    (total, dealer, ace) for total in range(12, 22) for dealer in range(1, 11) for ace in (0, 1)
]


def blackjack_values(seed: int, sizes: tuple[int, int] = (10_000, 500_000)) -> Demo:
    exact = playout.solve(GAME, "stick:20")
    figure, rows = new_figure("Figure 5.1: the values of sticking on 20 or 21", 8.4, 9.6), []
    for column, episodes in enumerate(sizes):
        found = playout.evaluate(GAME, "stick:20", episodes=episodes, seed=seed)
        for row, grid in enumerate(blackjack.value_grids(found.states)):
            titled = grid._replace(title=f"{grid.title}, {episodes:,} episodes")
            draw_surface(figure, (2, 2, 1 + 2 * row + column), titled, (-1, 1))
        errors = [
            (found.states[state].mean or 0) - (exact.states[state].mean or 0)
            for state in BOOK_STATES
            if state in found.states
        ]
        rows.append(Row(f"value, {episodes:,} episodes", found.value.mean, exact.value.mean))
        typical = (sum(error**2 for error in errors) / len(errors)) ** 0.5
        rows.append(Row("  a state's root mean squared error", typical, 0))
    return Demo(
        figure,
        rows,
        "Hands with a usable ace are rare, so their surface is the last to smooth out.",
    )


def blackjack_control(seed: int) -> Demo:
    found, best = playout.learn(GAME, seed=seed), playout.solve(GAME)
    # Exploring starts reach every state, but the policy's own episodes may not.
    values = playout.evaluate(GAME, found, episodes="10M", seed=seed)
    figure = new_figure("Figure 5.2: the policy that was learned, and its values", 8.4, 9.2)
    charts = zip(
        blackjack.hit_grids(found.policy), blackjack.unsettled_grids(found.policy), strict=True
    )
    for row, (chart, grid) in enumerate(
        zip(charts, blackjack.value_grids(values.states), strict=True)
    ):
        books = [part._replace(totals=range(12, 22), cells=part.cells[-10:]) for part in chart]
        draw_chart(figure.add_subplot(2, 2, 1 + 2 * row), *books)
        draw_surface(figure, (2, 2, 2 + 2 * row), grid, (-1, 1))
    key_below(figure, [Patch(color=ORANGE, label="H  hit"), Patch(color=SKY, label="S  stick")])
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
        hit = noise / 2 + (1 - noise) * (state[0] < 20)
        return [1 - hit, hit]

    before, after = (playout.solve(GAME, policy).value.mean or 0 for policy in (player, learned))
    rows = [
        Row("the novice", playout.evaluate(plays).value.mean, before),
        Row("the policy learned from the log", learned.value.mean, after),
        Row("its gain", learned.gain.mean if learned.gain else None, after - before),
        Row("the best policy", None, playout.solve(GAME).value.mean),
    ]
    figure = learned.plot("policy")
    title = (
        f"Learned from {episodes:,} hands of a novice\nExact value {after:.3f}, against the "
        f"novice's {before:.3f}"
    )
    figure.suptitle(title)
    return Demo(figure, rows, learned.reasons[0])
