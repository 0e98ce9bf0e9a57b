"""A trace is a list of snapshots, one for each step or other call of a training."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .readings import Reading

Moment = Literal["step", "result", "trained", "raised", "stopped", "ended"]
"""When a snapshot was taken.

`trained` follows a whole training in which no step was undone. At `stopped`, a script that only
repeats itself was ended. `ended` follows each of several scripts that share a process.
"""


@dataclass
class Snapshot:
    """What one training step did, or what one other call gave."""

    call: str
    """The model's method, or `loop` for a step of the script's own."""
    moment: Moment
    at: str
    fit: int
    step: int
    replicas: int
    shares: list[int]
    """The number of rows that each replica got."""
    readings: list[Reading]
    layers: dict[str, tuple[str, str]]
    """For each layer that is new since the last snapshot, its class and the line that made it."""
    uses: list[str]
    neutralised: list[str]
    obstacles: list[str]
    ahead: dict[str, str]
    """The calls on later lines of the script, which it has not made yet."""
    shared_draws: list[str] = field(default_factory=list)
    """The layers in which two replicas drew the same random numbers."""
