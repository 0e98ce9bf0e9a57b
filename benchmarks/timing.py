from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
TENSORFLOW = "2.18.0"
CORES = 2
Row = tuple[str, str, str, str]


def with_bytecode() -> dict[str, str]:
    """Peers get bytecode too, whatever the shell says."""
    return {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


def timed(
    *command: object, folder: Path = ROOT, may_exit: int = 0, **variables: object
) -> tuple[float, str]:
    """Wall seconds and output."""
    environment = with_bytecode() | {name: str(value) for name, value in variables.items()}
    began = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode not in (0, may_exit):
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - began, done.stdout


def kerasect(*words: object, **variables: object) -> tuple[float, str]:
    return timed(sys.executable, "-m", "kerasect", *words, folder=ROOT, **variables)


def cpu_floor(output: str) -> float:
    """The least time in which the cores could do the probes' own work, from `run --json`."""
    return sum(json.loads(line)["cpu_seconds"] for line in output.splitlines()) / CORES


def ratio(peer: float, ours: float) -> str:
    return f"{peer / ours:.1f} times as fast ({ours:.1f} s against {peer:.1f} s)"
