"""States and actions in the forms that people write: both engines must play them alike."""

import collections
import copy
import runpy
import threading
from dataclasses import astuple, dataclass, field, replace
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium.spaces import MultiDiscrete
from gymnasium.utils.env_checker import check_env
from toys import z_bound

import playout
from playout import Simulator
from playout.core.errors import PlayoutWarning

ENGINES = ["compiled", "interpreted"]


class Weather(Enum):
    DRY = "dry"
    WET = "wet"

    @property
    def is_wet(self):
        return self is Weather.WET


class Work(Enum):
    REST = 0.5
    SOW = 2.0
    REAP = 1.0


class Move(IntEnum):
    LEFT = -1
    STAY = 0
    RIGHT = 1


@dataclass(frozen=True)
class Farm:
    height: int = 0
    weather: Weather = Weather.DRY
    TALLEST = 3

    def grown(self, by=1):
        return replace(self, height=min(self.height + by, self.TALLEST))


PRICES = {Weather.DRY: 3, Weather.WET: 1.5}


def farming(farm, work, rng):
    farm = replace(farm, weather=rng.choice(list(Weather)))
    if work is Work.REAP:
        return Farm(weather=farm.weather), farm.height**2 * PRICES[farm.weather], False
    if work in (Work.SOW,) and farm.weather.is_wet:
        farm = farm.grown(by=1)
    return farm, -0.1 * work.value, farm == Farm(9)


def farmer(farm):
    return Work.REAP if farm.height == Farm.TALLEST else Work.SOW


farm = Simulator(lambda rng: Farm(), farming, Work, horizon=30)


@dataclass
class Pump:
    wear: float = 0


@dataclass
class Plant:
    pumps: list
    tanks: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    cash: float = 0

    def __post_init__(self):
        self.cash += 1

    def run(self, rng):
        for pump in self.pumps:
            pump.wear += rng.random()


def running(plant, move, rng):
    """Edits show under every name, and not in copies."""
    first, before, shallow = plant.pumps[0], copy.deepcopy(plant), copy.copy(plant)
    plant.run(rng)
    plant.tanks[move] += move + 2
    if move == Move.RIGHT and first.wear > 12:  # No trial gets this far.
        plant.cash += 0.25
        plant.tanks = np.ones(2, dtype=int)
    reward = first.wear - before.pumps[0].wear + shallow.pumps[1].wear + plant.cash - shallow.cash
    return plant, reward + plant.tanks.sum() - before.tanks.sum(), False


plant = Simulator(lambda rng: Plant([Pump(), Pump()]), running, Move, horizon=40)

COSTS = {"hold": 0.5, "room": 9}


def deliver(state, amount):
    state["queue"].append(amount)
    state["van"] = state["queue"].pop(0)


def trading(state, action, rng):
    old, state = state, dict(state, store=min(state["store"] + state["van"], COSTS["room"]))
    deliver(state, action[0])
    sold = min(state["store"], rng.poisson(2.0), action[1])
    state.update(store=state["store"] - sold)
    reward = 2 * sold - COSTS["hold"] * old["store"] + old["queue"][1]
    return state, reward, False, {"sold": sold}


def trader(state):
    return (3 if state["store"] < 4 else 0), 4


shop = Simulator(
    lambda rng: {"store": 0, "van": 0, "queue": [0, 0]},
    trading,
    MultiDiscrete([4, 4], start=[0, 1]),
    legal=lambda state, action: action[0] + state["store"] <= 9,
    horizon=25,
)

FIRST = {"left": 0, "right": 2}


def spreading(state, action, rng):
    if rng.random() < 0.1:
        return FIRST, 0.0, False
    state = {**state, "left": (state["left"] + action) % 3} | {"right": rng.integers(3)}
    return state, sum(state.values()) + state["left" if action else "right"], False


class Pair(NamedTuple):
    low: int
    high: float

    def gap(self):
        return self.high - self.low


@dataclass(frozen=True)
class Seen:
    low: int
    high: float


def widening(pair, action, rng):
    return pair._replace(high=pair.high + rng.random() * action), pair.gap(), False


def shifting(line, action, rng):
    total = (np.array(line).astype(float) + np.full(3, 0.5, float)).max()
    return line[1:] + [action[0] + action[2] + rng.integers(2)], total, False  # noqa: RUF005


class Purse(NamedTuple):
    coins: int = 0
    rate: float = 0.5


@dataclass(slots=True)
class Base:
    steps: int = 0


@dataclass
class Walker(Base):
    place: float = 0.0
    pace: float = field(init=False)

    def __post_init__(self):
        self.pace = self.place / 2


def walking(walker, move, rng):
    return Walker(walker.steps + int(move), walker.place + 0.5 * move), walker.pace, False


def overlapping(state, action, rng):
    row, grid, line = np.arange(4.0) + action, np.arange(4.0).reshape(2, 2), [1, 2, 3]
    row[1:] += row[:-1]
    grid += grid.T
    grid -= grid[0]
    line[::-1] = line
    return state, row[3] + 10 * grid[1, 0] + 100 * line[2], False


def tallying(counts, action, rng):
    counts["b" if action else "a"] += 1
    total = counts.get("a", 0) + counts.get("c", 7) + sum(counts.values())
    for key, count in counts.items():
        counts["b"] += key == "a"
        total += count
    return counts, total, False


def coin(seen, rng):
    return rng.integers(2)


def pacing(walker, rng):
    return rng.integers(-1, 2) if walker.place < 1 else -1


def pumping(plant, rng):
    return Move(int(plant.tanks[0] + rng.integers(3)) % 3 - 1)


# With `rng`, a policy acts at every step. Each one is a loop to compile, so most take all actions.
CASES = {
    "a default": (
        Simulator(lambda rng: Purse(), lambda p, a, rng: (Purse(a), p.rate, False), 2, horizon=3),
        coin,
    ),
    "inherited slots, and an IntEnum's value": (
        Simulator(lambda rng: Walker(), walking, Move, horizon=9),
        pacing,
    ),
    "overlaps": (Simulator(lambda rng: 0, overlapping, 2, horizon=2), coin),
    "a dict that is edited as it is gone through": (
        Simulator(lambda rng: {"a": 0, "b": 0}, tallying, 2, horizon=9),
        coin,
    ),
    "a frozen dataclass": (farm, lambda farm, rng: farmer(farm), "random"),
    "edited dataclasses": (plant, pumping),
    "an edited dict": (shop, lambda state, rng: trader(state), "random"),
    "new dicts": (
        Simulator(lambda rng: FIRST, spreading, 2, horizon=20),
        lambda state, rng: state["left"] % 2 or rng.integers(2),
    ),
    "a named tuple": (
        Simulator(
            lambda rng: Pair(0, 1), widening, 2, observe=lambda p: Seen(p.low, p.high), horizon=9
        ),
        lambda seen, rng: sum(astuple(seen)) < 4 * rng.random(),
    ),
    "a list, and actions too many to list": (
        Simulator(lambda rng: [0, 0, 0], shifting, MultiDiscrete([50, 50, 50]), horizon=9),
        lambda line, rng: [line[0] % 50, 1, 7],
        "random",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_both_engines_play_the_same_episodes(name):
    """Warnings are errors here, so the policies are compiled too."""
    simulator, *policies = CASES[name]
    verb, given = (playout.compare, policies) if policies[1:] else (playout.evaluate, policies[0])
    fast, slow = (
        verb(simulator, given, episodes=60, seed=2, engine=engine, workers=1) for engine in ENGINES
    )
    assert (fast.engine, fast.metrics.keys()) == ("compiled", slow.metrics.keys())
    means = [[one.mean for one in found.values or [found.value]] for found in (fast, slow)]
    assert means[0] == pytest.approx(means[1], rel=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_results_take_and_give_the_users_forms(engine, tmp_path):
    found = playout.learn(farm, engine=engine, episodes=500, score_episodes=200, seed=0, workers=1)
    ripe, bare = Farm(3, Weather.WET), Farm(0, Weather.DRY)
    assert found.states.to_frame().columns[:2] == ["height", "weather"]
    assert found.states[ripe].mean > found.states[bare].mean
    assert found.action_values[ripe, Work.REAP] == found.action_values[(3, 1), 2]
    found.save(tmp_path / "plan")
    found.policy.export(tmp_path / "plan.py")
    exported = runpy.run_path(str(tmp_path / "plan.py"))["policy"]
    for policy in (found.policy, playout.load(tmp_path / "plan").policy, exported):
        assert (policy(ripe), policy(bare)) == (Work.REAP, Work.SOW)
    task = {"episodes": 200, "seed": 1, "engine": engine, "workers": 1}
    again = playout.evaluate(farm, tmp_path / "plan", **task).value
    assert abs(again.mean - found.value.mean) < z_bound(2) * (again.stderr + found.value.stderr)


@pytest.mark.parametrize("method", ["auto", "search"])
def test_a_dicts_keys_keep_their_first_order(method, tmp_path):
    def step(state, action, rng):
        reward = 1.0 * (action[0] == state["zone"]) + (action[1] == state["age"] // 2)
        return {"age": rng.integers(4), "zone": rng.integers(2)}, reward, False

    game = Simulator(
        lambda rng: {"zone": 1, "age": 0}, step, MultiDiscrete([2, 2]), (2, 4), horizon=5
    )
    found = playout.learn(
        game, method, episodes=20_000, score_episodes=200, seed=0, engine="compiled"
    )
    assert (found.value.mean, found.policy.state_space.columns) == (10, ("zone", "age"))
    found.policy.export(tmp_path / "plan.py")
    for policy in (found.policy, runpy.run_path(str(tmp_path / "plan.py"))["policy"]):
        assert policy({"age": 3, "zone": 0}).tolist() == [0, 1]
    played = playout.evaluate(game, found.policy, episodes=50, engine="interpreted", workers=1)
    assert played.value.mean == 10


def test_a_clock_a_batch_and_a_log_keep_the_forms():
    task = {"episodes": 50, "seed": 0, "workers": 1}
    plain = playout.evaluate(farm, farmer, **task).value.mean
    assert (
        playout.evaluate(farm, lambda seen: farmer(seen[0]), clock=True, **task).value.mean == plain
    )
    together = playout.batched(lambda farms: np.where(farms.height == 3, Work.REAP, Work.SOW))
    assert playout.evaluate(farm, together, **task).value.mean == plain
    log = playout.record(shop, trader, **task)
    assert log.state_space.columns == ("store", "van", "queue_0", "queue_1")


@pytest.mark.parametrize("simulator", [farm, shop])
def test_they_convert_to_gymnasium_environments(simulator):
    check_env(simulator.to_env(), skip_render_check=True)


class Deck:
    def __init__(self, rng):
        self.rng, self.cards = rng, collections.deque(range(4))
        self.top = self.piles = [self.cards]


def dealing(deck, action, rng):
    """The two draws are from one stream, and `top` and `piles` are one list."""
    deck.top[0].rotate(1)
    is_repeat = deck.rng.random() == rng.random()
    return deck, deck.piles[0][0] * action - 100 * is_repeat, False


def test_any_state_that_can_be_copied_runs_as_plain_python():
    game = Simulator(Deck, dealing, 2, horizon=4)
    with pytest.warns(PlayoutWarning, match="it holds a Deck"):
        assert playout.evaluate(game, lambda deck: len(deck.cards) // 4, episodes=9).value.mean == 6
    with pytest.raises(playout.InputError, match="observe="):
        playout.learn(game)
    seen = replace(game, observe=lambda deck: deck.cards[0])
    found = playout.learn(seen, episodes=300, score_episodes=20, engine="interpreted", workers=1)
    assert found.value.mean == 6
    with pytest.raises(playout.InputError, match="cannot be copied"):
        playout.evaluate(replace(game, start=lambda rng: threading.Lock()), "random")


def growing(line, action, rng):
    return [*line, 1], len(line), False


def sharing(state, action, rng):
    state["mine"][0] += 1
    return state, state["yours"][0], False


@pytest.mark.parametrize(
    ("start", "step", "why"),
    [
        (lambda rng: [1], growing, "length"),
        (lambda rng: dict.fromkeys(["mine", "yours"], [0]), sharing, "two places"),  # noqa: RUF024
    ],
)
def test_what_cannot_be_flattened_keeps_its_meaning(start, step, why):
    with pytest.warns(PlayoutWarning, match=why):
        found = playout.evaluate(Simulator(start, step, 1, horizon=3), "random", episodes=2)
    assert found.value.mean == 6


@dataclass
class Capped:
    level: int = 0

    def __setattr__(self, name, value):
        object.__setattr__(self, name, min(value, 70))


def filling(tank, action, rng):
    tank.level += 1
    return tank, tank.level, False


def joining(state, action, rng):
    state["time"] += 1
    if state["time"] == 70:
        state["yours"] = state["mine"]
    state["mine"][0] += 1
    return state, state["yours"][0], False


def popping(time, action, rng):
    return time + 1, {9, 2, 16 + time}.pop() * (time == 70), False


def lengthening(line, action, rng):
    line[0] += 1
    return [*line, 0] if line[0] == 70 else line, len(line), False


@pytest.mark.parametrize(
    ("start", "step"),
    [
        (lambda rng: Capped(), filling),
        (lambda rng: {"time": 0, "mine": [0], "yours": [0]}, joining),
        (lambda rng: 0, popping),
        (lambda rng: [0], lengthening),
    ],
)
def test_what_no_trial_meets_keeps_its_meaning(start, step):
    state, total = start(None), 0
    for _ in range(75):
        state, reward, _ = step(state, 0, None)
        total += reward
    with pytest.warns(PlayoutWarning, match="plain Python"):
        found = playout.evaluate(Simulator(start, step, 1, horizon=75), "random", episodes=2)
    assert found.value.mean == total


@pytest.mark.parametrize("engine", ENGINES)
def test_a_number_is_an_int_enums_value(engine):
    game = Simulator(lambda rng: 0.5, lambda x, move, rng: (x, move.value, True), Move)
    together = playout.batched(lambda xs: np.where(xs > 0, Move.RIGHT, Move.LEFT))
    policies = [together, "always:1", lambda x: 1, "always:right"]
    found = playout.compare(game, policies, episodes=9, engine=engine, workers=1)
    assert [value.mean for value in found.values] == [1, 1, 1, 1]


SKIES = """
from enum import Enum
import playout

Sky = Enum("Sky", "{}")

def step(sky, action, rng):
    return sky, float(action == (sky is Sky.SUN)), True

def rule(sky):
    return int(sky is Sky.SUN)

game = playout.Simulator(lambda rng: rng.choice(list(Sky)), step, 2)
"""


def test_a_policy_has_the_simulators_own_enum(tmp_path, no_drawings):
    (path := tmp_path / "skies.py").write_text(SKIES.format("SUN RAIN"))
    (tmp_path / "rules.py").write_text("from skies import Sky\nrule = lambda sky: sky is Sky.SUN")
    task = {"episodes": 200, "seed": 0, "workers": 1}
    for file in (path, tmp_path / "rules.py"):
        assert playout.evaluate(f"{path}:game", f"{file}:rule", **task).value.mean == 1
    with pytest.raises(playout.InputError, match="their own Sky"):
        playout.evaluate(f"{path}:game", runpy.run_path(str(path))["rule"], **task)
    with pytest.raises(playout.InputError, match="no member"):
        playout.evaluate(f"{path}:game", "random", start=-1, **task)
    playout.learn(f"{path}:game", score_episodes=20, **task).save(tmp_path / "plan")
    path.write_text(SKIES.format("RAIN SUN"))
    with pytest.raises(playout.InputError, match="order SUN, RAIN"):
        playout.evaluate(f"{path}:game", tmp_path / "plan", **task)
