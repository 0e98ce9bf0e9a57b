"""`kerasect reduce`, beside Shrink Ray with a new interpreter for each run."""

from __future__ import annotations

import argparse
import ast
import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
from uv import find_uv_bin

from benchmarks.timing import CORES, ROOT, TENSORFLOW, Row, kerasect, timed

# For each script: the release on which it passes, the one on which it fails, and its error.
CASES = {
    "reviews": (None, "3.16.0", "AddN"),
    "houses": ("3.10.0", "3.6.0", "AssertionError: evaluate is wrong"),
    "digits": ("3.6.0", "3.7.0", "ValueError: .*aggregation"),
}
TIMES = 5
TWO_CPUS = (
    "import runpy, sys, tensorflow as tf; cpu = tf.config.list_physical_devices('CPU')[0]; "
    "parts = [tf.config.LogicalDeviceConfiguration()] * 2; "
    "tf.config.set_logical_device_configuration(cpu, parts); "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)


def rows(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """Shrink Ray would go on for hours, so it is stopped after five times kerasect's time."""
    for name, (good, bad, error) in CASES.items():
        script = Path(shutil.copy(ROOT / "benchmarks" / "long_scripts" / f"{name}.py", folder))
        ours, whole = folder / f"{name}_reduced.py", _size(script)
        test = f"{_python(bad, folder)} 2>&1 | grep -q {shlex.quote(error)}"
        test += f" && {_python(good, folder)}" if good else ""
        ends = ("--bad", bad, "--tensorflow", TENSORFLOW, *(("--good", good) if good else ()))
        words = ("reduce", script, *ends, "--out", ours, "--json")
        releases = ("--keras", ",".join(filter(None, (good, bad))), "--tensorflow", TENSORFLOW)
        kerasect("run", "--probe", "sync:main", *releases, KERASECT_RESULTS=folder / "warm")
        seconds, output = kerasect(*words, KERASECT_RESULTS=folder / name)
        _shrink_ray(script, test, TIMES * seconds)
        yield (
            f"`reduce` of {name}.py, which has {whole} syntax nodes",
            f"Shrink Ray, given {TIMES} times as long",
            f"{_size(ours)} nodes in {seconds:.0f} s and {json.loads(output)['runs']} runs, "
            f"against {_size(script)}",
            "no more nodes",
        )


def _size(script: Path) -> int:
    return sum(1 for _ in ast.walk(ast.parse(script.read_bytes())))


def _python(keras: str, folder: Path) -> str:
    """The command that runs a candidate with this release, in a ready environment."""
    python = folder / keras / "bin" / "python"
    timed(find_uv_bin(), "venv", "--allow-existing", "--python", sys.executable, folder / keras)
    packages = (f"keras=={keras}", f"tensorflow-cpu=={TENSORFLOW}")
    timed(find_uv_bin(), "pip", "install", "--python", python, *packages)
    timed(python, "-c", "import keras")  # It writes the bytecode.
    return f'{python} -c {shlex.quote(TWO_CPUS)} "$1"'


def _shrink_ray(script: Path, test: str, seconds: float) -> None:
    """Shrink the script in place, for so long."""
    # Later releases download grammars and a language model when they start.
    tool = [find_uv_bin(), "tool", "run", "-q", "--python", "3.12", "shrinkray==26.4.14.0"]
    subprocess.run([*tool, "--help"], check=True, capture_output=True)
    judge = script.with_name("interesting.sh")
    judge.write_text(f"#!/bin/sh\n{test}\n")
    judge.chmod(0o755)
    options = [
        f"--parallelism={CORES}",
        "--ui=basic",
        "--timeout=120",
        "--input-type=arg",
    ]
    command = [*tool, *options, judge, script]
    shrinker = psutil.Popen(command, cwd=script.parent, stdout=sys.stderr, stdin=subprocess.DEVNULL)
    try:
        if shrinker.wait(seconds):
            raise SystemExit("Shrink Ray failed.")
    except psutil.TimeoutExpired:
        for process in [*shrinker.children(recursive=True), shrinker]:
            process.kill()
