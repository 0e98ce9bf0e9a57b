"""Bisection, beside `git bisect run` and plain halving."""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from uv import find_uv_bin

from benchmarks.timing import ROOT, TENSORFLOW, Row, kerasect, ratio, timed
from kerasect.api.requests import Installing
from kerasect.api.session import version_lookup
from tests.fakes.simulation import flaky_searches
from tests.fakes.timing import stepped_searches

ON = ("--tensorflow", TENSORFLOW, "--devices", "logical-cpu")
# Each script, with the two releases that its change lies between.
CASES = (
    ("dropout_under_mirrored", "3.6.0", "3.7.0"),
    ("dropout_under_mirrored", "3.8.0", "3.7.0"),
    ("lazy_optimizer_custom_loop", "3.4.1", "3.5.0"),
    ("dict_loss_order", "3.4.1", "3.5.0"),
    ("dict_loss_order", "3.7.0", "3.6.0"),
    ("xla_diag_slice", "3.13.0", "3.12.0"),
    ("metric_count_replicas", "3.10.0", "3.9.0"),
)
ONE_END = (
    ("tests/cases/reports/lost_error.py", ("--bad", "3.13.2"), "3.8.0", "3.9.0"),
    ("tests/cases/asserting/metric_count_replicas.py", ("--good", "3.16.0"), "3.10.0", "3.9.0"),
)


@contextlib.contextmanager
def _repository(arguments: argparse.Namespace) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        yield (
            version_lookup(Installing(repo=arguments.repo), stack)
            .repositories["keras"]
            .open()
            .folder
        )


@dataclass(frozen=True)
class Race:
    """One search, for both kerasect and `git bisect run`."""

    script: str
    older: str
    newer: str
    backend: str
    wheel: str
    version: str


NAN = Race("probes/nan.py", "3.6.0", "3.7.0", "tensorflow", "tensorflow-cpu", TENSORFLOW)
ON_JAX = Race(
    "tests/cases/asserting/unweighted_loss_metric.py", "3.6.0", "3.7.0", "jax", "jax", "0.4.38"
)


def speed(folder: Path, arguments: argparse.Namespace, race: Race = NAN) -> Iterator[Row]:
    uv, tree, python = find_uv_bin(), folder / "tree", folder / "env/bin/python"
    cache, script = folder / "cache", ROOT / race.script
    on = (f"--{race.backend}", race.version, "--devices", "logical-cpu")
    peers = {"PYTHONPATH": tree, "KERAS_BACKEND": race.backend}

    def in_cache() -> set[Path]:
        return {*cache.glob("*/*"), *cache.glob("bytecode/*/files/*")}

    with _repository(arguments) as repository:
        timed("git", "clone", "-q", "--shared", repository, tree)
        timed(uv, "venv", "--python", sys.executable, folder / "env")
        wanted = (f"{race.wheel}=={race.version}", f"keras=={race.newer}")
        timed(uv, "pip", "install", "--python", python, *wanted)
        timed(python, "-c", "import keras", KERAS_BACKEND=race.backend)
        # git looks for the newer end's state, which it calls bad even where that is a fix.
        at_the_end = subprocess.run([python, script], env=_with(race), capture_output=True)
        test = (python, script) if at_the_end.returncode else ("sh", "-c", f"! {python} {script}")
        warm_up = ("--probe", script, "--keras", "3.8.0", "--replicas", "2")
        kerasect("run", *warm_up, *on, KERASECT_CACHE=cache, KERASECT_RESULTS=folder / "warm-up")
        installed, samples = in_cache(), []
        for _ in range(arguments.repeats):
            timed("git", "bisect", "start", f"v{race.newer}", f"v{race.older}", folder=tree)
            peer, theirs = timed("git", "bisect", "run", *test, folder=tree, **peers)
            timed("git", "bisect", "reset", folder=tree)
            ends = ("--good", race.older, "--bad", race.newer, "--repo", repository)
            places = {"KERASECT_CACHE": cache, "KERASECT_RESULTS": folder / "results"}
            ours, output = kerasect("bisect", script, *ends, *on, "--json", **places)
            result = json.loads(output)
            if f"{result['changes'][-1]['commit']} is the first bad commit" not in theirs:
                raise SystemExit("The two disagree.")
            samples.append((peer, ours))
            # Only the backend, and the Keras that came with it, stay for the next round.
            for path in {*in_cache(), folder / "results"} - installed:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    counts = f"; {result['runs']} probe runs against {theirs.count('running ')}"
    yield (
        f"`{script.stem}` on {race.backend}, v{race.older}..v{race.newer}",
        "`git bisect run`, environment ready",
        ratio(*map(median, zip(*samples, strict=True))) + counts,
        "2 times",
    )


def _with(race: Race) -> dict[str, str]:
    return {**os.environ, "KERAS_BACKEND": race.backend}


def runs(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """Runs until the commit is reached: the ends' checks, rollback checks and repeats apart."""
    ours = halving = 0.0
    with _repository(arguments) as repository:
        for number, (name, good, bad) in enumerate(CASES):
            command = [
                sys.executable,
                "-m",
                "kerasect",
                "bisect",
                ROOT / f"tests/cases/asserting/{name}.py",
                "-j",
                "1",
                *ON,
            ]
            command += [
                "--good",
                good,
                "--bad",
                bad,
                "--repo",
                repository,
                "--results",
                folder / str(number),
            ]
            progress = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            ours += sum(
                line.startswith("[searching") and " commits" in line
                for line in progress.splitlines()
            )
            older, newer = sorted((good, bad), key=lambda version: int(version.split(".")[1]))
            halving += math.log2(
                int(
                    timed("git", "rev-list", "--count", f"v{older}..v{newer}", folder=repository)[1]
                )
            )
    measured = (
        f"{1 - ours / halving:.0%} fewer ({ours:.0f} against {halving:.1f}, "
        f"over {len(CASES)} changes)"
    )
    yield "probe runs to reach the commit, `-j 1`", "plain halving", measured, "25% fewer"


def one_end(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    spent = [0, 0]
    with _repository(arguments) as repository:
        for number, (script, alone, good, bad) in enumerate(ONE_END):
            answers = [
                json.loads(
                    kerasect(
                        "bisect",
                        script,
                        *ends,
                        *ON,
                        "--repo",
                        repository,
                        "--json",
                        "--results",
                        folder / f"{number}-{len(ends)}",
                    )[1]
                )
                for ends in (alone, ("--good", good, "--bad", bad))
            ]
            if len({answer["changes"][-1]["commit"] for answer in answers}) > 1:
                raise SystemExit("The two disagree.")
            spent = [total + answer["runs"] for total, answer in zip(spent, answers, strict=True)]
    measured = f"{spent[0] / spent[1]:.2f} times the runs ({spent[0]} against {spent[1]})"
    yield f"{len(ONE_END)} searches from one far end", "the two nearest ends", measured, "1.5"


def noisy(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    for step, noise in ((1.5, 0.1), (1.5, 0.15), (1, 0.1), (1, 0.15)):
        results = list(stepped_searches(1000, step, noise))
        verdicts = Counter(verdict for verdict, _ in results)
        counts = ", ".join(f"{verdicts[name]} {name}" for name in ("right", "wrong", "undecided"))
        job = f"1,000 simulated searches for a step of {step} times, noise of {noise:.0%}"
        target = "under 10 wrong" if step == 1 else "950 right"
        yield job, "", f"{counts}; {mean(spent for _, spent in results):.0f} runs each", target


def flaky(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    for rate, told in ((1, False), (0.5, False), (0.5, True), (0.2, False), (0.2, True)):
        results = list(flaky_searches(1000, rate, told))
        verdicts = Counter(verdict for verdict, _ in results)
        counts = ", ".join(f"{verdicts[name]} {name}" for name in ("right", "wrong", "undecided"))
        job = (
            f"1,000 simulated searches of 128 commits, fault in {rate:.0%} of runs"
            + ", `--flaky`" * told
        )
        target = "" if rate != 0.5 else "950 right" if told else "under 10 wrong"
        yield job, "", f"{counts}; {mean(spent for _, spent in results):.0f} runs each", target
