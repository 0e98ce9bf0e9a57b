"""What flows through a step: its batch, its layers' outputs and its gradients."""

from __future__ import annotations

import functools
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..patches import replace
from ..traces.readings import Reading, ReadingKind
from . import lines
from .backend import Backend, Seen
from .sketches import Sketch
from .weights import Weights

if TYPE_CHECKING:
    from .following import Follower

_OPTIONS = (
    "clipnorm",
    "global_clipnorm",
    "clipvalue",
    "gradient_accumulation_steps",
    "ema_overwrite_frequency",
)
_REDUCTIONS = {"none": "unreduced-loss", "sum": "summed-loss"}
_TRUNCATING = ("LayerNormalization", "GroupNormalization", "RMSNormalization")
_LARGEST_GRADIENT = 4_000_000


class Flow:
    """Adds up what each replica has seen of a step, in a way that ignores the order of rows."""

    def __init__(self, keras: Any, backend: Backend, weights: Weights, seen: Seen) -> None:
        self._keras, self._backend, self._weights, self._seen = keras, backend, weights, seen
        self.start()

    def start(self) -> None:
        """Begin with nothing seen."""
        self.is_on = True
        self.optimizers: list[Any] = []
        self.layers: dict[str, tuple[str, str]] = {}
        """For each layer's name, its class and the line that made it."""
        self._made_at: dict[int, str] = {}
        self._keys: dict[int, str] = {}
        self._names: Counter[str] = Counter()
        self._facts: dict[tuple[ReadingKind, str], dict[str, Any]] = {}
        self._parts: dict[tuple[ReadingKind, str], list[tuple[int, Any]]] = defaultdict(list)
        self._shares: list[int] = []

    def install(self, follower: Follower) -> None:
        """Watch layers, losses and optimizers."""
        self._follower, keras = follower, self._keras
        layer, optimizer = keras.layers.Layer, keras.optimizers.Optimizer
        replace(layer, "__new__", self._make_layer)
        replace(layer, "add_weight", self._add_weight)
        replace(layer, "__call__", self._call_layer)
        replace(keras.losses.Loss, "__call__", self._call_loss)
        losses = sys.modules.get("keras.src.losses.loss")
        replace(losses, "reduce_values", self._reduce_loss)
        replace(losses, "apply_mask", self._apply_mask)
        applies = "apply" if hasattr(optimizer, "apply") else "apply_gradients"
        replace(optimizer, applies, self._apply)

    def note_batch(self, shares: Sequence[Sequence[Any]]) -> None:
        """Watch the tensors that each replica gets."""
        backend = self._backend
        for share in shares:
            tensors = [each for each in share if len(getattr(each, "shape", None) or ())]
            for number, tensor in enumerate(tensors):
                self._watch_rows(tensor, "input", str(number))
                self._seen.share_sizes.add(tensor.shape[0])
                if re.search("string|bool|Sparse", f"{tensor.dtype} {type(tensor)}"):
                    self._seen.uses.add("strings")
            for tensor in [*filter(backend.is_plain, tensors)][:1]:
                backend.tap(tensor, lambda values: self._shares.append(len(values)))

    def take(self) -> tuple[list[Reading], list[int]]:
        """Return the readings since the last time and the rows in each share, and watch again."""
        readings = []
        for name, facts in self._facts.items():
            if parts := self._parts.get(name):
                total = np.zeros(max(values.size for _, values in parts))
                for _, values in parts:
                    total[: values.size] += values
                rows = sum(count for count, _ in parts) or 1
                readings.append(Sketch().add(total / rows).reading(*name, **facts))
        shares, self._shares = self._shares, []
        self._parts.clear()
        self.is_on = True
        return readings, shares

    def _watch_rows(self, tensor: Any, kind: ReadingKind, key: str, **facts: Any) -> None:
        def keep(values: Any) -> None:
            if self.is_on and values.ndim and len(values):
                self._parts[kind, key].append((len(values), values.sum(0, "float64").ravel()))

        self._facts.setdefault((kind, key), facts)
        self._backend.tap(tensor, keep)

    def _keep_gradient(self, key: str, values: Any) -> None:
        if self.is_on:
            self._parts["gradient", key].append((0, values.ravel().copy()))

    def _make_layer(self, original: Any, kind: type, *arguments: Any, **keywords: Any) -> Any:
        self._follower.give_replicas()
        layer = original(kind, *arguments, **keywords)
        self._made_at[id(layer)] = lines.here(self._follower.job.source)
        self._keys.pop(id(layer), None)
        return layer

    def _key_of(self, layer: Any) -> str:
        if id(layer) not in self._keys:
            kind = type(layer).__name__
            self._names[layer.name] += 1
            self._keys[id(layer)] = f"{kind} {layer.name} {self._names[layer.name]}"
            activation = getattr(getattr(layer, "activation", None), "__name__", "linear")
            title = kind if activation == "linear" else f"{kind} with {activation}"
            self.layers[layer.name] = (title, self._made_at.get(id(layer), ""))
            self._seen.uses.update((kind, str(layer.dtype_policy.name)))
            if layer.activity_regularizer and "float16" in layer.dtype_policy.name:
                self._seen.uses.add("activity regularizer in half precision")
        return self._keys[id(layer)]

    def _add_weight(self, original: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        variable = original(layer, *arguments, **keywords)
        if not isinstance(layer, self._keras.metrics.Metric):  # In Keras 2 it is a layer.
            self._key_of(layer)
            self._weights.follow(variable, layer)
        return variable

    def _call_layer(self, original: Any, layer: Any, *arguments: Any, **keywords: Any) -> Any:
        keras = self._keras
        if keywords.get("training") is False and not self._seen.in_step:
            self._seen.uses.add("training=False")
        takes_integers = "int" in str(getattr(next(iter(arguments), None), "dtype", ""))
        if takes_integers and type(layer).__name__ in _TRUNCATING:
            self._seen.uses.add("normalization of integers")
        outputs = original(layer, *arguments, **keywords)
        # A cell is called in a loop, for which the layer around it answers.
        is_cell = hasattr(layer, "state_size") and not isinstance(layer, keras.layers.RNN)
        if not (is_cell or isinstance(layer, keras.metrics.Metric)):
            first = outputs[0] if isinstance(outputs, (list, tuple)) and outputs else outputs
            key = self._key_of(layer)
            if self._backend.is_plain(first):
                self._watch_rows(first, "output", key, name=layer.name, layer=layer.name)
        return outputs

    def _call_loss(
        self, original: Any, loss: Any, y_true: Any, y_pred: Any, *rest: Any, **more: Any
    ) -> Any:
        reduction = str(getattr(loss, "reduction", None) or "none")
        self._seen.uses.update((type(loss).__name__, _REDUCTIONS.get(reduction, reduction)))
        ignored_class = getattr(loss, "_fn_kwargs", {}).get("ignore_class")
        if getattr(y_pred, "_keras_mask", None) is not None or ignored_class is not None:
            self._note_mask()
        return original(loss, y_true, y_pred, *rest, **more)

    def _apply_mask(self, original: Any, weights: Any, mask: Any, *rest: Any, **more: Any) -> Any:
        """Some losses have a `__call__` of their own, but in Keras 3 all of them come here."""
        if mask is not None and more.get("reduction") not in ("sum", "none", None):
            self._note_mask()
        return original(weights, mask, *rest, **more)

    def _note_mask(self) -> None:
        if self._seen.replicas > 1 and self._backend.splits_batches:
            self._seen.obstacles.add("the loss is masked, and each replica averages its own share")

    def _reduce_loss(self, original: Any, values: Any, *rest: Any, **keywords: Any) -> Any:
        if self._seen.in_step and getattr(values, "shape", None) == ():
            self._seen.uses.add("scalar-loss")
        return original(values, *rest, **keywords)

    def _apply(self, original: Any, optimizer: Any, *given: Any, **keywords: Any) -> Any:
        if original.__name__ == "apply":
            variables = (*given, keywords.get("trainable_variables"))[1]
            pairs = list(zip(given[0], variables or optimizer._trainable_variables))
        else:
            pairs = list(given[0])
            given = (pairs, *given[1:])
        self.use(optimizer)
        for gradient, variable in pairs:
            key = self._weights.follow(variable)
            if gradient is not None and np.prod(variable.shape) <= _LARGEST_GRADIENT:
                self._facts.setdefault(("gradient", key), {})
                self._backend.tap(gradient, functools.partial(self._keep_gradient, key))
        self._follower.recorder.keep_weights()
        result = original(optimizer, *given, **keywords)
        self._follower.end_own_step()
        return result

    def use(self, optimizer: Any) -> None:
        """Note an optimizer, and the features that it has switched on."""
        if not any(optimizer is each for each in self.optimizers):
            self.optimizers.append(optimizer)
            self._seen.uses.add(type(optimizer).__name__)
            self._seen.uses.update(name for name in _OPTIONS if getattr(optimizer, name, None))
