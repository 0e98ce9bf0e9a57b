"""What a probe's process tells the harness, one JSON line for each event."""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec

from kerasect.inside.traces.snapshots import Snapshot
from kerasect.model.outcomes import DeviceKind, Outcome


class Event(msgspec.Struct, tag_field="event", tag=str.lower):
    """A line's `event` is the name of its class, in lower case."""


class Spawned(Event):
    """The probe's process exists."""

    pid: int


class Started(Event):
    """The script is about to run."""


class Exited(Event):
    """The process has ended; a negative status is a signal."""

    status: int
    cpu: float
    peak_memory: int | None = None


class Spent(Event):
    """The script has ended. Its time leaves out imports, and waiting for a core."""

    seconds: float
    imported_memory: int
    """Bytes that the interpreter and the imports hold."""


class Raised(Event):
    """An exception ended the script, or failed its first test."""

    type: str
    message: str
    traceback: str
    line: str | None = None
    position: list[int] = []
    in_script: bool = False
    in_network_code: bool = False
    errno: Any = None
    family: list[str] = []
    place: str | None = None
    """The `raise` statement, in terms that hold while its message and its line number change."""


class Verdict(Event):
    """A probe written with probekit has decided."""

    outcome: Outcome
    name: Any = ""
    detail: Any = ""


class Control(Event):
    """The run on one replica has begun, or has ended with this outcome."""

    outcome: Outcome | None


class Tests(Event):
    """A script's tests have begun or have finished, or a project was found to have none."""

    finished: bool
    failed: bool = False
    """A `Tested` says so too, but the middle of a very long run's events is not read."""


class Testing(Event):
    """One test of a project has begun."""

    node: str


class Tested(Event):
    """One test has ended, or a file of tests could not be collected."""

    node: str
    outcome: Outcome
    message: str = ""
    """As pytest's summary words it."""
    detail: str = ""
    seconds: float = 0
    raised: Raised | None = None


class Devices(Event):
    """A strategy was made. With no replicas: the backend has started on these devices."""

    kind: DeviceKind
    replicas: int = 0
    cuda: str | None = None
    collective: str | None = None


class Proved(Event):
    """probekit has seen this many replicas at work."""

    replicas: int


class Gpus(Event):
    """The backend sees this many GPUs."""

    count: int


class Imported(Event):
    """Where a package under test came from."""

    name: str
    version: str
    file: str | None
    backend: str | None = None
    """For Keras 3, the backend that it was really on."""


class Observed(Event):
    """Values for the record."""

    values: dict[str, Any]


class Note(Event):
    """A remark for the record."""

    text: Any


class Called(Event):
    """The functions of the bisected package that ran."""

    functions: list[str]


class Opened(Event):
    """The script used a file outside its own folder."""

    path: str
    writes: bool


class Child(Event):
    """The script has started another program, whose reads cannot be seen."""

    command: str = ""


class Confined(Event):
    """What becomes of the run's writes outside its folders: discarded, refused, or nothing."""

    kind: Literal["overlay", "landlock", "none"]


class Refused(Event):
    """The script has tried a write that the system refuses."""

    path: str


class Absent(Event):
    """A file that git ignores in the project is not on the machine that runs its tests."""

    path: str


class Recorded(Event):
    """A step or another call of a training has been recorded."""

    snapshot: Snapshot


AnyEvent: Any = functools.reduce(operator.or_, Event.__subclasses__())
Kind = TypeVar("Kind", bound=Event)
Limit = Literal["timeout", "deadline", "memory"]


@dataclass
class RunFacts:
    """All that was seen of one run, not yet judged."""

    events: list[Event] = field(default_factory=list)
    output: str = ""
    errors: str = ""
    matched: set[str] = field(default_factory=set)
    too_slow: set[str] = field(default_factory=set)
    """Patterns that could not be searched for in time."""
    stacks: str = ""
    stopped_for: Limit | None = None
    seconds: float = 0
    began: int = 0
    """The time of its start, in nanoseconds."""
    written: dict[str, bytes] = field(default_factory=dict)

    def all(self, kind: type[Kind]) -> list[Kind]:
        """Return the events of this kind, in order."""
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind: type[Kind]) -> Kind | None:
        """Return the latest event of this kind, if there is one."""
        return next(reversed(self.all(kind)), None)
