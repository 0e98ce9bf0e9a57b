"""Writing a training as a script: a plain one for the recorder, or one that checks itself."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2

from kerasect.backends.base import Backend
from kerasect.training.exploring.parts import (
    DEFAULTS,
    INPUTS,
    LABELS,
    NUMBERS,
    SHAPES,
    Api,
    InputKind,
    Offer,
    Part,
    Role,
    Training,
)

Symptom = Literal[
    "raises",
    "reload",
    "copies",
    "nan",
    "weights",
    "statistics",
    "optimizer",
    "results",
    "draws",
    "trainable",
]
"""What a script looks at. Where a training has several, the first in this order is shown."""


@dataclass(frozen=True)
class Check:
    """How a script tells whether the fault is there."""

    symptom: Symptom
    title: str
    backend: Backend
    on_replicas: bool
    """Whether it trains on several replicas and on one. Otherwise it trains once."""
    equal_shares: bool = False
    """Whether every replica gets the same rows, so that batch norm may not differ."""
    is_random: bool | None = None
    """Whether two trainings must differ, where only one side draws random numbers."""
    expected: tuple[int, float, float] | None = None
    """For one device: which value to look at, what it must be and how nearly. Else all print."""


@dataclass(frozen=True)
class _Made:
    """A class of a training, with the options that it has there."""

    offer: Offer
    options: dict[str, str]

    def __str__(self) -> str:
        arguments = (self.offer.required | self.options).items()
        written = (f"{name}={value}" for name, value in arguments if name != "training")
        return f"{self.offer.path}({', '.join(written)})"


def write(training: Training, api: Api, replicas: int, check: Check | None = None) -> str:
    """Return the source of a training whose batches split evenly over so many replicas."""
    places = sorted({part.place for part in training if part.role == "layer"})
    layers = [_made(training, api, "layer", place) for place in places]
    loss = _made(training, api, "loss")
    metric = _made(training, api, "metric")
    roles = {part.role for part in training}
    kind = next(iter(layers[0].offer.takes)) if layers else "vector"
    is_sparse = "classes" in (loss.offer.labels, metric.offer.labels)
    names = {part.role: part.name for part in training}
    text = _template().render(
        ways={part.name for part in training if not part.value},
        policy=names.get("policy"),
        quantization=names.get("quantization"),
        compile=[part for part in training if part.role == "compile"],
        kind=kind,
        shape=SHAPES[kind],
        x=INPUTS[kind],
        y=LABELS["classes" if is_sparse else "one-hot"],
        layers=list(_connected(layers, kind)),
        loss=loss,
        activation=_last_activation(loss),
        optimizer=_made(training, api, "optimizer"),
        metric=metric if "metric" in roles else None,
        callback=_made(training, api, "callback") if "callback" in roles else None,
        replicas=replicas,
        check=check,
    )
    return re.sub(r"\n{4,}", "\n\n\n", text).strip() + "\n"


def _made(training: Training, api: Api, role: Role, place: int = 0) -> _Made:
    own: list[Part] = [part for part in training if (part.role, part.place) == (role, place)]
    path = next((part.name for part in own if not part.value), DEFAULTS[role])
    offer = api.by_path[path]
    return _Made(offer, {part.name: part.value for part in own if part.name in offer.options})


def _last_activation(loss: _Made) -> str:
    """The one that people pair with this loss. With another, Kerases rightly disagree."""
    if loss.options.get("from_logits") == "True":
        return "None"
    return '"softmax"' if "Categorical" in loss.offer.path else '"sigmoid"'


def _connected(layers: list[_Made], kind: InputKind | None) -> Iterator[str]:
    """The calls that lead from the input to a flat `h`, with reshaping where a layer needs it."""
    for layer in layers:
        offer = layer.offer
        if kind is None or kind not in offer.takes:
            if kind != "vector":
                yield "keras.layers.Flatten()(h)"
            kind = next(iter(offer.takes))
            if kind != "vector":
                yield f"keras.layers.Dense({math.prod(SHAPES[kind])})(h)"
                yield f"keras.layers.Reshape({SHAPES[kind]})(h)"
        mode = ", training=False" if "training" in layer.options else ""
        yield f"{layer}({offer.call.format('h')}{mode})"
        ranks = (offer.ranks[name] for name in layer.options if name in offer.ranks)
        kind = dict(enumerate(NUMBERS, 2)).get(next(ranks, offer.takes[kind]))
    if kind != "vector":
        yield "keras.layers.Flatten()(h)"


@functools.cache
def _template() -> jinja2.Template:
    source = Path(__file__).with_name("script.py.jinja").read_text("utf-8")
    templates = jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return templates.from_string(source)
