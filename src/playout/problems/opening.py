"""Opening a verb's source, as an online problem or an offline one. This is the only fork."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from playout.core.one_thread import one_thread
from playout.options.declaring import LOG, SIMULATOR
from playout.options.shared import EstimateOptions, LogOptions
from playout.options.verbs import CompareOptions, EvaluateOptions, LearnOptions
from playout.problems.attempts import Attempt
from playout.problems.explaining import Played
from playout.problems.log_policies import is_log
from playout.problems.online import OnlineProblem
from playout.problems.playing import opened_to_play
from playout.results.findings import Findings


class Problem(Protocol):
    def evaluate(self, options: EvaluateOptions) -> Findings: ...

    def compare(self, options: CompareOptions) -> Findings: ...

    def learn(self, options: LearnOptions) -> Findings: ...

    def played(self, episodes: int) -> Played: ...


@contextlib.contextmanager
def open_problem(options: EstimateOptions, attempt: Attempt) -> Iterator[Problem]:
    if isinstance(options, LogOptions) and is_log(options.source):
        from playout.problems.offline import OfflineProblem  # A simulator has no need to load it.

        options.refuse_others(LOG)
        with one_thread():
            yield OfflineProblem(options, attempt.seed)
    else:
        options.refuse_others(SIMULATOR)
        task = replace(options, horizon=None) if options.average else options
        with opened_to_play(task, attempt) as opened:
            yield OnlineProblem(options, opened, attempt)
