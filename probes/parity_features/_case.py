"""A small training run, with a default for everything that a feature does not change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import probekit
import keras
import numpy as np

BACKEND = probekit.backend()
ON_TENSORFLOW = BACKEND == "tensorflow"
if ON_TENSORFLOW:  # Keras 2 has neither keras.ops nor keras.tree.
    import tensorflow as tf

    tree = tf.nest
    ops = SimpleNamespace(
        abs=tf.abs,
        cast=tf.cast,
        convert_to_tensor=tf.constant,
        mean=tf.reduce_mean,
        square=tf.square,
        sum=tf.reduce_sum,
    )
else:
    tf, tree, ops = None, keras.tree, keras.ops

ROWS, BATCH, PASSES = 24, 12, 2
_random = np.random.default_rng(0)
# Rows grow along each batch, so that no two replicas' shares are alike.
_trend = np.tile(np.linspace(0.5, 1.5, BATCH), ROWS // BATCH)[:, None]
X = (_random.normal(size=(ROWS, 4)) * _trend + _trend - 1).astype("float32")
Y = (X[:, :2] * [2, -1] + _random.normal(size=(ROWS, 2))).astype("float32")
CLASSES = (Y[:, 0] > 0).astype("int32")
BINARY = (Y > 0).astype("float32")
TOKENS = _random.integers(1, 8, (ROWS, 3)).astype("int32")
WEIGHTS = (_trend[:, 0] ** 2).astype("float32")
NEED_ARRAYS = {"batch_size", "sample_weight", "validation_split"}
ENDLESS = -1
EVERYTHING = ("weights", "optimizer state", "logs", "predictions")


def needs_tensorflow(what: str) -> None:
    if not ON_TENSORFLOW:
        raise probekit.Verdict("unsupported", f"only TensorFlow has {what}")


def needs_one_process(reason: str) -> None:
    if probekit.processes() > 1:
        raise probekit.Verdict("unsupported", reason)


def scope_of(model):
    """To make more variables in. On other backends the distribution is still in force."""
    return model.distribute_strategy.scope() if ON_TENSORFLOW else contextlib.nullcontext()


def network(*front, outputs: int = 2, activation=None, shape=(4,), dtype=None, **hidden):
    """Some layers, a hidden dense layer with these options, and an output layer."""
    middle = keras.layers.Dense(3, activation="tanh", use_bias=False, **hidden)
    last = keras.layers.Dense(outputs, activation=activation)
    return keras.Sequential([keras.Input(shape, dtype=dtype), *front, middle, last])


def sgd(**options):
    return keras.optimizers.SGD(0.1, **options)


def batches(*arrays, times: int = 1, size: int = BATCH):
    """A dataset of the backend's usual kind, which goes through the rows `times` times."""
    arrays = arrays or (X, Y)
    if not ON_TENSORFLOW:
        times = 4 if times == ENDLESS else times  # More than any feature takes.
        repeated = tree.map_structure(lambda array: np.concatenate([array] * times), arrays)
        return probekit.batches(*repeated, batch_size=size)
    # Tuning a pipeline costs more than all of the training here.
    plain = tf.data.Options()
    plain.autotune.enabled = False
    plain.experimental_optimization.apply_default_optimizations = False
    plain.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    data = tf.data.Dataset.from_tensor_slices(arrays).batch(size).with_options(plain)
    return data if times == 1 else data.repeat(times)


def as_arrays(x, y, **options) -> dict:
    """Arguments for `fit` or `evaluate`: arrays, unless several processes need a dataset."""
    options = {"batch_size": BATCH, **options}
    if probekit.processes() == 1 or "validation_split" in options:
        return {"x": x, "y": y, **options}
    weights = [options.pop("sample_weight")] if "sample_weight" in options else []
    size = options.pop("batch_size")
    return {"x": batches(x, y, *weights, size=size), **options}


def share(array):
    """This process's rows of a batch, for the calls that Keras does not deal out."""
    if probekit.processes() == 1:
        return array
    return np.split(array, probekit.processes())[keras.distribution.distribution().data_shard_id]


def fit(case: Case, model, **more) -> dict:
    """Train, and return the history."""
    x, options = case.x, {"shuffle": False, "verbose": 0, **case.fit, **more}
    if isinstance(tree.flatten(x)[0], np.ndarray):
        if options.keys() & NEED_ARRAYS:
            return model.fit(**as_arrays(x, case.y, **options)).history
        # An epoch is dear under a strategy, so by default one holds all the passes.
        x = batches(x, case.y, times=1 if "epochs" in options else PASSES)
    return model.fit(x, **options).history


@dataclass
class Case:
    model: Any = field(default_factory=network)
    optimizer: Any = field(default_factory=sgd)
    loss: Any = "mse"
    x: Any = field(default_factory=lambda: X)
    y: Any = field(default_factory=lambda: Y)
    compile: dict = field(default_factory=dict)
    fit: dict = field(default_factory=dict)
    train: Callable[[Case, Any], dict] = lambda case, model: fit(case, model)
    """Runs outside the scope, and returns the values that a user would see."""
    predict_on: Any = None
    """What to give `predict`. Without it the model is called directly, which is cheaper."""
    compared: tuple[str, ...] = EVERYTHING
    tolerance: float = 2e-4
    learns: bool = True
    """Whether its trainable weights must have moved, or else nothing was tested."""
    arithmetic: list | None = None
    """Its first weights after training, worked out without Keras."""

    def compiled(self):
        random = np.random.default_rng(1)
        for weight in self.model.trainable_weights if self.arithmetic is None else ():
            if len(weight.shape) and "gamma" not in weight.name:
                weight.assign(random.normal(0, 0.5, weight.shape).astype("float32"))
        options = {"jit_compile": probekit.jit_compile(), **self.compile}
        self.model.compile(optimizer=self.optimizer, loss=self.loss, **options)
        return self.model

    def predictions(self):
        if "predictions" not in self.compared:
            return None
        if self.predict_on is not None:
            size = {"batch_size": BATCH} if isinstance(self.predict_on, np.ndarray) else {}
            return self.model.predict(self.predict_on, verbose=0, **size)
        arrays = isinstance(tree.flatten(self.x)[0], np.ndarray)
        return self.model(tree.map_structure(ops.convert_to_tensor, self.x if arrays else X))


def linear_case(change=lambda gradient: gradient, every: int = 1, decay: float = 0, **options):
    """Plain SGD on a linear model, whose weights can be worked out by hand.

    `change` is what the optimizer's `options` do to a gradient; it steps once in `every` batches.
    """
    kernel, gradients = np.full((4, 2), 0.5), []
    for start in [*range(0, ROWS, BATCH)] * PASSES:
        x, y = X[start : start + BATCH], Y[start : start + BATCH]
        gradients.append(2 * x.T @ (x @ kernel - y) / y.size)
        if len(gradients) % every == 0:
            kernel = kernel * (1 - 0.1 * decay) - 0.1 * change(np.mean(gradients[-every:], axis=0))
    start = keras.initializers.Constant(0.5)
    dense = keras.layers.Dense(2, use_bias=False, kernel_initializer=start)
    return Case(keras.Sequential([keras.Input((4,)), dense]), sgd(**options), arithmetic=[kernel])
