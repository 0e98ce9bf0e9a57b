"""Real searches for a slowdown, on the tests' tiny packages, while other work fills the cores."""

from __future__ import annotations

import argparse
import contextlib
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, with_bytecode
from tests.fakes import history, index

# `value` is 1 before the commit and 2 from it on, which makes half as much work again.
SCRIPT = "import keras\nsum(n * n for n in range(500_000 * (1 + {})))\n"
# It comes in bursts, which is harder on a comparison than a steady load.
LOAD = """
import random, time
while True:
    end = time.monotonic() + random.uniform(0.1, 2)
    while time.monotonic() < end:
        bytes(10_000_000)
    time.sleep(random.uniform(0, 1))
"""


def searches(folder: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    packages = index.with_tensorflow(index.Index())
    (folder / "keras").mkdir()
    repository = history.History(folder / "keras", packages)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(packages.serve())
        for _ in range(2):
            stack.callback(subprocess.Popen([sys.executable, "-c", LOAD]).kill)
        own = {"UV_DEFAULT_INDEX": f"{server.url}/simple", "KERASECT_CACHE": str(folder / "cache")}
        for name, work in (("a step of 1.5 times", "keras.value()"), ("no step", "1")):
            (folder / "work.py").write_text(SCRIPT.format(work))
            command = [sys.executable, "-m", "kerasect", "bisect", "work.py", "--measure", "time"]
            command += ["--good", "3.6.0", "--bad", "3.7.0", "--repo", "keras", "--json"]
            verdicts, runs = Counter[str](), 0
            for number in range(arguments.repeats):
                words = [*command, "--results", f"{work}-{number}"]
                done = subprocess.run(
                    words, cwd=folder, env=with_bytecode() | own, capture_output=True
                )
                answer = json.loads(done.stdout)
                blamed = [change["commit"] for change in answer["changes"] if change["commit"]]
                right = blamed == [repository.commits["break"]] and work != "1"
                verdicts["right" if right else "wrong" if blamed else answer["status"]] += 1
                runs += answer["runs"]
            counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
            yield (
                f"real searches under load, {name}",
                "",
                f"{counts}; {runs // arguments.repeats} runs each",
                "",
            )
