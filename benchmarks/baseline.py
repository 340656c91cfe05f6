"""First-visit Monte Carlo prediction as tutorials write it. As a script: Blackjack, stick on 19."""

import sys
from collections import defaultdict

import gymnasium as gym


def stick_on_19(state):
    return int(state[0] < 19)


def predict(name, policy, episodes):
    """Give each state's value, and the number of steps played."""
    env = gym.make(name)
    totals, counts, steps = defaultdict(float), defaultdict(int), 0
    for _ in range(episodes):
        state, _ = env.reset()
        episode, done = [], False
        while not done:
            following, reward, terminated, truncated, _ = env.step(policy(state))
            episode.append((state, reward))
            state, done = following, terminated or truncated
        total, first_returns = 0.0, {}
        for state, reward in reversed(episode):
            total += reward
            first_returns[state] = total
        for state, total in first_returns.items():
            totals[state] += total
            counts[state] += 1
        steps += len(episode)
    return {state: totals[state] / counts[state] for state in totals}, steps


if __name__ == "__main__":
    values, _ = predict("Blackjack-v1", stick_on_19, int(sys.argv[1]))
    for state in sorted(values):
        print(state, round(values[state], 2))
