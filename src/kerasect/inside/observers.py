"""What a probe really did: its steps, its Keras, and the code that it called."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from .job import Job


class _Imports:
    """Finds nothing, but counts each import as progress: TensorFlow's takes many silent seconds."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def find_spec(self, *_: Any, **__: Any) -> None:
        self._job.beat()


def watch_imports(job: Job) -> None:
    sys.meta_path.insert(0, _Imports(job))


def watch_keras(keras: Any, job: Job) -> None:
    callbacks = getattr(getattr(keras, "callbacks", None), "CallbackList", None)
    for phase in ("train", "test", "predict"):
        after(callbacks, f"on_{phase}_batch_end", lambda _: job.beat())


def after(owner: object, name: str, action: Callable[[Any], object]) -> None:
    """Call `action` with the first argument after each call of `owner.name`, if it exists."""
    original = None if owner is None else getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        action(arguments[0] if arguments else None)
        return result

    setattr(owner, name, observed)


def report_imports(job: Job) -> None:
    for name in (job.settings["backend"], "keras", "tf_keras"):
        module = sys.modules.get(name)
        if module is not None:
            version = str(getattr(module, "__version__", ""))
            file, backend = getattr(module, "__file__", ""), None
            if name == "keras" and version.startswith("3"):
                with contextlib.suppress(AttributeError):
                    backend = module.backend.backend()
            job.tell("imported", name=name, version=version, file=file, backend=backend)


@contextlib.contextmanager
def tracing(job: Job) -> Iterator[None]:
    """Note which Keras functions are called. A bisection tries commits that touch them first."""
    if not job.settings["trace"]:
        yield
        return
    # The profiler is written in C, and costs a fraction of a tracing function.
    profiler: Any = importlib.import_module("_lsprof").Profiler
    profilers = []

    def begin(*_: object) -> None:
        profilers.append(profiler(subcalls=False, builtins=False))
        with contextlib.suppress(ValueError):  # Another profiler is at work.
            profilers[-1].enable(subcalls=False, builtins=False)

    if sys.version_info < (3, 12):  # Later, one profiler serves every thread.
        threading.setprofile(begin)
    begin()
    try:
        yield
    finally:
        profilers[0].disable()
        called = [entry.code for each in list(profilers) for entry in each.getstats()]
        marker = f"{os.sep}keras{os.sep}"
        names = {
            f"{code.co_filename.partition(marker)[2].replace(os.sep, '/')}:{code.co_name}"
            for code in called
            if isinstance(code, CodeType) and marker in code.co_filename
        }
        job.tell("called", functions=sorted(names))
