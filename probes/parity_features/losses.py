"""Losses, their reductions, and metrics with unusual state."""

import keras

from ._case import BINARY, CLASSES, WEIGHTS, Case, network, ops, sgd


def _measured(*metrics, **options) -> Case:
    return Case(compile={"metrics": list(metrics)}, **options)


def _classifier(*metrics) -> Case:
    model, loss = network(activation="softmax"), "sparse_categorical_crossentropy"
    return _measured(*metrics, model=model, loss=loss, y=CLASSES)


def _with_penalty(penalty) -> Case:
    class Penalised(keras.layers.Layer):
        def call(self, inputs):
            self.add_loss(penalty(inputs))
            return inputs

    return Case(network(keras.layers.Dense(4), Penalised()))


def loss_function():
    return Case(loss=lambda truth, guess: ops.mean(ops.square(truth - guess), axis=-1))


def scalar_loss_function():
    """A loss that has taken the mean over the batch itself."""
    return Case(loss=lambda truth, guess: ops.mean(ops.square(truth - guess)))


def reduction_sum():
    loss = keras.losses.MeanSquaredError(reduction="sum")
    return Case(optimizer=keras.optimizers.SGD(0.01), loss=loss)


def reduction_none():
    loss = keras.losses.MeanSquaredError(reduction="none")
    return Case(optimizer=keras.optimizers.SGD(0.01), loss=loss)


def reduction_mean_with_sample_weight():
    loss = keras.losses.MeanSquaredError(reduction="mean_with_sample_weight")
    return Case(loss=loss, fit={"sample_weight": WEIGHTS})


def kernel_regularizer():
    return Case(network(kernel_regularizer=keras.regularizers.L1L2(0.05, 0.05)))


def activity_regularizer():
    return Case(network(activity_regularizer=keras.regularizers.L2(0.05)))


def add_loss():
    return _with_penalty(lambda inputs: 0.1 * ops.mean(ops.square(inputs)))


def accuracy():
    return _classifier("accuracy", keras.metrics.SparseTopKCategoricalAccuracy(1, name="top"))


def confusion_metrics():
    metrics = (keras.metrics.AUC(name="area"), keras.metrics.Recall(name="found"))
    return _measured(*metrics, model=network(activation="sigmoid"), y=BINARY)


def f1_score():
    metric = keras.metrics.F1Score("macro", threshold=0.5, name="f1")
    return _measured(metric, model=network(activation="sigmoid"), y=BINARY)


def r2_score():
    return _measured(keras.metrics.R2Score(name="r2"), optimizer=sgd())


def intersection_over_union():
    return _classifier(keras.metrics.MeanIoU(2, sparse_y_pred=False, name="iou"))
