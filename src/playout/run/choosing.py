"""Choosing the executor for a source."""

import multiprocessing
from typing import Any

from playout.run.executors import Executor, ThreadExecutor
from playout.run.remote import RemoteExecutor
from playout.sources.base import Replayable, Source, Threadable


def make_executor(source: Source, workers: int | None = None, cluster: Any = None) -> Executor:
    """Give what plays a source's chunks. The caller must close it.

    `workers` is a number of threads or processes, by default one for each usable core. `cluster`
    is a Dask scheduler's address or a Client, and takes their place.
    """
    executor = _unchecked(source, workers or usable_cores(), cluster)
    if isinstance(source, Replayable):
        from playout.run.replays import ReplayingExecutor

        return ReplayingExecutor(source, executor)
    return executor


def usable_cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


def _unchecked(source: Source, workers: int, cluster: Any) -> Executor:
    if cluster is not None:
        from playout.run.cluster import ClusterPool

        return RemoteExecutor(source, ClusterPool(cluster))
    if workers == 1 or source.engine.own_processes:
        return Executor(source)
    if isinstance(source, Threadable):
        return ThreadExecutor(source, workers)
    if multiprocessing.current_process().daemon:  # A pool's worker may start no processes.
        return Executor(source)
    from playout.run.processes import ProcessPool

    return RemoteExecutor(source, ProcessPool(workers))
