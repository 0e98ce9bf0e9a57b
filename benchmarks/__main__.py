from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import (
    audit,
    backends,
    bisecting,
    explore,
    harness,
    loaded,
    matrix,
    parity,
    reduce,
    repairs,
    upgrade,
)
from benchmarks.timing import CORES

JOBS = {
    "matrix": matrix.rows,
    "bisect": bisecting.speed,
    "jax": backends.bisection,
    "overhead": backends.overhead,
    "upgrade": upgrade.speed,
    "audit": audit.rows,
    "explore": explore.rows,
    "reduce": reduce.rows,
    "repairs": repairs.rows,
    "one-end": bisecting.one_end,
    "noisy": bisecting.noisy,
    "loaded": loaded.searches,
    "runs": bisecting.runs,
    "harness": harness.rows,
    "parity": parity.speed,
    "planted": parity.planted,
    "two-features": explore.two_features,
    "flaky": bisecting.flaky,
}

parser = argparse.ArgumentParser("nox -s benchmarks --")
parser.add_argument("--only", action="append", choices=JOBS)
parser.add_argument("--repo", help="a clone of Keras; by default, kerasect's own")
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()

if hasattr(os, "sched_setaffinity"):  # The same two cores for kerasect and its peers.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])

print("| job | beside | measured | target |\n|---|---|---|---|")
for name in arguments.only or JOBS:
    with tempfile.TemporaryDirectory(prefix="kerasect-benchmark-") as folder:
        for row in JOBS[name](Path(folder), arguments):
            print(f"| {' | '.join(row)} |", flush=True)
