"""Which Keras versions work with which TensorFlow, and which commit changed that.

Keywords are the names of the command's flags, with `_` for `-`, and `with_` for `--with`. A flag
that can be repeated takes a list. Nothing is printed unless you pass `progress=print`.
"""

from __future__ import annotations

from kerasect.errors import Error, MachineErrors

# Everything else is imported when it is called, so that importing this takes no time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from os import PathLike

    import pandas

    from kerasect.model.answers import Bisection, Check, OnProgress, Pin

    Text = str | PathLike[str]
    Option = Text | float | Sequence[Text | float] | Mapping[str, object] | None

__all__ = ["Error", "bisect", "check", "load_results", "pin", "run"]


def run(
    probe: Text | Sequence[Text] | None = None,
    *,
    progress: OnProgress | None = None,
    **options: Option,
) -> pandas.DataFrame:
    """Run probes on a matrix of versions, and return a row for each run, as `load_results` does.

    A run that gives no verdict is a row with the outcome `error`.

    >>> kerasect.run("nan", keras="3.7.0", tensorflow="2.18.0", replicas=2).outcome.tolist()
    ['fail']
    """
    from kerasect.api import requests, run
    from kerasect.results.frame import to_frame

    with MachineErrors():
        request = requests.RunRequest.of({"probe": probe, **options})
        return to_frame(run.run(request, _without_parts(progress or _quiet)).records)


def bisect(probe: Text, *, progress: OnProgress | None = None, **options: Option) -> Bisection:
    """Find the commit that broke, or fixed, a probe or a script.

    >>> kerasect.bisect("nan", good="3.6.0", bad="3.7.0").changes[0].commit[:10]
    '28d39c0cc7'
    """
    from kerasect.api import bisect, requests

    with MachineErrors():
        request = requests.BisectRequest.of({"probe": probe, **options})
        return bisect.bisect(request, progress or _quiet)


def pin(*, progress: OnProgress | None = None, **options: Option) -> Pin:
    """Say which measured versions meet some needs, best first.

    >>> kerasect.pin(keras="3.10", tensorflow="2.18.0").choices[0].requirements
    ['tensorflow==2.18.0', 'keras==3.10.0']
    """
    from kerasect.api import advice, requests

    with MachineErrors():
        return advice.pin(requests.PinRequest.of(options), progress or _quiet)


def check(
    path: Text | None = None, *, progress: OnProgress | None = None, **options: Option
) -> Check:
    """Say which known faults affect a requirements file or an environment, by default this one.

    >>> kerasect.check("requirements.txt").status
    'affected'
    """
    from kerasect.api import advice, requests

    with MachineErrors():
        return advice.check(requests.CheckRequest.of({"file": path, **options}), progress or _quiet)


def load_results(path: Text) -> pandas.DataFrame:
    """Read a results folder, or one of its record files, with a row for each probe run."""
    from kerasect.results.frame import load

    with MachineErrors():
        return load(path)


def _without_parts(progress: OnProgress) -> OnProgress:
    return lambda event: None if event.kind == "part" else progress(event)


def _quiet(event: object) -> None:
    pass
