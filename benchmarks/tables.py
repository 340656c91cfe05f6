"""Printing the benchmarks' Markdown tables, and choosing their sections."""

import sys
import time


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def timed(function, *arguments, **keywords):
    """Give the function's result, and the seconds that it took."""
    began = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - began


def run_sections(*sections):
    """Run the sections that the command line names, or else all."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
