"""The two sides that `audit` and `explore` compare."""

from __future__ import annotations

import re
from dataclasses import replace

from kerasect import backends
from kerasect.api import session
from kerasect.api.requests import ComparingRequest
from kerasect.api.session import Session
from kerasect.backends import BACKENDS, DEFAULT_BACKEND
from kerasect.backends.base import Backend
from kerasect.bisection import fixed_versions
from kerasect.errors import BadInput
from kerasect.model.cell import Cell
from kerasect.model.combination import Combination
from kerasect.model.probe import Probe
from kerasect.text import version_order


def replicas(request: ComparingRequest) -> int:
    """Return the count of replicas on the side that the flags describe."""
    if request.prepare:
        raise BadInput("This command takes no --prepare.", "Leave it out.")
    if len(request.replicas) > 1:
        raise BadInput("This command takes one count of replicas.", "Run it once for each count.")
    count = request.replicas[0] if request.replicas else 1 if request.against else 2
    if count == 1 and not request.against:
        hint = "Try --replicas 2, or compare one device with --against."
        raise BadInput("One replica is compared with a larger count.", hint)
    return count


def require_replicas(backend: Backend) -> None:
    """Refuse a backend on which a script cannot be given replicas."""
    if not backend.replicas_come_from:
        hint = "Compare it with --against, or try `kerasect run --backend torch --probe parity`."
        raise BadInput(f"kerasect cannot give a script replicas on {backend.title}.", hint)


def versions(request: ComparingRequest, script: Probe, opened: Session) -> Combination:
    """Return the versions of the side that the flags describe."""
    asked = session.one_combination(request, opened.lookup, script.backend)
    keras = asked.keras or script.installs.exact("keras") or "3"
    is_chosen = asked.backend_version or dict(script.installs.under_test).get(asked.backend)
    if is_chosen or not BACKENDS[asked.backend].brings_keras or version_order(keras)[0].major < 3:
        return asked
    choices = fixed_versions.usual_tensorflows(opened.lookup)
    return replace(asked, backend_version=choices[0], may_force=True)


def against(request: ComparingRequest, name: str, cell: Cell, opened: Session) -> Cell:
    """Return the cell on the side of this name: tf-keras, a Keras version or a backend."""
    (plan,) = opened.measurer.plan([cell])
    if plan.problem:
        raise plan.problem
    own = cell.combination
    held = {each: (version,) for each in own.versions if (version := plan.lock.version(each))}
    asked = versions(_other_side(request, name, own, held), cell.probe, opened)
    (other,) = opened.measurer.plan([replace(cell, combination=asked)])
    if (other.lock.identity, asked.api, asked.backend) == (
        plan.lock.identity,
        own.api,
        own.backend,
    ):
        hint = "Name another release or backend, or choose this side with --keras or --backend."
        raise BadInput(f"Both sides would be the same, since this one is {name} too.", hint)
    return other.cell


def _other_side(
    request: ComparingRequest,
    against: str,
    own: Combination,
    held: dict[str, tuple[str]],
) -> ComparingRequest:
    """The request for what `--against` names. All else stays as it is on this side."""
    written, against = against, against.lower()
    free = replace(request, api="keras", backend=(own.backend,), tf_keras=())
    if re.fullmatch(r"tf[-_.]?keras|keras[- ]?2", against):
        on_default = _on_backend(free, DEFAULT_BACKEND, held)
        return replace(on_default, api="tf-keras", keras=())
    if any(against in (name, *backend.aliases) for name, backend in BACKENDS.items()):
        keras = request.keras if own.source else held["keras"]
        return replace(_on_backend(free, backends.named(against), held), keras=keras)
    if against.startswith("2."):  # Keras 2 brings its own TensorFlow.
        return replace(_on_backend(free, DEFAULT_BACKEND, {}), keras=(against,))
    return replace(_on_backend(free, own.backend, held), keras=(written,))


def _on_backend(
    request: ComparingRequest, name: str, held: dict[str, tuple[str]]
) -> ComparingRequest:
    flags = {each: held.get(each, ()) if each == name else () for each in BACKENDS}
    return replace(request, backend=(backends.named(name),), **flags)  # type: ignore[arg-type]
