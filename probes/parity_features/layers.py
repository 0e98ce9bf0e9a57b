"""Layers with state, or with unusual gradients."""

import keras
import numpy as np

from ._case import BACKEND, BATCH, PASSES, ROWS, Case, X, as_arrays, network, sgd


def batch_norm():
    """Only its moving statistics are compared: each replica normalises by its own rows.

    Every pair of rows has the batch's mean, so the shares' variances average to the batch's.
    """
    spread = np.repeat(np.abs(X[::2]), 2, axis=0) * np.tile([[1], [-1]], (ROWS // 2, 1))
    x = (spread + 3).astype("float32")
    mean, variance = np.zeros(4), np.ones(4)
    for start in [*range(0, ROWS, BATCH)] * PASSES:
        rows = x[start : start + BATCH]
        mean, variance = (mean + rows.mean(axis=0)) / 2, (variance + rows.var(axis=0)) / 2
    return _statistics_only(x, [mean, variance])


def batch_norm_mean():
    """Where the shares' means differ, only the moving mean can be compared."""
    case = _statistics_only(X, [])
    norm = case.model.layers[0]
    case.compared = ("logs",)
    case.train = lambda case, model: _then_mean(case, model, norm)
    return case


def _then_mean(case, model, norm) -> dict:
    model.fit(**as_arrays(X, case.y), shuffle=False, verbose=0)
    return {"moving mean": norm.moving_mean.numpy()}


def _statistics_only(x, arithmetic) -> Case:
    norm = keras.layers.BatchNormalization(momentum=0.5, center=False, scale=False)
    case = Case(network(norm), keras.optimizers.SGD(0.0), x=x, learns=False)
    case.compared = ("weights", "predictions")
    case.arithmetic = arithmetic
    return case


def batch_norm_synchronized():
    """JAX has no such option, since its batch norm always sees the whole batch."""
    options = {} if BACKEND == "jax" else {"synchronized": True}
    return Case(network(keras.layers.BatchNormalization(momentum=0.5, **options)))


def spectral_norm():
    wrapped = keras.layers.SpectralNormalization(keras.layers.Dense(4))
    case = Case(network(wrapped))
    wrapped.non_trainable_weights[0].assign([[0.5, -0.5, 0.5, 0.5]])
    return case


def adapted_normalization():
    layer = keras.layers.Normalization()
    layer.adapt(X)
    return Case(network(layer))


def dropout_is_off_when_predicting():
    """Its random draws rightly differ between replica counts, so it is not allowed to learn."""
    model = network(keras.layers.Dropout(0.5), keras.layers.GaussianNoise(1.0))
    return Case(model, keras.optimizers.SGD(0.0), compared=("weights", "predictions"), learns=False)


def constraint():
    return Case(network(kernel_constraint=keras.constraints.MaxNorm(0.5)))


def recurrent():
    return Case(network(keras.layers.Reshape((2, 2)), keras.layers.LSTM(2)))


def lora():
    return Case(network(lora_rank=2), sgd())
