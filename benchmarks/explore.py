"""`kerasect explore`, beside a new interpreter for each model on each side."""

from __future__ import annotations

import argparse
import json
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.timing import ROOT, TENSORFLOW, Row, kerasect
from kerasect.api import explore, session
from kerasect.api.requests import ExploreRequest
from kerasect.training import runs
from kerasect.training.exploring import scripts
from kerasect.training.exploring.drawing import Drawer

MODELS, ALONE = 24, 6


def rows(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """Only the judging of drawn models is timed: not the survey, and no shrinking."""
    request = ExploreRequest(keras=("3.16.0",), tensorflow=(TENSORFLOW,), results=folder)
    with session.opened(request, lambda event: None) as opened:
        judge = explore.judge_for(request, 2, opened)
        api, _ = explore.survey(judge, opened)
        drawer = Drawer(api, seed=0)
        sources = [scripts.write(drawer.draw(), api, 2) for _ in range(MODELS)]
        began = time.monotonic()
        judge.judge(sources)
        ours = (time.monotonic() - began) / MODELS
        # A fresh interpreter in the same environment, as a variable that is read at import forces.
        cells = [
            side.cell_for([each]) for each in sources[:ALONE] for side in (judge.right, judge.seen)
        ]
        fresh = (("TF_CPP_VMODULE", ""),)
        cells = [replace(cell, probe=replace(cell.probe, sets_variables=fresh)) for cell in cells]
        began = time.monotonic()
        runs.measure(opened.measurer, cells, is_ours=True)
        theirs = (time.monotonic() - began) / ALONE
    yield (
        "`explore`, judging drawn models on two replicas",
        "a new interpreter for each model and side",
        f"{theirs / ours:.1f} times the rate ({600 / ours:.0f} models in 10 minutes)",
        "5, and 300 models",
    )


def two_features(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """A planted fault prints its name when it acts, so a failed run's log says which was caught."""
    keras = f"3.16.0+{ROOT / 'benchmarks/two_features.patch'}+repairs"
    on = ("--keras", keras, "--tensorflow", TENSORFLOW, "--replicas", 2, "--results", folder)

    def caught(*probes: str) -> set[str]:
        _, output = kerasect("run", "--json", *on, *(f"--probe={probe}" for probe in probes))
        failed = (r for r in map(json.loads, output.splitlines()) if r["outcome"] == "fail")
        logs = "\n".join((folder / record["log"]).read_text() for record in failed)
        return {name for line in re.findall("planted: (.*)", logs) for name in line.split("; ")}

    seconds, output = kerasect("explore", "--json", *on, "--out", folder / "findings", may_exit=1)
    found = caught(*(finding["script"] for finding in json.loads(output)["findings"]))
    yield (
        "a default `explore`, with 8 planted faults that each need two features",
        "`parity`",
        f"{len(found)} found in {seconds:.0f} s ({', '.join(sorted(found))}), "
        f"against {len(caught('parity'))}",
        "",
    )
