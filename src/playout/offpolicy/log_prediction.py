"""The importance sums of a log's episodes, for a target policy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from playout.core.arrays import Floats, keep_pages
from playout.core.episodes import Counts
from playout.logs.coding import combined, dense
from playout.logs.log import Log
from playout.offpolicy.dropouts import unfinished
from playout.offpolicy.importance import ImportanceSums, Part, StepRatios
from playout.offpolicy.weighing import Weigher
from playout.run.executors import in_order

BATCH_STEPS = 1 << 17


def importance_sums(
    log: Log, log_ratios: Floats, log_staying: Floats, weigher: Weigher, every_visit: bool
) -> ImportanceSums:
    """Run the importance-sampling estimators. States that are not listed are tallied as one."""
    keep_pages()
    cut_short, workers = unfinished(log, weigher.horizon), weigher.behavior.covariates.workers
    if not log.lists_states:
        one = replace(log.episodes, states=np.zeros_like(log.episodes.states))
        log = replace(log, labels=log.labels[:1], episodes=one)
    sums = ImportanceSums(log.action_space.size, weigher.discount, every_visit)
    pairs = log.pairs
    sums.list_pairs(pairs.states, pairs.actions)
    sampling = None if log.weights is None else _log_sampling(log, every_visit)

    def summarise(episodes: slice) -> Part:
        rows = log.rows(episodes)
        ratios, staying = log_ratios[rows] + log_staying[rows], log_staying[rows]
        sampled = None if sampling is None else sampling[:, rows]
        steps = StepRatios(ratios, cut_short[episodes], staying, pairs.codes[rows], sampled)
        return sums.summarise(log.part(episodes).episodes, steps, len(log.labels))

    with ThreadPoolExecutor(workers) as executor:
        for part in in_order(executor, summarise, log.batches(BATCH_STEPS), 2 * workers):
            sums.absorb(Counts(), part)
    return sums


def _log_sampling(log: Log, every_visit: bool) -> Floats:
    """Scale the sampling weights to average 1 over the visits of each cell, as ratios do."""
    assert log.weights is not None
    owners = np.repeat(np.arange(len(log)), log.lengths)
    weights = log.weights[owners]
    means = [np.full(len(owners), log.weights.mean())]
    for cells in (log.episodes.states, log.pairs.codes):
        visits = slice(None) if every_visit else dense(combined([owners, cells]))[1]
        counts = np.maximum(np.bincount(cells[visits]), 1)
        means.append((np.bincount(cells[visits], weights[visits]) / counts)[cells])
    return np.asarray(np.log(weights / means))
