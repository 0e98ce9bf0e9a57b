"""What one more run costs on each backend, beside a new interpreter."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks import bisecting
from benchmarks.timing import TENSORFLOW, Row, kerasect

RUNS = 20
SCRIPT = """
import time
import keras

began = time.process_time()
keras.layers.Dense(2)(keras.ops.ones((1, 2)))
print("own work", time.process_time() - began)
"""
BACKENDS = {"tensorflow": ("--tensorflow", TENSORFLOW), "jax": (), "torch": ()}


def overhead(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    (folder / "dense.py").write_text(SCRIPT)
    for backend, release in BACKENDS.items():
        words = (
            "--probe",
            folder / "dense.py",
            "--keras",
            "3.16.0",
            "--backend",
            backend,
            *release,
        )
        _spent(folder / f"{backend}-warm-up", words, 1)
        # A variable that is read at import takes a script to a new interpreter.
        forked, fresh = (
            (
                _spent(folder / f"{backend}-{n}", how, n + 2)
                - _spent(folder / f"{backend}{n}", how, 2)
            )
            / n
            for how, n in ((words, RUNS), ((*words, "--env", "TZ=UTC"), 4))
        )
        job = f"CPU for one more run on {backend}, over the script's own"
        yield job, "a new interpreter", f"{forked:.2f} s against {fresh:.1f} s", "0.5 s"


def _spent(results: Path, words: tuple[object, ...], runs: int) -> float:
    """The whole machine's CPU time, less the script's: forked probes are nobody's children."""
    before = psutil.cpu_times()
    more = ("--repeat", runs, "--devices", "logical-cpu", "--results", results)
    _, output = kerasect("run", "--json", *words, *more)
    after = psutil.cpu_times()
    logs = ((results / json.loads(line)["log"]).read_text() for line in output.splitlines())
    own = sum(map(float, re.findall(r"own work (\S+)", "".join(logs))))
    return after.user + after.system - before.user - before.system - own


def bisection(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    return bisecting.speed(folder, arguments, bisecting.ON_JAX)
