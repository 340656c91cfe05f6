import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs import classic_control
from toys import z_bound

import playout
from playout import InputError
from playout.envs.alterations import difference
from playout.envs.known import SIMULATORS, options_of, simulator_of

CASES = [
    ("CartPole-v1", {}),
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("MountainCar-v0", {}),
    ("MountainCar-v0", {"goal_velocity": 0.03}),
    ("MountainCarContinuous-v0", {}),
    ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
    ("Pendulum-v1", {}),
    ("Pendulum-v1", {"g": 3}),
    ("Acrobot-v1", {}),
]
IDS = list(dict(CASES))


def pumping(env, observation, rng):
    """Mostly push along the motion, which reaches the walls, the speed limits and the goal."""
    push = np.sign(observation[-1]) if rng.random() < 0.8 else rng.choice([-1, 0, 1])
    if isinstance(env.action_space, gym.spaces.Box):
        return np.float32([push * rng.uniform(0.5, 1.5)]) * env.action_space.high
    return int(push > 0) if env.action_space.n == 2 else int(push) + 1


def assert_same_step(simulator, env, action):
    state, reward, done = simulator.step(tuple(map(float, env.state)), action, None)
    observation, real_reward, terminated, _, _ = env.step(action)
    # This is far below single precision, so a rounding in the wrong place would show.
    assert state == pytest.approx(tuple(map(float, env.state)), rel=1e-10, abs=1e-11)
    assert reward == pytest.approx(real_reward, abs=1e-9)
    assert done == terminated
    shown = simulator.observe(tuple(map(float, env.state)))
    assert (shown.dtype, shown.tolist()) == (observation.dtype, observation.tolist())
    return observation, done


@pytest.mark.parametrize(("name", "options"), CASES)
def test_episodes_are_gymnasiums_step_for_step(name, options):
    env, rng = gym.make(name, **options).unwrapped, np.random.default_rng(0)
    simulator, endings = simulator_of(env), 0
    for seed in range(4):
        observation, _ = env.reset(seed=seed)
        state = simulator.start(np.random.default_rng(seed))
        assert simulator.observe(state) == pytest.approx(observation, abs=2e-7)
        if name == "MountainCarContinuous-v0":  # From its first step on, it is in this precision.
            env.state = observation
        assert list(state) == list(env.state)
        for _ in range(250):
            observation, done = assert_same_step(simulator, env, pumping(env, observation, rng))
            if done:
                endings += 1
                break
    assert endings or name == "Pendulum-v1"


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("CartPole-v1", [-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
        ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
        ("MountainCarContinuous-v0", [-1.2, -0.07], [0.6, 0.07]),
        ("Pendulum-v1", [-50, -8], [50, 8]),
        ("Acrobot-v1", [-3.14, -3.14, -12.5, -28], [3.14, 3.14, 12.5, 28]),
    ],
)
def test_a_step_from_anywhere_is_gymnasiums(name, low, high):
    env, rng = gym.make(name).unwrapped, np.random.default_rng(0)
    simulator = simulator_of(env)
    for _ in range(500):
        env.reset()
        env.state = rng.uniform(low, high).astype("f4" if "Continuous" in name else "f8")
        assert_same_step(simulator, env, pumping(env, rng.normal(size=1), rng))


@pytest.mark.parametrize("kind", SIMULATORS)
def test_a_change_to_any_number_that_a_step_reads_is_noticed(kind, monkeypatch):
    read = set()

    class Watched(kind):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    env = Watched()
    read.clear()
    env.reset()
    env.step(env.action_space.sample())
    plain = kind()
    numbers = [name for name in read if type(getattr(plain, name, None)) in (int, float)]
    assert numbers
    assert difference(plain) is None
    for name in set(numbers) - set(options_of(plain)):
        changed = getattr(plain, name) * 1.001 + 0.001
        setattr(env := kind(), name, changed)
        assert name in difference(env)
        if hasattr(kind, name):
            with monkeypatch.context() as patch:
                patch.setattr(kind, name, changed)
                assert difference(kind())


def engine_of(source, policy="random", **options):
    return playout.evaluate(source, policy, episodes=2, horizon=3, **options).engine


def along_the_motion(observation):
    return 2 if observation[-1] > 0 else 0


def leaning(observation):
    return 1 if observation[2] > 0 else 0


def throttle(observation):
    return np.array([1.0 if observation[-1] > 0 else -0.7])


@pytest.mark.parametrize(
    ("name", "options", "policy"),
    [
        ("CartPole-v1", {}, leaning),
        ("MountainCar-v0", {"max_episode_steps": 118}, along_the_motion),
        ("MountainCarContinuous-v0", {}, throttle),
        ("Pendulum-v1", {"g": 3.0}, playout.batched(lambda seen: -3 * seen[:, 1:2] - seen[:, 2:])),
        ("Acrobot-v1", {}, playout.batched(lambda seen: 2 * (seen[:, -1] > 0))),
    ],
)
def test_the_compiled_task_is_used_unasked_and_has_the_real_value(name, options, policy):
    task = {"source": name, "policy": policy, "set": options, "seed": 0, "workers": 1}
    fast = playout.evaluate(**task, episodes=400)
    real = playout.evaluate(**task, episodes=32, engine="gymnasium")
    assert (fast.engine, real.engine, fast.verdict) == ("compiled", "gymnasium", "ok")
    assert (fast.source, fast.horizon) == (real.source, real.horizon)
    spread = fast.value.stderr * np.sqrt(1 + 400 / 32)
    assert abs(fast.value.mean - real.value.mean) < z_bound(5) * spread


def test_policies_are_compared_on_the_same_starts():
    policies = [leaning, playout.batched(lambda seen: 1 * (seen[:, 2] > 0))]
    found = playout.compare(gym.make("CartPole-v1"), policies, episodes=200, seed=0)
    assert (found.engine, found.differences[0].mean) == ("compiled", 0)
    assert found.value.stderr > 0


def patched(name, attribute, value):
    env = gym.make(name)
    setattr(env.unwrapped, attribute, value)
    return env


class Subclass(classic_control.CartPoleEnv):
    pass


@pytest.mark.parametrize(
    ("make", "objection"),
    [
        (lambda: gym.wrappers.ClipReward(gym.make("Pendulum-v1"), -1, 0), "wrapped in ClipReward"),
        (Subclass, "classic control"),
        (lambda: patched("CartPole-v1", "length", 0.6), "length has been changed"),
        (lambda: patched("CartPole-v1", "kinematics_integrator", "semi"), "integrator"),
        (lambda: patched("MountainCar-v0", "force", 0.002), "force has been changed"),
        (lambda: patched("Acrobot-v1", "AVAIL_TORQUE", [-2, 0, 2]), "AVAIL_TORQUE"),
        (lambda: patched("Acrobot-v1", "_terminal", lambda: True), "method _terminal"),
        (lambda: patched("Pendulum-v1", "g", np.float32(9.8)), "option g"),
        (lambda: patched("Pendulum-v1", "action_space", gym.spaces.Box(0, 1)), "spaces"),
    ],
)
def test_a_changed_environment_is_stepped(make, objection):
    assert engine_of(make()) == "gymnasium"
    with pytest.raises(InputError, match=objection):
        engine_of(make(), engine="compiled")


def rewrapped(function):
    return functools.wraps(function)(lambda *given, **named: function(*given, **named))


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "change"),
    [
        ("Pendulum-v1", classic_control.pendulum, "DEFAULT_X", lambda _: 0.1),
        ("Pendulum-v1", classic_control.pendulum, "angle_normalize", lambda _: abs),
        ("Acrobot-v1", classic_control.AcrobotEnv, "LINK_MASS_2", lambda _: 2.0),
        ("Acrobot-v1", classic_control.acrobot, "rk4", rewrapped),
        ("CartPole-v1", classic_control.CartPoleEnv, "step", rewrapped),
        ("CartPole-v1", classic_control.CartPoleEnv, "__init__", rewrapped),
        ("CartPole-v1", classic_control.utils, "maybe_parse_reset_bounds", rewrapped),
    ],
)
def test_a_changed_class_or_module_is_stepped(name, owner, attribute, change, monkeypatch):
    monkeypatch.setattr(owner, attribute, change(getattr(owner, attribute)))
    assert engine_of(name) == "gymnasium"


def test_an_option_that_is_not_known_means_stepping(monkeypatch):
    original = classic_control.PendulumEnv.__init__
    monkeypatch.setattr(classic_control.PendulumEnv, "__init__", lambda env, wind=0: original(env))
    assert engine_of(classic_control.PendulumEnv()) == "gymnasium"


def test_what_needs_the_real_environment_gets_it():
    env = gym.make("CartPole-v1")
    assert engine_of(env, bins=2) == engine_of(env, reset={"low": 0}) == "gymnasium"
    assert engine_of(env, lambda _: int(env.unwrapped.state[2] > 0)) == "gymnasium"
    with pytest.raises(InputError, match="`record` needs the real"):
        playout.record(env, "random", episodes=1, engine="compiled")
