"""A probe with everything that it needs, so that it can be hashed, copied and sent elsewhere."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, TypeVar

from kerasect import revisions
from kerasect.backends import DEFAULT_BACKEND
from kerasect.model.combination import PackageIndex, Source
from kerasect.model.outcomes import Api, BackendName, DeviceKind, Outcome, Role
from kerasect.privacy import stand_in
from kerasect.text import digest

Kind = TypeVar("Kind", bound="Probe")
# Variables that are read while importing, so that setting them in a fork would come too late.
_READ_AT_IMPORT = re.compile(
    r"(TF2?|KERAS|XLA|JAX|OMP|MKL|OPENBLAS|ONEDNN|DNNL|NPY|LD|CUDA|AUTOGRAPH|PROTOCOL|GRPC|WRAPT)_.*"
    r"|PYTHON.*|TZ|LANG|LC_.*|\*"
)


@dataclass(frozen=True)
class Tests:
    """The tests of one file that its own code never calls."""

    cases: tuple[str, ...] = ()
    """Subclasses of `unittest.TestCase`."""
    functions: tuple[str, ...] = ()
    """Test functions, and test classes in pytest's style."""
    nodes: tuple[str, ...] = ()
    """Each single test, as pytest would name it."""
    pytest: bool = False
    """Whether they need pytest. Otherwise unittest runs them, and nothing is installed."""
    node: str | None = None
    """If set, the file is imported and not run as a script. Empty selects all of its tests."""


@dataclass(frozen=True)
class Report:
    """A claim about a probe's fault that nobody could measure. It is shown, and never counted."""

    api: Api
    devices: DeviceKind
    outcome: Outcome
    claim: str
    link: str
    keras: str = ""
    """A minor release, or empty for any."""
    probe: str = ""

    def concerns(self, api: Api, version: str | None) -> bool:
        """Whether the claim is about this Keras."""
        return api == self.api and f"{version}.".startswith(f"{self.keras}." if self.keras else "")


@dataclass(frozen=True)
class About:
    """The `[tool.kerasect]` table of a probe's PEP 723 block."""

    means: str = ""
    issue: str = ""
    role: Role = "loud"
    """`silent` and `loud` count against a version, and `feature` where faults.toml says so."""
    variants: tuple[str | None, ...] = (None,)
    backends: tuple[BackendName, ...] = ()
    """Those on which it can run. If none is named, all."""
    dependencies: tuple[str, ...] = ()
    gpu_dependencies: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    one_device: bool = False
    """Whether it always runs on one device, and its result holds for any number."""
    order: int = 100
    """Its place in tables."""
    reported: tuple[Report, ...] = ()

    def runs_on(self, backend: BackendName) -> bool:
        """Whether the probe can run on a backend."""
        return not self.backends or backend in self.backends


@dataclass(frozen=True)
class AuditPlan:
    """How a script is run so that its training is recorded."""

    steps: int = 5
    """How many steps of each training are recorded. With 0, it runs untouched for a minute."""
    across: Literal["versions", "replicas"] = "versions"
    """What it is to be compared across. Across versions, its strategy is left alone."""
    replicas: int = 1
    """How many devices its strategy gets. With 0, the strategy's scope does nothing."""
    claimed: int = 1
    """What the script is told when it asks for that number outside a step."""
    supplies_replicas: bool = False
    """Whether it has no strategy, and gets one."""
    jitter: int = 0
    """For a control run, the seed of the errors added to its weights. Its sign is theirs."""
    revision: int = field(default_factory=lambda: revisions.of_code("recording"))
    """A stored trace can be compared only with one that the same recorder made."""


@dataclass(frozen=True)
class Installs:
    """What a probe's project and flags ask for, beside plain requirements."""

    local: tuple[Source, ...] = field(default=(), repr=False)
    under_test: tuple[tuple[str, str], ...] = ()
    """The project's own specifiers for Keras and its backend. A version flag replaces one."""
    pins: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    python: str | None = None
    requires_python: str = ""
    indexes: tuple[PackageIndex, ...] = field(default=(), repr=False)

    def exact(self, project: str) -> str | None:
        """The version that the project pins a package to, if it does."""
        found = re.fullmatch(r"==([\w.]+)", dict(self.under_test).get(project, ""))
        return found[1] if found else None


@dataclass(frozen=True)
class Invocation:
    """How the user has a probe started and judged."""

    arguments: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    seed: int | None = 0
    fail_if: str | None = None
    pass_if: str | None = None
    writable: tuple[str, ...] = ()
    """The user's folders in which its writes are real."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values among its arguments and variables that must reach no record."""

    @property
    def patterns(self) -> list[str]:
        """The regular expressions that its output is searched for."""
        return [pattern for pattern in (self.fail_if, self.pass_if) if pattern]

    @property
    def identity(self) -> tuple[object, ...]:
        """All of it that can change an outcome. A hash of it is too quick to hold a password."""
        words = [*self.arguments, *(f"{name}={value}" for name, value in sorted(self.env.items()))]
        hidden = [stand_in(w) if any(map(w.__contains__, self.secrets)) else w for w in words]
        return len(self.arguments), hidden, self.seed, self.fail_if, self.pass_if


@dataclass(frozen=True, kw_only=True)
class Probe:
    """Something that passes or fails, with all of its files. Each kind is a subclass."""

    name: str
    code: dict[str, bytes] = field(repr=False)
    """Its Python files, by relative path."""
    data: dict[str, bytes] = field(default_factory=dict, repr=False)
    about: About = field(default_factory=About)
    given: Invocation = field(default_factory=Invocation)
    requirements: tuple[str, ...] = ()
    installs: Installs = field(default_factory=Installs)
    backend: BackendName | None = None
    """The one that its code or its variables choose."""
    imports: tuple[str, ...] = ()
    sets_variables: tuple[tuple[str, str | None], ...] = ()
    """What its code puts in `os.environ`; `*` and None where that is only known by running it."""
    spelling: str = ""
    options: tuple[str, ...] = ()
    """With `spelling`, how to ask for it on the command line."""
    notes: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """Those of its notes that the user is told unasked."""
    report: str = field(default="", repr=False)
    """The text that its code came in, which may quote the error that its author saw."""
    folder: str | None = None
    """Where the user keeps it."""
    named_paths: tuple[str, ...] = ()
    """The absolute paths in its strings, arguments and variables."""
    audit: AuditPlan | None = None
    """Set if its training is recorded, which only a plain script's can be."""
    keeps_files: bool = False
    """Whether the files that it writes are wanted for other runs."""

    built_in: ClassVar[bool] = False

    def as_kind(self, kind: type[Kind], **changes: Any) -> Kind:
        """The same probe as one of a narrower kind, with any further fields."""
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return kind(**own | changes)

    @functools.cached_property
    def content_hash(self) -> str:
        """A hash of its files and of how it is run."""
        files = {
            name: hashlib.sha256(content).hexdigest()
            for name, content in (self.code | self.data).items()
        }
        return digest(
            self.name, files, sorted(self.data), self.given.identity, self.keeps_files, self.plan
        )

    def hash(self, variant: str | None) -> str:
        """The `probe_hash` of its records."""
        return self.content_hash

    @property
    def plan(self) -> dict[str, Any]:
        """What `inside/runner.py` is told of this kind of probe."""
        return {"script": "", "tests": vars(Tests()), "audit": None, "suite": None}

    def spelling_of(self, test: str) -> str:
        """How to ask for one of its tests on the command line."""
        return self.spelling

    @property
    def uses_kit(self) -> bool:
        """Whether it is written with probekit, and so arranges and proves its own replicas."""
        return False

    @property
    def imports_tensorflow(self) -> bool:
        """Whether it needs TensorFlow, whatever its backend is."""
        return False

    @property
    def has_rule(self) -> bool:
        """Whether it says for itself what counts as wrong, other than by raising."""
        return True

    @property
    def usual_replicas(self) -> int:
        """Two if its code speaks of several devices, and else one."""
        return 2 if self.distributes else 1

    @property
    def distributes(self) -> bool:
        """Whether its code makes a strategy or a distribution."""
        return bool(re.search(r"Strategy\(|(Data|Model)Parallel\(", self.text))

    @property
    def code_names(self) -> set[str]:
        """The top-level modules and packages that are copied with it."""
        return _top_names(self.code, "src/")

    @functools.cached_property
    def text(self) -> str:
        """All of the user's own code."""
        own = (content for name, content in self.code.items() if name != "probekit.py")
        return b"\n".join(own).decode("utf-8", "replace")

    @functools.cached_property
    def gpus_named(self) -> int:
        """How many GPUs its code counts on: four, if it names `gpu:3`."""
        numbers = re.findall(r"(?i)\b(?:gpu|cuda):(\d{1,2})\b", self.text)
        return max(map(int, numbers), default=-1) + 1

    @property
    def can_share_imports(self) -> bool:
        """Whether it may be forked from a process that has already imported the backend."""
        return not any(
            _READ_AT_IMPORT.fullmatch(name)
            and name != "TF_CPP_MIN_LOG_LEVEL"
            and (name, value) != ("KERAS_BACKEND", self.backend or DEFAULT_BACKEND)
            for name, value in (*self.given.env.items(), *self.sets_variables)
        )


@dataclass(frozen=True, kw_only=True)
class ScriptProbe(Probe):
    """A script, a notebook or a file of tests."""

    script: str
    """Its file among the `code`."""
    tests: Tests = field(default_factory=Tests)
    shipped: bool = False
    """Whether the script is kerasect's own, which may run unconfined."""

    @property
    def source(self) -> str:
        """The script's text."""
        return self.code[self.script].decode("utf-8", "replace")

    @property
    def plan(self) -> dict[str, Any]:
        own = {
            "script": self.script,
            "tests": vars(self.tests),
            "audit": self.audit and vars(self.audit),
        }
        return super().plan | own

    @property
    def uses_kit(self) -> bool:
        return b"probekit.main(" in self.code[self.script]

    @property
    def imports_tensorflow(self) -> bool:
        """A probe written with probekit may import it only where it is the backend."""
        return not self.uses_kit and bool({"tensorflow", "tf_keras"} & {*self.imports})

    @property
    def has_rule(self) -> bool:
        return self.uses_kit or bool(self.given.patterns)

    @property
    def usual_replicas(self) -> int:
        """A script may be about several devices without saying so."""
        return super().usual_replicas if self.audit else 2

    @property
    def code_names(self) -> set[str]:
        return _top_names(self.code.keys() - {self.script}, self.script.rpartition("/")[0] + "/")


@dataclass(frozen=True, kw_only=True)
class BuiltInProbe(ScriptProbe):
    """One of kerasect's own probes, as it is. Advice rests on these alone."""

    built_in: ClassVar[bool] = True

    def hash(self, variant: str | None) -> str:
        """It is known by its declared revision, so that tidying its code outdates no record."""
        return revisions.probe_hash(self.name, variant)


@dataclass(frozen=True, kw_only=True)
class ModelProbe(ScriptProbe):
    """A saved model, with the script that checks that it loads and predicts as it did."""

    model: str
    """Its file among the `data`."""

    @property
    def has_rule(self) -> bool:
        return True

    @property
    def usual_replicas(self) -> int:
        return super(ScriptProbe, self).usual_replicas


@dataclass(frozen=True, kw_only=True)
class SuiteProbe(Probe):
    """The tests of a user's project, which pytest runs in a copy of it."""

    targets: tuple[str, ...]
    """Folders, files and nodes, from the project's top. With none, its configuration decides."""
    top: str = "."
    """The project's folder, as it is typed here."""
    only: tuple[str, ...] = ()
    """If any are given, the nodes that are run."""
    done: tuple[str, ...] = ()
    """Nodes that an earlier process has run, before one of them hung or crashed."""
    executables: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """Files and folders that git ignores, and that the tests are to find all the same."""
    needs_fresh_imports: bool = False
    """Whether its configuration bears on importing, as `filterwarnings = error` does."""

    @property
    def plan(self) -> dict[str, Any]:
        names = ("targets", "only", "done", "executables", "ignored")
        return super().plan | {"suite": {name: getattr(self, name) for name in names}}

    def spelling_of(self, test: str) -> str:
        file, colons, rest = test.partition("::")
        return os.path.normpath(f"{self.top}/{file}") + colons + rest if test else self.spelling

    @property
    def can_share_imports(self) -> bool:
        return super().can_share_imports and not self.needs_fresh_imports


def _top_names(paths: Iterable[str], home: str) -> set[str]:
    return {path.removeprefix(home).partition("/")[0].removesuffix(".py") for path in paths}
