"""Recording a script's training as a trace, which another run's trace can be compared with.

Every step starts from the same weights, sees the same rows and gets the same random draws. So
rounding does not build up, and two runs need not exchange anything to stay comparable.
"""

from __future__ import annotations

import importlib
import os
import runpy
import threading
from pathlib import Path
from typing import Any

from .. import imports
from ..job import Job

_SECONDS_UNRECORDED = 60
_followers: list[Any] = []


def record(job: Job, keras_name: str) -> None:
    """Start the recorder as soon as the script has imported its Keras and the backend."""
    if not job.settings["audit"]["steps"]:
        timer = threading.Timer(_SECONDS_UNRECORDED, os._exit, [0])
        timer.daemon = True
        timer.start()
        return
    loaded: dict[str, Any] = {}

    def note(name: str) -> None:
        def on_import(module: Any) -> None:
            loaded[name] = module
            if len(loaded) == 2:  # Either may be imported from inside the other.
                following = importlib.import_module(".following", __name__)
                _followers.append(following.Follower(job, loaded[keras_name]))
                _followers[0].install()

        imports.when_imported(name, on_import)

    note(job.settings["backend"])
    note(keras_name)


def run_each(main: str, names: list[str]) -> None:
    """Record several scripts that lie beside `main`, each as if it had the process to itself."""
    _followers[0].recorder.backend.hurry()
    for name in names:
        _followers[0].restart()
        runpy.run_path(str(Path(main).with_name(name)))
        _followers[0].tell_end()
