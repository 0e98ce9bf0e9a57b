"""What the commands answer. Each class's attributes are the keys of its `--json`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from kerasect.backends import DEFAULT_BACKEND
from kerasect.inside.traces.differences import Difference, DifferenceKind
from kerasect.model.outcomes import (
    Api,
    AuditStatus,
    BackendName,
    BisectionStatus,
    CellOutcome,
    CheckStatus,
    DeviceKind,
    Outcome,
    Verb,
)
from kerasect.model.record import KerasRelease

Relation = Literal["rollback", "earlier landing", "backport", "original"]


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What a command answers. It is frozen."""

    def as_dict(self) -> dict[str, Any]:
        """The answer as `--json` prints it."""
        return dataclasses.asdict(self)


@dataclass(frozen=True, kw_only=True)
class Side(Answer):
    """What the probe gave on one side of a change."""

    outcome: Outcome
    signature: str | None
    at: str
    observed: dict[str, Any] = field(default_factory=dict)
    record: str = ""
    message: str | None = None
    """What it raised or printed, with the real values that the signature leaves out."""


@dataclass(frozen=True, kw_only=True)
class Measure(Answer):
    """How a number that was followed moves at one change."""

    name: str
    before: float
    after: float
    """With `before`, the median of the runs on that side."""
    ratio: float | None
    """Of runs made back to back. None for a number that is not above zero."""
    interval: list[float] | None
    """The ratio's 99.9% interval. None for a number that never varies."""
    unit: str
    pairs: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Change(Answer):
    """One change of outcome, narrowed as far as it could be. docs/bisect.md explains it."""

    package: str
    status: BisectionStatus | None = None
    """None only in the earliest stored bisections."""
    before: Side
    after: Side
    release: str | None
    commit: str | None
    title: str | None = None
    author: str | None = None
    date: str | None = None
    pull_request: int | None = None
    candidates: list[str] = field(default_factory=list)
    confidence: float | None = None
    related: list[str] = field(default_factory=list)
    relations: dict[str, Relation] = field(default_factory=dict)
    uncovered_by: str | None = None
    moved: dict[str, list[str | None]] = field(default_factory=dict)
    link: str | None = None
    commit_link: str | None = None
    """None for a commit that is only in a local clone."""
    notes: list[str] = field(default_factory=list)
    hunks: list[dict[str, str]] | None = None
    verb: Verb | None = None
    """None only in bisections that were stored without it."""
    measure: Measure | None = None


@dataclass(frozen=True, kw_only=True)
class Bisection(Answer):
    """The answer of `bisect`, which is also what a results folder keeps."""

    status: BisectionStatus
    runs: int = 0
    held: dict[str, str] = field(default_factory=dict)
    changes: list[Change]
    notes: list[str] = field(default_factory=list)
    shortfall: str | None = None
    probe: str
    built_in: bool = False
    backend: BackendName = DEFAULT_BACKEND
    devices: DeviceKind
    replicas: int = 0
    devices_asked: DeviceKind | None = None
    replicas_asked: int = 0
    key: str = ""
    command: str
    comment: str = ""
    next: str | None = None
    """The command to run next. It has this machine's paths, so it is not stored."""

    def as_dict(self) -> dict[str, Any]:
        whole = super().as_dict()
        for change in whole["changes"]:
            if change["hunks"] is None:  # The key comes only with --hunks.
                del change["hunks"]
        return whole


@dataclass(frozen=True, kw_only=True)
class Tested:
    """The exact versions of a combination, and the kind of device that it ran on."""

    keras: str | None
    tensorflow: str | None
    """None on another backend."""
    tf_keras: str | None
    api: Api
    python: str
    devices: DeviceKind
    backend: BackendName
    backend_version: str

    @property
    def own_version(self) -> str:
        """The version of the Keras that code on this combination imports."""
        return str(self.tf_keras if self.api == "tf-keras" else self.keras)

    @property
    def release(self) -> KerasRelease:
        """That Keras, on this backend."""
        return KerasRelease(self.backend, self.api, self.own_version)

    @property
    def label(self) -> str:
        """The combination in words, like `keras 3.7.0 on tensorflow 2.18.0`."""
        return f"{self.api} {self.own_version} on {self.backend} {self.backend_version}"


@dataclass(frozen=True, kw_only=True)
class Choice(Tested, Answer):
    """A measured combination that could be pinned."""

    requirements: list[str]
    gpu_requirements: list[str]
    """The same for NVIDIA GPUs on Linux or WSL2, with CUDA if the backend can bring it."""
    env: dict[str, str]
    change: str | None
    """What must be changed in the user's code."""
    passes: list[str]
    gives_up: dict[str, CellOutcome | Literal["unmeasured"]]
    other_faults: list[str]
    why: str
    silent_faults: list[str]
    """The titles of the known faults that it has, and that raise no error."""
    features_measured: bool
    """Whether anyone has looked for the faults that need a feature on this Keras."""
    not_looked_for: list[str]
    """The titles of the silent faults whose probes have not run on this Keras."""
    caveats: list[str]
    """All that is known to be wrong or absent in it, and what was not looked at."""
    widen: list[str] = field(default_factory=list)
    """The ranges in the user's file that exclude it, like `keras<3.10`."""


@dataclass(frozen=True, kw_only=True)
class Pin(Answer):
    """The answer of `pin`: the choices that meet every need, best first, or else the nearest."""

    need: list[str]
    choices: list[Choice]
    nearest: list[Choice]
    verified: bool | None
    elsewhere: Choice | None = None
    """If no choice has all of the features, one on another backend that does."""


@dataclass(frozen=True, kw_only=True)
class Fault(Answer):
    """A probe that fails on the versions that were checked."""

    probe: str
    variant: str | None
    title: str
    trigger: str
    need: str
    """The word of `--need` for the feature that it hits. Empty if it hits every run."""
    silent: bool
    way_round: str
    used_at: list[dict[str, str | int]] | None
    """Each `file` and `line` at which the feature is used. None if it was not looked for."""
    outcome: CellOutcome
    signature: str | None
    means: str
    issue: str
    observed: dict[str, Any]
    replicas: int
    measured_on: str


@dataclass(frozen=True, kw_only=True)
class Check(Answer):
    """The answer of `check`."""

    status: CheckStatus
    api: Api
    backend: BackendName
    versions: dict[str, str | None]
    devices: DeviceKind
    faults: list[Fault]
    other_faults: list[Fault]
    """Known to fail, but not among the needs."""
    unknown: list[str]
    features_measured: bool
    """Whether anyone has looked for the faults that need a feature on this Keras."""
    neighbours: list[dict[str, Any]]
    way_out: Choice | None
    """The nearest versions that meet the needs. If none do, its `gives_up` names the features."""
    notes: list[str]
    need: list[str]
    checked: str
    """The pins that were read, and where from."""
    not_looked_for: list[str] = field(default_factory=list)
    """The titles of the silent faults whose probes have not run on this Keras."""
    hidden_faults: list[str] = field(default_factory=list)
    """The titles of the faults that may be there too, but cannot be told from the others."""
    elsewhere: Choice | None = None
    """If the way out gives up a feature, a choice on another backend that does not."""
    doubts: list[str] = field(default_factory=list)
    """Why the project's Keras or its features are not all known, and the way out."""
    alternatives: list[dict[str, Any]] = field(default_factory=list)
    """Where extras or markers matter, each answer: `when`, `status`, `checked`, `versions` and
    `faults`. The other attributes are those of the worst."""


@dataclass(frozen=True, kw_only=True)
class Audit(Answer):
    """The answer of `audit`."""

    status: AuditStatus
    differences: list[Difference]
    """Those of the first step at which anything differs, in the order in which it computes."""
    faults: list[dict[str, Any]]
    steps: int
    """How many training steps were compared."""
    compared: list[str]
    """The calls that were compared, each with its line."""
    replicas: int
    devices: DeviceKind
    versions: str
    against: str | None
    """The versions of the other side, unless that is one replica."""
    neutralised: list[str]
    notes: list[str]
    """What could not be compared, and why."""
    traceback: list[str]
    """If the script failed, the user's own lines of the traceback."""
    command: str | None
    """For a difference of no known cause, the bisection that finds its commit."""
    records: list[str]


@dataclass(frozen=True, kw_only=True)
class Reduction(Answer):
    """The answer of `reduce`."""

    script: str
    is_test: bool
    statements: tuple[int, int]
    """How many the script had, and how many are left."""
    ends: dict[str, str]
    """What it does on each version."""
    rate: float
    """The share of the whole script's runs that showed the fault."""
    needs: list[str]
    """The user's other files that it cannot do without."""
    runs: int


@dataclass(frozen=True, kw_only=True)
class Finding(Answer):
    """One fault that `explore` has found."""

    script: str | None
    """The file that shows it. None if only the recorder sees it."""
    known: str | None
    """The name of the known fault or difference that it is, if any."""
    title: str | None
    """What that one is, in words."""
    parts: list[str]
    """All that a plain training needs to go wrong so."""
    also: list[list[str]]
    """Other parts that were found to have the same cause."""
    difference: Difference
    third: str | None
    """What a third side says about which of the two is wrong."""


@dataclass(frozen=True, kw_only=True)
class Exploration(Answer):
    """The answer of `explore`."""

    models: int
    compared: int
    """How many of the models got a verdict."""
    findings: list[Finding]
    unconfirmed: list[Finding]
    """Differences that no script of ours shows without the recorder."""
    versions: str
    against: str | None
    replicas: int
    devices: DeviceKind
    seed: int
    classes: tuple[int, int]
    """How many public classes were in a model that got a verdict, and how many there are."""
    features: tuple[int, int]
    """The same for all that can be drawn: classes, options' values and ways to call Keras."""
    unbuilt: dict[str, str]
    """For each class that could not be built, the reason."""
    inconclusive: dict[str, int]
    """For each reason why a model got no verdict, how many did not."""
    ignored: list[DifferenceKind]
    """The kinds of value that were no longer compared once they had been found to be wrong."""


@dataclass(frozen=True, kw_only=True)
class Versions(Answer):
    """A Keras release, with the backend on which a project's tests ran."""

    keras: str
    tensorflow: str | None
    backend: BackendName
    backend_version: str
    python: str

    def __str__(self) -> str:
        return f"keras {self.keras} with {self.backend} {self.backend_version}"


@dataclass(frozen=True, kw_only=True)
class Trial(Versions):
    """What the tests that decide gave on one release."""

    failing: list[str]
    in_full: bool
    """False if only the tests that fail on its neighbours were run."""


@dataclass(frozen=True, kw_only=True)
class Break(Answer):
    """A test that passes on today's pins and fails on a stretch of releases."""

    test: str
    release: str
    """The release of that stretch which is nearest to today's."""
    message: str
    passes_on: str
    """The release before it, coming from today's."""
    passes_again: str | None
    command: str


@dataclass(frozen=True, kw_only=True)
class Upgrade(Answer):
    """The answer of `upgrade`. docs/upgrade.md explains it."""

    current: Versions
    newest: Versions | None
    oldest: Versions | None
    requirements: list[str]
    changed_pins: dict[str, list[str | None]]
    library_requirement: str | None
    breaks: list[Break]
    older_breaks: list[Break]
    already_failing: dict[str, str]
    skipped: dict[str, str]
    """The tests that are skipped on today's pins, with their reasons."""
    flaky: list[str]
    tests: int
    """How many tests decide."""
    releases: list[Trial]
    untestable: dict[str, str]
    not_run: list[str]
    faults_gained: list[str]
    faults_lost: list[str]
    faults_kept: list[str]
    risks: list[str]
    """Why the move needs the user's consent before it is written."""
    written: list[str]
    declined: bool
    """Whether `--write` was given, and the pins had to stay as they are."""
    commands: list[str]
    notes: list[str]
    runs: int


@dataclass(frozen=True)
class Progress:
    """What a `progress` callback is given. Printing it gives its text."""

    kind: Literal["step", "remark", "warning", "part"]
    """A `part` has no text: it carries the record of one test of a suite."""
    text: str
    total: int | None = None
    """How many steps there will be, where that is known."""
    record: dict[str, Any] | None = None
    """In `run`, the step's line of `--json`."""

    def __str__(self) -> str:
        return self.text


OnProgress = Callable[[Progress], object]
