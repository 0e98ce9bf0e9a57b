"""Every built-in optimizer, and each option that they share."""

import keras
import numpy as np

from ._case import (
    ON_TENSORFLOW,
    TOKENS,
    Case,
    batches,
    fit,
    linear_case,
    network,
    ops,
    scope_of,
    sgd,
    tf,
)


def _using(name: str, **options) -> Case:
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
    return Case(model, getattr(keras.optimizers, name)(learning_rate=0.05, **options))


def _shortened(gradient):
    return gradient * min(1, 0.5 / np.linalg.norm(gradient))


def _clipped(gradient):
    if ON_TENSORFLOW:
        return tf.clip_by_norm(gradient, 0.5)
    return gradient * 0.5 / ops.maximum(ops.sqrt(ops.sum(ops.square(gradient))), 0.5)


def momentum():
    return _using("SGD", momentum=0.9, nesterov=True)


def adadelta():
    return _using("Adadelta")


def adafactor():
    return _using("Adafactor")


def adagrad():
    return _using("Adagrad")


def adam():
    return _using("Adam")


def adamax():
    return _using("Adamax")


def adamw():
    return _using("AdamW", weight_decay=0.1)


def ftrl():
    return _using("Ftrl", l1_regularization_strength=0.01)


def lamb():
    return _using("Lamb")


def lion():
    return _using("Lion")


def muon():
    case = _using("Muon")
    case.tolerance = 2e-3  # Its Newton-Schulz steps magnify rounding.
    return case


def nadam():
    return _using("Nadam")


def rmsprop():
    return _using("RMSprop", momentum=0.5, centered=True)


def schedule_free_adamw():
    """Built beforehand: if `fit` builds it without a strategy, its state starts wrong."""

    def train(case, model):
        with scope_of(model):
            model.optimizer.build(model.trainable_weights)
        return fit(case, model)

    case = _using("ScheduleFreeAdamW")
    case.train = train
    return case


def multi_optimizer():
    chosen = keras.optimizers.OptimizerMap(sgd(), {".*bias": keras.optimizers.Adam(0.05)})
    return Case(optimizer=keras.optimizers.MultiOptimizer(chosen))


def learning_rate_schedule():
    schedule = keras.optimizers.schedules.ExponentialDecay(0.2, decay_steps=1, decay_rate=0.5)
    return Case(optimizer=keras.optimizers.SGD(learning_rate=schedule))


def weight_decay():
    return linear_case(decay=0.5, weight_decay=0.5)


def clipnorm():
    return linear_case(_shortened, clipnorm=0.5)


def global_clipnorm():
    return linear_case(_shortened, global_clipnorm=0.5)


def clipvalue():
    return linear_case(lambda gradient: np.clip(gradient, -0.3, 0.3), clipvalue=0.3)


def clipping_after_summing():
    """The way round for clipping: an optimizer that clips the sum of the replicas' gradients."""

    class ClippedSGD(keras.optimizers.SGD):
        def update_step(self, gradient, variable, *rest):
            super().update_step(_clipped(gradient), variable, *rest)

    case = linear_case(_shortened)
    case.optimizer = ClippedSGD(0.1)
    return case


def ema_overwrite():
    return Case(optimizer=sgd(use_ema=True, ema_momentum=0.5, ema_overwrite_frequency=2))


def loss_scale_factor():
    return linear_case(loss_scale_factor=64.0)


def gradient_accumulation():
    return linear_case(every=2, gradient_accumulation_steps=2)


def accumulation_with_everything():
    options = {"clipnorm": 0.1, "use_ema": True, "ema_overwrite_frequency": 2, "weight_decay": 0.1}
    case = _using("Adam", gradient_accumulation_steps=3, **options)
    # It ends on a whole step: in between, Keras keeps only a share of the sum on each replica.
    case.x = batches(times=3)
    return case


def _with_embedding(optimizer) -> Case:
    front = (keras.layers.Embedding(8, 2), keras.layers.Flatten())
    return Case(network(*front, shape=(3,), dtype="int32"), optimizer, x=TOKENS)


def sparse_gradients_adam():
    return _with_embedding(keras.optimizers.Adam(0.05))


def sparse_gradients_clipped():
    return _with_embedding(keras.optimizers.Adam(0.05, global_clipnorm=0.1))
