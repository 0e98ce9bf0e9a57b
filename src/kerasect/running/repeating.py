"""When a stored record may stand for a new run, and the command that repeats one."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path

from kerasect import places
from kerasect.model.cell import Cell, Limits
from kerasect.model.combination import Lock
from kerasect.model.machine import Machine
from kerasect.text import as_flags, digest

# These only choose what to measure, or read the results. All other code is part of the key.
_NOT_MEASURING = (
    *("cli/", "api/", "report/", "advice/", "bisection/", "matrix/", "repairs/", "shipped/"),
    *("model/answers.py", "scripts/faults.py", "results/archive.py", "results/comparison.py"),
    *(
        "results/frame.py",
        "results/implied.py",
        "results/merge.py",
        "results/store.py",
        "results/summary.py",
    ),
)


def key(cell: Cell, lock: Lock, machine: Machine) -> str:
    """Hash everything that can change a cell's outcome."""
    installed = lock.identity if lock.packages else (cell.combination.name, lock.conflict)
    what = (cell.probe.hash, cell.variant, cell.combination.api, cell.isolated, cell.traced)
    where = (cell.combination.backend, machine.identity(cell.devices), cell.replicas)
    return digest(installed, what, where, cell.options, _measuring_code())


def command(cell: Cell, lock: Lock, limits: Limits, test: str = "") -> list[str]:
    """Return the words of the command that measures a cell again."""
    asked, source = cell.combination, cell.combination.source
    variant = f":{cell.variant or 'main'}" if len(cell.probe.about.variants) > 1 else ""
    flags: dict[str, object] = {"probe": cell.probe.spelling_of(test) + variant}
    flags |= {name: lock.version(name) or version for name, version in asked.versions.items()}
    if asked.backend != "tensorflow" or cell.probe.backend:
        companion = lock.version("tensorflow") or asked.tensorflow
        flags |= {"backend": asked.backend, "tensorflow": companion}
    if not asked.tf_keras:
        del flags["tf-keras"]
    if asked.source_of("tf-keras"):
        flags["tf-keras"] = "match"
    if source:
        flags[source.project] = source.spelling
        # The user's clone may be the only one that has the commit.
        if source.repository and not Path(source.repository).is_relative_to(places.cache()):
            flags["repo"] = source.repository
    flags |= {
        "api": asked.api if asked.tf_keras and asked.api == "keras" else None,
        "python": lock.python_minor,
        "devices": cell.devices,
        "replicas": cell.replicas,
        "force": lock.forced,
        "isolated": cell.isolated,
    }
    for each in asked.local:
        address = f"{each.project} @ git+file://{each.repository}@{each.commit}"
        flags["with"] = address if each.repository and each.commit else None
    if cell.probe.audit:
        script = [str(flags.pop("probe")), *as_flags(flags)]
        return ["kerasect", "audit", *script, *cell.options, *limits.flags]
    return ["kerasect", "run", *as_flags(flags), *cell.options, *limits.flags, "--again"]


@functools.cache
def _measuring_code() -> str:
    modules = [*places.PACKAGE.glob("*.py"), *places.PACKAGE.glob("*/*.py")]
    names = {path: path.relative_to(places.PACKAGE).as_posix() for path in modules}
    paths = sorted(path for path in modules if not names[path].startswith(_NOT_MEASURING))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
