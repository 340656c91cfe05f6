"""Real Stable-Baselines3 models. Run these with `python3 bootstrap.py networks`."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from local_cluster import local_cluster
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.envs import (
    InvalidActionEnvDiscrete,
    InvalidActionEnvMultiBinary,
    InvalidActionEnvMultiDiscrete,
)
from sklearn.linear_model import LogisticRegression
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

import playout
from playout.results.formats import to_files
from playout.run import processes
from playout.run.checkpoint import Checkpointer

MODELS = {
    "PPO": lambda: PPO("MlpPolicy", "Pendulum-v1", seed=0),
    "SAC": lambda: SAC("MlpPolicy", "Pendulum-v1", seed=0),
    "DQN": lambda: DQN("MlpPolicy", "CartPole-v1", seed=0),
    "discrete states": lambda: PPO("MlpPolicy", "FrozenLake-v1", seed=0),
    "recurrent": lambda: RecurrentPPO("MlpLstmPolicy", "CartPole-v1", seed=0),
}


def task_of(model):
    return model.get_env().envs[0].spec.id


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_each_action_is_what_the_model_does_in_that_episode_alone(make):
    model = make()
    log = playout.record(task_of(model), model, episodes=70, horizon=25, seed=0, workers=1)
    for episode in list(log)[::7]:
        state = None
        for step, (seen, taken) in enumerate(zip(episode.states, episode.actions, strict=True)):
            action, state = model.predict(np.array(seen), state, np.array([step == 0]), True)
            assert action.item() == pytest.approx(taken, abs=1e-5)


def test_a_maskable_model_is_given_the_masks():
    model = MaskablePPO("MlpPolicy", gym.make("Taxi-v4"), seed=0)
    log = playout.record("Taxi-v4", model, action_mask=True, episodes=70, horizon=10, seed=0)
    assert log.episodes.rewards.min() == -1


def test_a_seed_fixes_what_pytorch_draws_and_leaves_it_as_it_was():
    model, threads = MODELS["PPO"](), torch.get_num_threads()
    sampling = playout.batched(lambda observations: model.predict(observations)[0])
    task = {"episodes": 64, "horizon": 10, "seed": 0, "workers": 1}
    first = playout.evaluate("Pendulum-v1", sampling, **task)
    torch.manual_seed(1)
    state = torch.get_rng_state()
    assert playout.evaluate("Pendulum-v1", sampling, **task).value == first.value
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(("name", "engine"), [("SAC", "compiled"), ("recurrent", "gymnasium")])
def test_workers_and_a_cluster_give_the_same_bytes(name, engine, monkeypatch):
    model, ready, sent = MODELS[name]().learn(1), processes.ProcessPool.ready, []

    def waiting(workers):
        sent.append(workers._warming[0].exception())
        return ready(workers)

    monkeypatch.setattr(processes.ProcessPool, "wanted", lambda *_: True)
    monkeypatch.setattr(processes.ProcessPool, "ready", waiting)

    def run(**where):
        task = {"engine": engine, "episodes": 600, "horizon": 20, "seed": 0}
        return to_files(playout.evaluate(task_of(model), model, **task, **where))

    alone = run(workers=1)
    assert run(workers=2) == alone
    assert sent
    with local_cluster() as (address, _):
        assert run(cluster=address) == alone


class Killed(BaseException):
    pass


@pytest.mark.parametrize("in_a_file", [True, False])
def test_resuming_gives_the_same_bytes_and_notices_new_weights(in_a_file, tmp_path, monkeypatch):
    saved = tmp_path / "ppo.zip"
    (tmp_path / "agents.py").write_text(
        f"from stable_baselines3 import PPO\nppo = PPO.load({str(saved)!r})"
    )

    def run(seed, **more):
        PPO("MlpPolicy", "Pendulum-v1", seed=seed).save(saved)
        policy = f"{tmp_path}/agents.py:ppo" if in_a_file else PPO.load(saved)
        task = {"episodes": 300, "horizon": 20, "seed": 0, "workers": 1}
        return to_files(playout.evaluate("Pendulum-v1", policy, **task, **more))

    def dying(checkpointer):
        end_chunk(checkpointer)
        checkpointer._write()
        raise Killed

    end_chunk, folder = Checkpointer.end_chunk, tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "end_chunk", dying)
        with pytest.raises(Killed):
            run(0, out=folder)
    with pytest.raises(playout.InputError, match="weights has changed"):
        run(1, out=folder, resume=True)
    assert run(0, out=folder, resume=True) == run(0)


SHORT = {"episodes": 8, "horizon": 30, "seed": 0, "workers": 1}


def acts_as(predict, source, policy, **keywords):
    """Say whether each recorded action is what `predict` gives for the recorded observation."""
    return all(
        np.allclose(predict(np.array(episode.states)).ravel(), episode.actions, atol=1e-5)
        for episode in playout.record(source, policy, **SHORT, **keywords)
    )


def normalised(algorithm, task="Pendulum-v1", **keywords):
    venv = VecNormalize(make_vec_env(task, 2, seed=0))
    return algorithm("MlpPolicy", venv, seed=0, **keywords).learn(120), venv


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, (model, venv) = tmp_path_factory.mktemp("saved"), normalised(PPO, n_steps=64)
    model.save(folder / "model.zip")
    venv.save(folder / "vecnormalize.pkl")
    return model, venv, folder


def test_statistics_are_applied_once_wherever_they_come_from(trained):
    model, venv, folder = trained
    both = f"{folder}/model.zip+{folder}/vecnormalize.pkl"

    def predict(seen):
        return model.predict(seen, deterministic=True)[0]

    assert not acts_as(predict, "Pendulum-v1", model)
    for policy in (model, both):
        assert acts_as(lambda seen: predict(venv.normalize_obs(seen)), "Pendulum-v1", policy)
    for policy in (model, both, folder / "model.zip"):
        assert acts_as(predict, venv, policy)
    with pytest.raises(playout.InputError, match="other statistics"):
        playout.evaluate(VecNormalize(make_vec_env("Pendulum-v1")), model)


def test_a_vecnormalize_source_gives_true_rewards_and_learns_nothing(trained):
    model, venv, _ = trained
    before = pickle.dumps((venv.obs_rms, venv.ret_rms, venv.training, venv.norm_reward))
    found = playout.evaluate(venv, model, episodes=40, seed=0)
    plain = playout.evaluate("Pendulum-v1", model, episodes=500, seed=0, workers=1)
    assert abs(found.value.mean - plain.value.mean) < 4 * found.value.stderr
    assert (found.horizon, found.truncated) == (200, 40)
    assert pickle.dumps((venv.obs_rms, venv.ret_rms, venv.training, venv.norm_reward)) == before


def test_a_model_without_its_statistics_is_refused_and_none_are_sought(trained, monkeypatch):
    _, _, folder = trained
    monkeypatch.setattr(VecNormalize, "__setstate__", lambda *_: pytest.fail("It was unpickled."))
    off_policy, _ = normalised(SAC)
    off_policy.save(folder / "sac.zip")
    for policy in (folder / "model.zip", PPO.load(folder / "model.zip"), folder / "sac.zip"):
        with pytest.raises(playout.InputError, match=r"model.zip\+vecnormalize.pkl"):
            playout.evaluate("Pendulum-v1", policy)


@pytest.mark.parametrize(
    ("algorithm", "task", "keywords"),
    [
        (PPO, "Pendulum-v1", {"use_sde": True, "n_steps": 64}),
        (A2C, "CartPole-v1", {"policy_kwargs": {"net_arch": [8]}}),
        (TRPO, "CartPole-v1", {"n_steps": 128}),
        (DQN, "CartPole-v1", {}),
        (QRDQN, "CartPole-v1", {}),
        (SAC, "Pendulum-v1", {"use_sde": True}),
        (TD3, "Pendulum-v1", {}),
        (TQC, "Pendulum-v1", {}),
        (CrossQ, "Pendulum-v1", {}),
        (ARS, "Pendulum-v1", {"n_delta": 2}),
    ],
)
def test_a_saved_model_acts_as_the_live_one(algorithm, task, keywords, tmp_path):
    model = algorithm("MlpPolicy", task, seed=0, **keywords).learn(105)
    model.save(tmp_path / "model.zip")
    state = torch.get_rng_state()
    assert acts_as(lambda x: model.predict(x, deterministic=True)[0], task, tmp_path / "model.zip")
    assert torch.equal(torch.get_rng_state(), state)


def test_files_that_are_no_model_or_no_statistics(trained, tmp_path):
    (tmp_path / "table.zip").write_text("state,action")
    (tmp_path / "list.pkl").write_bytes(pickle.dumps([1]))
    model = trained[2] / "model.zip"
    for policy, message in {
        f"{tmp_path}/table.zip": "not a saved Stable-Baselines3 model",
        f"{model}+{tmp_path}/missing.pkl": "There is no file",
        f"{model}+{tmp_path}/list.pkl": "holds no VecNormalize",
        f"{model}+{tmp_path}/table.zip": "failed with",
    }.items():
        with pytest.raises(playout.InputError, match=message):
            playout.evaluate("Pendulum-v1", policy)


@pytest.mark.parametrize(
    "make",
    [
        lambda: InvalidActionEnvDiscrete(5, 10, 4),
        lambda: InvalidActionEnvMultiDiscrete([3, 4], 10, 5),
        lambda: InvalidActionEnvMultiBinary(3, 10, 3),
    ],
)
def test_a_maskable_model_finds_its_masks(make, tmp_path):
    """These tasks leave only the action that pays."""
    model = MaskablePPO("MlpPolicy", make(), seed=0)
    model.save(tmp_path / "masked.zip")
    for source, policy in ((make, model), (make_vec_env(make, 3), tmp_path / "masked.zip")):
        assert playout.evaluate(source, policy, **SHORT).value.mean == 10


def test_a_maskable_model_needs_masks():
    with pytest.raises(playout.InputError, match="ActionMasker"):
        playout.evaluate("FrozenLake-v1", MaskablePPO("MlpPolicy", gym.make("FrozenLake-v1")))


def test_stacked_frames_in_processes():
    def make():
        return VecFrameStack(make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv), 2)

    lean = playout.batched(lambda seen: (seen[:, -2] > 0).astype(int))
    found = playout.evaluate(make, lean, episodes=60, seed=0).value
    single = playout.evaluate("CartPole-v1", lambda seen: int(seen[2] > 0), seed=0).value
    assert abs(found.mean - single.mean) < 4 * found.stderr


def test_policies_that_hold_other_libraries_objects(trained, tmp_path):
    model, _, folder = trained
    statistics = pickle.loads((folder / "vecnormalize.pkl").read_bytes())
    fitted = LogisticRegression().fit([[-1.0], [1.0]], [0, 1])
    torques = pd.DataFrame({"torque": [1.0, -1.0]})
    policies = [
        model,
        lambda seen: model.predict(statistics.normalize_obs(seen), deterministic=True)[0],
        lambda seen: pd.Series(torques["torque"]).iloc[fitted.predict([seen[2:]])].to_numpy(),
    ]
    found = playout.compare("Pendulum-v1", policies, out=tmp_path, **SHORT)
    assert found.values[0].mean == pytest.approx(found.values[1].mean)
    assert found.values[2].mean < 0


def test_box2d_whose_types_have_no_module():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        model = PPO("MlpPolicy", "LunarLander-v3", seed=0)
    assert playout.evaluate("LunarLander-v3", model, **SHORT).value.mean is not None
