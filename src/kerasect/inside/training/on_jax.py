"""The recorder on JAX, where replicas come from `DataParallel`."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..patches import calling_file, replace
from .backend import Backend
from .following import Follower

jax: Any = importlib.import_module("jax")


class Jax(Backend):
    """The `Backend` for JAX."""

    def install(self, follower: Follower) -> None:
        """Watch stateless loops, and give a `DataParallel` as many devices as this run has."""
        super().install(follower)
        # Each logical CPU holds a thread while it waits for a callback, which needs one more.
        threads = 2 * follower.job.settings["device_count"] + (os.cpu_count() or 1)
        os.environ["PJRT_NPROC"] = str(threads)
        self._moved: dict[int, tuple[Any, Any]] = {}
        """Each variable for which a stateless call has returned new values, with those."""
        replace(jax, "jit", self._jit)
        replace(self._keras.layers.Layer, "stateless_call", self._stateless_call)
        replace(self._keras.optimizers.Optimizer, "stateless_apply", self._stateless_apply)
        if self._follower.plan["across"] == "replicas":
            replace(self._keras.distribution.DataParallel, "__init__", self._make_distribution)

    def hurry(self) -> None:
        """Compile with XLA's cheapest settings."""
        jax.config.update("jax_disable_most_optimizations", True)

    def give_replicas(self) -> None:
        """Set a `DataParallel` for the rest of the script, or until `clear_session`."""
        distributions = self._keras.distribution
        if distributions.distribution() is None:
            distributions.set_distribution(distributions.DataParallel())

    def begin(self, model: Any) -> None:
        """Also note how many devices the model is spread over."""
        super().begin(model)
        distribution = self._keras.distribution.distribution()
        self._seen.replicas = distribution.device_mesh.devices.size if distribution else 1

    def settle(self, model: Any) -> None:
        """During `fit`, the weights are not in their variables."""
        jax.effects_barrier()
        if model is not None:
            model.jax_state_sync()

    def tap(self, tensor: Any, keep: Callable[[Any], None]) -> None:
        """Have `keep` called from the compiled step."""
        if self.is_plain(tensor):
            values = jax.lax.stop_gradient(tensor).astype("float32")
            jax.debug.callback(lambda array: keep(np.asarray(array)), values)

    def is_plain(self, tensor: Any) -> bool:
        """Sparse arrays are of another class."""
        return isinstance(tensor, (jax.Array, np.ndarray))

    def read(self, variable: Any) -> Any:
        """A variable's values, also while a step is being traced."""
        with jax.ensure_compile_time_eval():
            return super().read(variable)

    def write(self, variable: Any, values: Any) -> None:
        """Assign at once, and not in each run of a step that is being traced."""
        with jax.ensure_compile_time_eval():
            variable.assign(values)

    def copies(self, variable: Any) -> list[Any]:
        """A variable that is cut into parts has none, nor has one that is still on the host."""
        held = variable.value
        if not (isinstance(held, jax.Array) and held.is_fully_replicated):
            return []
        with jax.ensure_compile_time_eval():
            return [np.asarray(shard.data) for shard in held.addressable_shards]

    def _jit(self, original: Any, *given: Any, **named: Any) -> Any:
        """A step of the script's own loop ends when its compiled function returns."""
        compiled = original(*given, **named)
        if not calling_file().startswith(self._follower.job.source):
            return compiled
        if not hasattr(compiled, "lower"):  # It was given only options, and is a decorator.
            return functools.partial(self._jit, compiled)

        @functools.wraps(compiled)
        def watched(*arguments: Any, **keywords: Any) -> Any:
            return self._ending_a_step(compiled(*arguments, **keywords))

        for name in {*dir(compiled)} & {"lower", "trace", "eval_shape", "clear_cache"}:
            setattr(watched, name, getattr(compiled, name))
        return watched

    def _stateless_call(self, original: Any, layer: Any, *given: Any, **named: Any) -> Any:
        if self._seen.in_step or len(given) < 2:
            return original(layer, *given, **named)
        weights, others, *inputs = given
        self._follower.recorder.keep_weights()
        self._follower.recorder.flow.note_batch([self._keras.tree.flatten(inputs)])
        weights = list(
            map(self._follower.recorder.weights.jittered, layer.trainable_variables, weights)
        )
        with self.in_step():
            outputs, changed, *losses = original(layer, weights, others, *inputs, **named)
        return outputs, self._undone(layer.non_trainable_variables, others, changed), *losses

    def _stateless_apply(self, original: Any, optimizer: Any, *given: Any, **named: Any) -> Any:
        if self._seen.in_step:
            return original(optimizer, *given, **named)
        # One that no layer has made is new here, and has no values of its own inside the call.
        for variable in optimizer._trainable_variables:
            self._follower.recorder.weights.follow(variable)
        self._follower.recorder.keep_weights()
        with self.in_step():
            weights, state = original(optimizer, *given, **named)
        self._watch(optimizer.variables, state)
        before = named["trainable_variables"] if len(given) < 3 else given[2]
        weights = self._undone(optimizer._trainable_variables, before, weights)
        return self._ending_a_step((weights, state))

    def _undone(self, variables: Any, before: Any, after: Any) -> list[Any]:
        """Note the new values, and give the script the old ones. Seeds and counts move on."""
        self._watch(variables, after)
        olds = map(self.constant, before)
        return [old if "float" in str(new.dtype) else new for old, new in zip(olds, after)]

    def _watch(self, variables: Any, values: Any) -> None:
        def keep(variable: Any, value: Any) -> None:
            self._moved[id(variable)] = variable, np.array(value)

        for variable, value in zip(variables, values):
            own = jax.lax.stop_gradient(self.constant(value))
            jax.debug.callback(functools.partial(keep, variable), own)

    def _ending_a_step(self, result: Any) -> Any:
        """Put what was computed into the variables, where the recorder looks for it."""
        is_traced = any(
            isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves(result)
        )
        if not (is_traced or self._seen.in_step):
            jax.effects_barrier()
            moved, self._moved = self._moved, {}
            for variable, values in moved.values():
                self.write(variable, values)
            self._follower.end_own_step()
        return result

    def _make_distribution(self, original: Any, distribution: Any, *_: Any, **__: Any) -> None:
        count = self._follower.plan["replicas"] or 1
        original(distribution, devices=self._keras.distribution.list_devices()[:count])


BACKEND = Jax
