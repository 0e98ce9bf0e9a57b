"""Deciding a run's outcome from its facts. When in doubt it is `error`, which gives no verdict."""

from __future__ import annotations

import errno
import re
import signal
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from kerasect.backends import BACKENDS, cuda
from kerasect.model import events
from kerasect.model.cell import Cell, Limits
from kerasect.model.events import Raised, RunFacts
from kerasect.model.outcomes import FAILURES, Outcome
from kerasect.model.probe import Probe
from kerasect.results import signature
from kerasect.running import missing
from kerasect.text import clip

_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
_MACHINE_ERRNOS = (
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.ENOMEM,
    errno.EMFILE,
    errno.EADDRINUSE,
)
_NETWORK_TYPES = {"URLError", "gaierror", "SSLError", "RequestException", "ConnectionRefusedError"}
_MACHINE_WORDS = re.compile(r"No space left on device|Disk quota exceeded|can't start new thread")
# What the system says of a write that it refuses, under each kind of confinement.
_REFUSALS = {
    "overlay": r"Read-only file system|Invalid cross-device link|Value too large for defined",
    "landlock": r"Permission denied|Invalid cross-device link|readonly database",
}
_HINTS = {"EOFError": "Scripts get no standard input."}


@dataclass(frozen=True)
class Judgement:
    """An outcome with its evidence."""

    outcome: Outcome
    signature: str | None = None
    evidence: str = ""
    reusable: bool = True
    check: bool = False
    """It ran to its end and a named check failed, so this failure hides no other."""
    position: list[int] = field(default_factory=list)
    missing: str | None = None
    """The file, module or backend for want of which it stopped, with the way out."""
    message: str | None = None
    raised_at: str | None = None
    unreached: bool = False
    """It stopped at an import or at a name that is not there, before the code in question."""
    bytecode_is_damaged: bool = False


def error(reason: str, evidence: str = "") -> Judgement:
    """Return the outcome that is no verdict, and that is never reused."""
    return Judgement("error", reason, evidence, reusable=False)


def lacking(reason: str, evidence: str = "") -> Judgement:
    """Return an `error` for want of something that the user can supply."""
    return replace(error(reason, evidence), missing=reason)


def too_few_gpus(cell: Cell) -> Judgement:
    """Return the outcome of a cell that needs more GPUs than there are."""
    return Judgement("skipped", f"needs {cell.cards} GPUs", reusable=False)


def judge(facts: RunFacts, cell: Cell, limits: Limits) -> Judgement:
    """Return the outcome of a run as a whole."""
    raised = facts.last(Raised)
    if unseen := unseen_gpus(facts, cell):
        return unseen
    if reason := _gpus_fault(facts, cell):
        return error(reason, _last_lines(facts))
    # Once the one-replica control has begun the probe has failed, however the control ends.
    decided = facts.last(events.Control) and (raised or facts.last(events.Verdict))
    if not decided and (cut_short := stopped(facts, limits)):
        return cut_short
    judged = _raised(raised, facts, cell) if raised else _exited(facts, cell.probe)
    judged = judged or _unproven(facts, cell) or Judgement("pass")
    traces = facts.errors + (raised.traceback if raised else "")
    if judged.outcome != "pass" and "in _compile_bytecode" in traces:
        reason = "bytecode in the cache was damaged, and has been removed"
        return replace(error(reason, _last_lines(facts)), bytecode_is_damaged=True)
    return judged


def unseen_gpus(facts: RunFacts, cell: Cell) -> Judgement | None:
    """Return an `error` if the backend does not see the GPUs that it was given."""
    gpus = facts.last(events.Gpus)
    if gpus and gpus.count < (cell.replicas if cell.devices == "gpu" else 1):
        title = BACKENDS[cell.combination.backend].title
        return error(f"GPUs were asked for, and {title} sees {gpus.count}", facts.errors)
    return None


def of_tests(tests: Collection[Judgement]) -> Judgement:
    """Return the outcome of several tests together. One without a verdict decides nothing."""
    for deciding in (FAILURES, ("pass",), ("error",)):
        for test in tests:
            if test.outcome in deciding:
                return Judgement("pass") if test.outcome == "pass" else test
    why = "all were skipped" if tests else "none was found"
    return Judgement("skipped", f"no test ran: {why}")


def unless_refused(judged: Judgement, facts: RunFacts) -> Judgement:
    """Return the judgement, or an `error` if it may come from a write that was refused."""
    confined, attempt = facts.last(events.Confined), facts.last(events.Refused)
    words = _REFUSALS.get(confined.kind) if confined else None
    if judged.outcome not in (*FAILURES, "error") or not words:
        return judged
    said = re.search(rf"(?m)^.*(?:{words}).*", judged.evidence[-20_000:])
    if attempt:
        what = attempt.path
    elif said:
        what = clip(said[0].strip(), 150)
    else:
        return judged
    reason = f"a write outside the run's folders was refused ({what}): add --allow-write FOLDER"
    return lacking(reason, judged.evidence)


def _raised(raised: Raised, facts: RunFacts, cell: Cell) -> Judgement:
    judged = of_exception(raised, cell)
    if judged.outcome == "fail" and cell.probe.given.fail_if in facts.matched:
        return Judgement("fail", f"printed {cell.probe.given.fail_if}", _last_lines(facts))
    return judged


def of_exception(raised: Raised, cell: Cell) -> Judgement:
    """Return a `fail` for this exception, or an `error` if the code under test is not to blame."""
    if reason := _machines_fault(raised):
        return error(reason, raised.traceback)
    absent = missing.find(f"{raised.type}: {raised.message}", raised.in_script, cell.probe)
    if absent and absent.ours:
        return lacking(absent.message, raised.traceback)
    wanted = absent.message if absent else None
    # These stand before the words that matter, or before the wrapping around them.
    prefixes = rf"(?m)^(\s*)({re.escape(raised.type)}: |\{{\{{function_node [^}}]*\}}\}} )"
    gist = signature.core_line(re.sub(prefixes, r"\1", raised.message))
    return Judgement(
        "fail",
        signature.of_exception(raised.type, raised.message, raised.line or ""),
        raised.traceback + (wanted or _HINTS.get(raised.type, "")),
        position=raised.position,
        missing=wanted,
        message=f"{raised.type}: {gist}" if gist else None,
        raised_at=raised.place and f"{raised.type} in {raised.place}",
        unreached=_is_unreached(raised, cell.probe),
    )


def _is_unreached(raised: Raised, probe: Probe) -> bool:
    lines = probe.code.get(probe.plan["script"], b"").split(b"\n")
    statement = lines[raised.position[0] - 1 : raised.position[0]] if raised.position else []
    # A module of the user's may do all of its work as it is imported.
    imports = len(raised.position) == 1 and re.match(rb"\s*(import|from) ", b"".join(statement))
    absent = raised.type == "NameError" or re.match(r"module '.*' has no attr", raised.message)
    return bool(imports or (raised.in_script and (absent or "ImportError" in raised.family)))


def _exited(facts: RunFacts, probe: Probe) -> Judgement | None:
    """Judge a script that raised nothing. None if nothing speaks against it."""
    said, tests, status = facts.last(events.Verdict), facts.last(events.Tests), _status(facts)
    evidence = _last_lines(facts)
    if probe.given.fail_if in facts.matched:
        return Judgement("fail", f"printed {probe.given.fail_if}", evidence, check=not status)
    if said and said.outcome == "error":
        return error(str(said.name), str(said.detail))
    if said and said.outcome != "pass":
        return Judgement(said.outcome, str(said.name), str(said.detail), check=True)
    if status == 125:
        return Judgement("skipped", "exit status 125", evidence)
    if tests and tests.failed:
        return Judgement("fail", "a test failed", evidence)
    # unittest exits with 5, and pytest with 4 or 5, when there is nothing to run.
    if tests and tests.finished and status in (0, 4, 5):
        together = of_tests([Judgement(test.outcome) for test in facts.all(events.Tested)])
        if together.outcome == "skipped":
            return replace(together, evidence=evidence)
    if not status:
        return None
    absent = missing.find(facts.errors.strip().rpartition("\n")[2], False, probe)
    if absent and absent.ours:
        return lacking(absent.message, evidence)
    wanted = absent.message if absent else None
    return Judgement("fail", f"exit status {status}", evidence, missing=wanted)


def _unproven(facts: RunFacts, cell: Cell) -> Judgement | None:
    """For a run in which nothing failed, the outcome if there is no proof that its checks ran."""
    probe, tests, proved = cell.probe, facts.last(events.Tests), facts.last(events.Proved)
    evidence, wanted = _last_lines(facts), probe.given.pass_if
    if tests and not tests.finished:
        return error("the script exited before its tests ended", evidence)
    if facts.too_slow:
        return error(f"the pattern {min(facts.too_slow)} takes too long to search for: simplify it")
    if wanted and wanted not in facts.matched:
        return Judgement("fail", f"did not print {wanted}", evidence, check=True)
    if probe.uses_kit and not facts.last(events.Verdict):
        return error("the probe exited before its checks ended", evidence)
    ran = proved.replicas if proved else 0
    if (proved or (probe.built_in and probe.uses_kit)) and ran != cell.replicas:
        return error(f"{cell.replicas} replicas were asked for; {ran} ran")
    return None


def stopped(facts: RunFacts, limits: Limits) -> Judgement | None:
    """Return the outcome of a process that did not end by itself, and None if it did."""
    if facts.stopped_for == "memory":
        return error("the probe passed the memory limit (--memory)")
    if not facts.last(events.Started) or not (facts.stopped_for or facts.last(events.Exited)):
        return error("the probe's process did not start, or lost its reaper", _last_lines(facts))
    if facts.stopped_for == "timeout":
        evidence = f"No progress for {limits.timeout:g} s.\n\n{_stacks(facts)}"
        return Judgement("hang", "no progress", evidence)
    if facts.stopped_for == "deadline":
        evidence = f"Not done after {limits.deadline:g} s.\n\n{_stacks(facts)}"
        return Judgement("hang", "deadline", evidence)
    status = _status(facts)
    if status < 0 or status >= 0xC0000000:  # Windows gives a crash as a status.
        names = {each.value: each.name for each in signal.Signals}
        name = names.get(-status, f"status {status:#x}")
        evidence = _stacks(facts) + _last_lines(facts)
        return Judgement("crash", name, evidence, reusable=name not in _FROM_OUTSIDE)
    return None


def _gpus_fault(facts: RunFacts, cell: Cell) -> str | None:
    """Native code aborts or stalls on a driver's trouble, and leaves only a line in the log."""
    decided = facts.last(Raised) or facts.last(events.Verdict)
    if not cell.on_gpu or decided or not (facts.stopped_for or _status(facts)):
        return None
    # Healthy runs print such words too as they start, so only the last lines count.
    line = cuda.machine_fault("\n".join(facts.errors.splitlines()[-8:]))
    return line and f"the machine failed: {line}"


def _machines_fault(raised: Raised) -> str | None:
    family = set(raised.family)
    # A broken pipe or a reset is a ConnectionError too, and may be between the script's processes.
    remote = raised.in_network_code or raised.type == "ConnectionError"
    connection = _NETWORK_TYPES & family or ("ConnectionError" in family and remote)
    if connection or "URL fetch failure" in raised.message:
        return "a download or connection failed"
    if (
        raised.errno in _MACHINE_ERRNOS
        or "MemoryError" in family
        or _MACHINE_WORDS.search(raised.message)
    ):
        return f"the machine failed: {signature.core_line(raised.message) or raised.type}"
    line = cuda.machine_fault(f"{raised.message}\n{raised.type}")
    return line and f"the machine failed: {line}"


def _status(facts: RunFacts) -> int:
    exited = facts.last(events.Exited)
    return exited.status if exited else 1


def _stacks(facts: RunFacts) -> str:
    lines = facts.stacks.splitlines(keepends=True)
    return "".join(line for line in lines if not re.search(r"kerasect[/\\]inside[/\\]", line))


def _last_lines(facts: RunFacts) -> str:
    return "\n".join([*facts.output.splitlines()[-20:], *facts.errors.splitlines()[-20:]])
