"""The arguments of compile, fit, evaluate and predict, and the calls for one batch."""

import probekit
import keras
import numpy as np

from ._case import (
    BATCH,
    BINARY,
    CLASSES,
    ENDLESS,
    ROWS,
    WEIGHTS,
    Case,
    X,
    Y,
    as_arrays,
    batches,
    fit,
    needs_one_process,
    network,
    share,
)


def _afterwards(read, **options) -> Case:
    """Fit, and then look at something else that the model gives."""
    return Case(train=lambda case, model: {**fit(case, model), "then": read(model)}, **options)


def _counting(train) -> Case:
    metrics = [keras.metrics.TruePositives(name="hits"), keras.metrics.Precision(name="precise")]
    model = network(activation="sigmoid")
    return Case(model, y=BINARY, compile={"metrics": metrics}, train=train)


def loss_weights():
    inputs = keras.Input((4,))
    outputs = {name: keras.layers.Dense(2, name=name)(inputs) for name in "ab"}
    options = {"loss_weights": {"a": 0.3, "b": 2.0}}
    losses = {"a": "mse", "b": "mae"}
    return Case(keras.Model(inputs, outputs), loss=losses, y={"a": Y, "b": -Y}, compile=options)


def run_eagerly():
    return Case(compile={"run_eagerly": True})


def steps_per_execution():
    """Four batches, so the second call has one left over."""
    return Case(compile={"steps_per_execution": 3})


def arrays():
    """The commonest calls. The last batch to predict has one row, so some replicas get none."""
    options = {"batch_size": BATCH, "initial_epoch": 1, "epochs": 3}
    return Case(fit=options, predict_on=X[: BATCH + 1])


def large_batch():
    return Case(fit={"batch_size": ROWS, "shuffle": True})  # One batch, so the order is no matter.


def sample_weight():
    return Case(compile={"weighted_metrics": ["mae"]}, fit={"sample_weight": WEIGHTS})


def class_weight():
    options = {"class_weight": {0: 0.5, 1: 3.0}}
    loss = "sparse_categorical_crossentropy"
    return Case(network(activation="softmax"), loss=loss, y=CLASSES, fit=options)


def validation_split():
    return Case(compile={"metrics": ["mae"]}, fit={"validation_split": 0.5})


def validation_data():
    options = {"validation_data": (X, -Y, WEIGHTS), "validation_batch_size": ROWS}
    if probekit.processes() > 1:
        options = {"validation_data": batches(X, -Y, WEIGHTS, size=ROWS)}
    return Case(fit={**options, "validation_freq": 2, "epochs": 2})


def steps_per_epoch():
    options = {"steps_per_epoch": 3, "validation_data": batches(), "validation_steps": 1}
    return Case(x=batches(times=ENDLESS), fit=options)


def evaluate():
    options = as_arrays(X, Y, sample_weight=WEIGHTS, return_dict=True, verbose=0)
    return _afterwards(lambda model: model.evaluate(**options), compile={"metrics": ["mae"]})


def steps():
    needs_one_process("each process predicts only its own share")

    def read(model):
        loss = model.evaluate(batches(), steps=1, verbose=0)
        return {"loss": loss, "outputs": model.predict(batches(), steps=1, verbose=0)}

    return _afterwards(read)


def train_on_batch():
    def train(case, model):
        rows = (slice(0, BATCH), slice(BATCH, ROWS))
        shares = ([share(array[each]) for array in (X, Y, WEIGHTS)] for each in rows)
        return {"loss": [model.train_on_batch(x, y, sample_weight=w) for x, y, w in shares]}

    return Case(train=train)


def test_on_batch():
    batch = share(X), share(Y), share(WEIGHTS)
    return _afterwards(lambda model: model.test_on_batch(*batch, return_dict=True))


def predict_on_batch():
    return _afterwards(lambda model: model.predict_on_batch(X))


def counts_on_batch():
    """What a metric that counts holds after train_on_batch."""

    def train(case, model):
        logs = model.train_on_batch(share(X), share(BINARY), return_dict=True)
        return {"returned": logs, "held": model.get_metrics_result()}

    return _counting(train)


def counts_in_batch_logs():
    """The logs that callbacks and the progress bar get after each batch."""

    def train(case, model):
        seen = []
        keep = keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: seen.append(dict(logs)))
        fit(case, model, callbacks=[keep])
        return {name: np.array([logs[name] for logs in seen]) for name in seen[0]}

    return _counting(train)


def counts_in_epoch_logs():
    return _counting(fit)
