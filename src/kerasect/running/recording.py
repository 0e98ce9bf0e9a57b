"""Writing down what was run and what came of it, with nothing private in it."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import json
import re
import secrets
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from kerasect.backends import BACKENDS
from kerasect.index import index_settings
from kerasect.model import events
from kerasect.model.cell import Cell, Limits
from kerasect.model.combination import Lock
from kerasect.model.events import Devices, RunFacts
from kerasect.model.machine import Gpu, Machine
from kerasect.model.outcomes import FAILURES
from kerasect.model.record import RULES, Measurement, Record, json_safe
from kerasect.privacy import Scrubber, hide_credentials
from kerasect.results.store import STDERR_FOLLOWS, attachment_name
from kerasect.running import outside_files, repeating, suites
from kerasect.running.verdict import Judgement
from kerasect.text import digest, printable, shorten, version_order

_JOB_FOLDER = re.compile(
    r"<cache>[/\\]scratch[/\\][\w.]+[/\\]files[/\\]job-\w+(?:[/\\](?:source|work)[/\\])?"
)
Clean = Callable[[str], str]


class Recorder:
    """Makes measurements out of judged runs."""

    def __init__(self, machine: Machine, limits: Limits) -> None:
        self._machine = machine
        self._limits = limits
        self._scrub = Scrubber()
        self._indexes = index_settings.read()

    def write(
        self,
        cell: Cell,
        lock: Lock,
        judged: Judgement,
        facts: RunFacts | None = None,
        gpus: Sequence[Gpu] = (),
    ) -> Measurement:
        """Return the record of a run, a record for each of its tests, and their attachments."""
        facts = facts or RunFacts()
        asked, probe, identity = cell.combination, cell.probe, cell.id(lock)
        files: dict[str, str] = {}

        def attach(text: str, kind: str = "texts") -> str | None:
            if not text.strip():
                return None
            name = attachment_name(kind, text)
            files[name] = text
            return name

        clean = functools.partial(self.clean, secret=probe.given.secrets)
        command = functools.partial(repeating.command, cell, lock, self._limits, self.clean)
        used = _devices_used(facts, cell, judged)
        control, exited = facts.last(events.Control), facts.last(events.Exited)
        printed = facts.output + (STDERR_FOLLOWS + facts.errors if facts.errors.strip() else "")
        name, message = _one_line(judged.signature, clean), _one_line(judged.message, clean)
        spent = facts.last(events.Spent)
        peak = exited.peak_memory if exited else None
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        record = Record(
            id=secrets.token_hex(5),
            key=repeating.key(cell, lock, self._machine),
            date=now.replace("+00:00", "Z"),
            keras=identity.keras,
            backend=identity.backend,
            backend_version=identity.backend_version,
            tensorflow=lock.version("tensorflow") or asked.versions.get("tensorflow"),
            tf_keras=identity.tf_keras,
            api=asked.api,
            probe=self.clean(probe.name),
            variant=cell.variant,
            options=shlex.join(map(self.clean, cell.options)),
            devices=used.kind,
            devices_asked=cell.devices,
            replicas=used.replicas,
            replicas_asked=cell.replicas,
            outcome=judged.outcome,
            signature=name,
            message=message if message != name else None,
            raised_at=judged.raised_at and clean(judged.raised_at),
            unreached=judged.unreached,
            observed=_observed(facts, clean),
            control=control.outcome if control and judged.outcome in FAILURES else None,
            python=lock.python,
            platform=self._machine.platform,
            forced=lock.forced,
            commit=next((source.commit for source in asked.sources), None),
            lock=attach(hide_credentials(lock.text), "locks") if lock.packages else None,
            bounds=[hide_credentials(line) for line in (*lock.bounds, *asked.constraints)],
            imported=_imported(facts, cell, lock, clean),
            hardware=_hardware(used, gpus),
            notes=[clean(note)[:500] for note in dict.fromkeys(_notes(facts, cell, lock))][:20],
            missing=judged.missing and clean(judged.missing),
            inputs=_inputs(facts, cell, clean),
            rules=RULES,
            masked=bool(cell.options),
            probe_hash=cell.probe_hash,
            built_in=probe.built_in,
            custom=identity.custom,
            isolated=cell.isolated,
            reusable=judged.reusable,
            check=judged.check,
            position=judged.position,
            timeout=self._limits.timeout,
            deadline=self._limits.deadline,
            seconds=round(facts.seconds, 2),
            cpu_seconds=round(exited.cpu, 2) if exited else 0,
            peak_memory=peak,
            work_seconds=round(spent.seconds, 4) if spent else None,
            work_memory=max(0, peak - spent.imported_memory) if peak and spent else None,
            evidence=attach(shorten(clean(judged.evidence), 30_000)),
            log=attach(clean(printed)),
            trace=attach(_trace(facts)),
            command=command(),
        )
        if shortfall := cell.shortfall(record):
            record.notes.append(shortfall)
        seconds = {test.node: test.seconds for test in facts.all(events.Tested)}
        parts = [
            dataclasses.replace(
                record,
                id=secrets.token_hex(5),
                key=digest(record.key, node),
                test=clean(node),
                part_of=record.id,
                outcome=part.outcome,
                signature=_one_line(part.signature, clean),
                evidence=attach(clean(part.evidence)),
                missing=part.missing and clean(part.missing),
                reusable=part.reusable,
                unreached=part.unreached,
                observed={},
                message=None,
                work_seconds=round(seconds[node], 4),
                work_memory=None,
                seconds=round(seconds[node], 2),
                cpu_seconds=0,
                trace=None,
                command=command(node),
            )
            for node, part in suites.parts(facts, cell).items()
        ]
        return Measurement((record, *parts), files, facts.written)

    def clean(self, text: str, secret: Sequence[str] = ()) -> str:
        """Return the text without secrets, local paths and memory addresses."""
        text = _JOB_FOLDER.sub("", self._scrub(self._indexes.hide(printable(text)), secret))
        # Addresses say nothing, and would keep equal evidence from being stored once.
        return re.sub(r"\b0x[0-9a-f]{8,16}\b", "0x...", text)


def _one_line(text: str | None, clean: Clean) -> str | None:
    return text and " ".join(clean(text).split())[:300]


def _notes(facts: RunFacts, cell: Cell, lock: Lock) -> Iterator[str]:
    yield from cell.probe.notes
    yield from (str(event.text) for event in facts.all(events.Note))
    backend = cell.combination.backend
    if not BACKENDS[backend].brings_keras and (companion := lock.version("tensorflow")):
        yield f"tensorflow {companion} was needed, and installed beside {backend}"
    pins = (line.partition("==") for line in cell.needs.pins)
    moved = [
        f"{name} {own} -> {now}"
        for name, _, own in pins
        if (now := lock.version(name)) and version_order(now)[0] != version_order(own)[0]
    ]
    if moved:
        yield f"pins of the project that had to move: {', '.join(moved)}"
    control = facts.last(events.Control)
    if control and control.outcome is None:
        yield "the one-replica control did not finish"


def _devices_used(facts: RunFacts, cell: Cell, judged: Judgement) -> Devices:
    """The devices that were seen at work. Where nothing ran, those that were asked for."""
    widest = max(facts.all(Devices), key=lambda seen: seen.replicas, default=None)
    if proved := facts.last(events.Proved):
        return replace(widest or Devices(cell.devices), replicas=proved.replicas)
    # A built-in probe that ends before its strategy is ready has still answered what was asked.
    declined = cell.probe.uses_kit and judged.outcome in ("skipped", "unsupported")
    seen = widest or Devices("logical-cpu")
    if not facts.last(events.Started) or cell.probe.built_in or declined:
        return replace(seen, kind=cell.devices, replicas=cell.replicas)
    return replace(seen, replicas=max(1, seen.replicas))


def _imported(facts: RunFacts, cell: Cell, lock: Lock, clean: Clean) -> str | None:
    name = cell.combination.api.replace("-", "_")
    origin = f"source {lock.source.name}" if lock.source and name == "keras" else "its wheel"
    for module in facts.all(events.Imported):
        if module.name == name:
            return clean(f"{name} {module.version} from {origin}")
    return None


def _inputs(facts: RunFacts, cell: Cell, clean: Clean) -> dict[str, str]:
    commands = [child.command for child in facts.all(events.Child)]
    if not all(map(outside_files.reads_only_its_arguments, commands)):
        return {"whatever another program read": outside_files.UNKNOWN}
    opened = facts.all(events.Opened)
    named = {*cell.probe.named_paths, *outside_files.paths_in(commands)}
    named -= {event.path for event in opened if event.writes}
    read = (event.path for event in opened if not event.writes)
    return outside_files.fingerprints(read, named, facts.began, clean) if facts.began else {}


def _trace(facts: RunFacts) -> str:
    """The functions that were called, or an audit's events, one on each line."""
    if called := facts.last(events.Called):
        return "\n".join(called.functions)
    return "\n".join(json.dumps(to_builtins(each.snapshot)) for each in facts.all(events.Recorded))


def _observed(facts: RunFacts, clean: Clean) -> dict[str, Any]:
    def tidy(value: Any) -> Any:
        if isinstance(value, list):
            return [tidy(item) for item in value]
        if isinstance(value, dict):
            return {clean(name): tidy(item) for name, item in value.items()}
        if isinstance(value, float):
            return float(f"{value:.9g}")
        return clean(value) if isinstance(value, str) else value

    observed: dict[str, Any] = {}
    tests = Counter(test.outcome for test in facts.all(events.Tested))
    if tests or facts.last(events.Tests):
        observed = {
            "tests_passed": tests["pass"],
            "tests_failed": sum(tests[outcome] for outcome in FAILURES),
            "tests_skipped": tests["skipped"],
        }
    for event in facts.all(events.Observed):
        for name, value in json_safe(event.values).items():
            if len(observed) < 100 or name in observed:
                fits = len(json.dumps(value)) < 4000
                observed[clean(name)] = tidy(value) if fits else "(too long)"
    return observed


def _hardware(used: Devices, gpus: Sequence[Gpu]) -> dict[str, Any]:
    found = {"collective": used.collective, "cuda": used.cuda}
    if gpus and used.kind != "logical-cpu":
        found |= {
            "model": " + ".join(sorted({gpu.model for gpu in gpus})),
            "driver": gpus[0].driver,
        }
    return {name: value for name, value in found.items() if value}
