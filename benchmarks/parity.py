"""What the parity table costs, and whether it catches faults that are planted in Keras."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import ROOT, TENSORFLOW, Row, cpu_floor, kerasect

ON = ("--keras", "3.16.0", "--tensorflow", TENSORFLOW, "--devices", "logical-cpu", "--replicas", 2)


def _run(folder: Path, *words: object) -> tuple[float, str]:
    return kerasect("run", "--json", *ON, "--results", folder, *words)


def speed(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    _run(folder, "--probe", "nan")  # So that TensorFlow is installed.
    seconds, output = _run(folder, "--probe", "parity")
    floor = cpu_floor(output)
    yield (
        f"`parity`, all {len(output.splitlines())} variants on one release",
        "the probes' CPU time over the cores",
        f"{seconds / floor:.2f} times that ({seconds:.0f} s against {floor:.0f} s)",
        "180 s",
    )


def planted(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """Each patch is named for the variant that must catch it, and begins by saying how."""
    for patch in sorted((ROOT / "tests/planted").glob("*.patch")):
        expected, _, fault = patch.read_text().partition("\n")[0].partition(": ")
        _, output = _run(folder, "--probe", f"parity:{patch.stem}", "--patch", patch)
        record = json.loads(output)
        yield fault, f"`{patch.stem}`", f"{record['outcome']}: {record.get('signature')}", expected
