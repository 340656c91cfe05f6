"""Slow, obvious versions of the algorithms. An episode is a list of (state, action, reward)."""

from collections import defaultdict

import numpy as np

from playout.core.episodes import Episodes


def batch_of(episodes, window=10**6):
    states, actions, rewards = zip(*(step for episode in episodes for step in episode), strict=True)
    lengths = np.array([len(episode) for episode in episodes])
    return Episodes(
        np.array(states, np.int32),
        np.array(actions, np.int32),
        np.array(rewards, float),
        np.append(0, lengths.cumsum()),
        (lengths > window).astype(np.int8),
        window,
    )


def episodes_of(batches):
    return [
        [
            (int(batch.states[row]), int(batch.actions[row]), float(batch.rewards[row]))
            for row in range(first, end)
        ]
        for batch in batches
        for first, end in zip(batch.bounds, batch.bounds[1:], strict=False)
    ]


def return_from(episode, step, discount, window):
    return sum(discount**k * reward for k, (_, _, reward) in enumerate(episode[step:][:window]))


def returns_by_key(episodes, key, discount=1.0, every_visit=False, window=10**6):
    """Give, for each key, a list of returns for each episode that visited it."""
    found = defaultdict(list)
    for episode in episodes:
        mine = defaultdict(list)
        for step, (state, action, _) in enumerate(episode[:window]):
            if every_visit or key(state, action) not in mine:
                mine[key(state, action)].append(return_from(episode, step, discount, window))
        for name, returns in mine.items():
            found[name].append(returns)
    return found


class OnPolicyBook:
    """The boxes of Sutton and Barto's sections 5.3 and 5.4, which update in the same way."""

    def __init__(self, actions, discount):
        self.discount = discount
        self.Q = defaultdict(lambda: np.zeros(actions))
        self.returns = defaultdict(list)

    def learn(self, episode):
        G = 0.0
        for t in reversed(range(len(episode))):
            state, action, reward = episode[t]
            G = self.discount * G + reward
            if (state, action) not in [step[:2] for step in episode[:t]]:
                self.returns[state, action].append(G)
                self.Q[state][action] = np.mean(self.returns[state, action])


class OffPolicyBook:
    """The box of section 5.7. `behavior(state)` gives the probabilities that were played by."""

    def __init__(self, actions, discount):
        self.discount, self.used = discount, 0
        self.Q = defaultdict(lambda: np.zeros(actions))
        self.C = defaultdict(float)

    def learn(self, episode, behavior):
        chances = [behavior(state)[action] for state, action, _ in episode]
        G, W = 0.0, 1.0
        for t in reversed(range(len(episode))):
            state, action, reward = episode[t]
            G = self.discount * G + reward
            self.C[state, action] += W
            self.Q[state][action] += W / self.C[state, action] * (G - self.Q[state][action])
            self.used += 1
            if action != self.Q[state].argmax():
                break
            W /= chances[t]


def epsilon_greedy(values, epsilon):
    best = values == values.max()
    return (1 - epsilon) * best / best.sum() + epsilon / len(values)


def swept_values(P, policy, discount, sweeps):
    """Evaluate a policy by sweeps; `sweeps` of them give the value of that many steps."""
    V = [0.0] * len(P)
    for _ in range(sweeps):
        V = [
            sum(
                chance * p * (r + (0 if done else discount * V[after]))
                for action, chance in enumerate(policy[state])
                for p, after, r, done in P[state][action]
            )
            for state in range(len(P))
        ]
    return V


def sampling_estimates(episodes, discount):
    """Give each estimator by its formula. Here a step is (ratio, reward)."""
    longest = max(map(len, episodes))
    padded = [[*episode, *[(1.0, 0.0)] * (longest - len(episode))] for episode in episodes]
    ratios, rewards = np.array(padded).transpose(2, 0, 1)
    weights, decay = ratios.cumprod(axis=1), discount ** np.arange(longest)
    returns, finals = rewards @ decay, weights[:, -1]
    aware = [
        sum(
            (1 - discount if t < len(episode) - 1 else 1) * discount**t * w[t] * r[: t + 1].sum()
            for t in range(len(episode))
        )
        for episode, w, r in zip(episodes, weights, rewards, strict=True)
    ]
    return {
        "ordinary": np.mean(finals * returns),
        "weighted": finals @ returns / finals.sum(),
        "per-decision": np.mean((weights * rewards) @ decay),
        "weighted-per-decision": (weights * rewards).sum(axis=0) / weights.sum(axis=0) @ decay,
        "discounting-aware": np.mean(aware),
    }


def robust_score(steps, discount):
    """Jiang and Li's recursion, over (reward, ratio, state value, action value) steps."""
    score = 0.0
    for reward, ratio, state_value, action_value in reversed(steps):
        score = state_value + ratio * (reward + discount * score - action_value)
    return score


def best_total(rows, depth, fewest):
    """Give the total score of the best tree over (codes, scores) rows, by trying every one."""
    best = max(np.sum([scores for _, scores in rows], axis=0))
    for column in range(len(rows[0][0])) if depth else ():
        for cut in {codes[column] for codes, _ in rows}:
            sides = [[row for row in rows if (row[0][column] <= cut) == side] for side in (0, 1)]
            if min(map(len, sides)) >= fewest:
                best = max(best, sum(best_total(side, depth - 1, fewest) for side in sides))
    return best


def greedy_tree(bins, slopes, depth, least, penalty):
    """Give each row's leaf value in the greedy tree for squared error."""

    def merit(rows):
        return slopes[rows].sum() ** 2 / (rows.sum() + penalty)

    def values(rows, depth):
        cuts = [rows & (column <= cut) for column in bins.T for cut in np.unique(column)]
        cuts = [left for left in cuts if least <= left.sum() <= rows.sum() - least]
        left = max(cuts, key=lambda one: merit(one) + merit(rows & ~one), default=None)
        if not depth or left is None or merit(left) + merit(rows & ~left) <= merit(rows):
            return rows * slopes[rows].sum() / (rows.sum() + penalty)
        return values(left, depth - 1) + values(rows & ~left, depth - 1)

    return values(np.ones(len(bins), bool), depth)
