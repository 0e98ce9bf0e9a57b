# /// script
# [tool.kerasect]
# means = "Even on one device, a step does not give the value that arithmetic gives."
# role = "feature"
# main = false
# variants = [
#     "training_false", "after_training_false", "repeated_indices", "schedule_free",
#     "half_penalty", "frozen_wrapper", "half_top_k", "unreduced_penalty", "saved_penalty",
#     "quantized_spectral_norm", "integer_norm", "summed_activity", "running_logs",
# ]
# one-device = true
# order = 9
# ///
"""Each variant takes one step with no strategy, and reads one value that can be worked out."""

import tempfile

import probekit
import keras
import numpy as np

ROWS = np.array([[1.0], [3.0]], "float32")


def step(model, optimizer, x, loss="mse"):
    model.compile(optimizer=optimizer, loss=loss, jit_compile=probekit.jit_compile())
    model.train_on_batch(x, np.ones((len(x), 1), "float32"))


def reloaded(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.keras")
        return keras.models.load_model(f"{folder}/model.keras")


def moving_means():
    """Those in a base that is called with training=False, and after it.

    With no momentum, a batch norm that trains holds the mean of its last input.
    """
    inner, later = (keras.layers.BatchNormalization(momentum=0.0, epsilon=1e-9) for _ in range(2))
    base = keras.Sequential([keras.Input((1,)), inner])
    inputs = keras.Input((1,))
    # What `later` gets does not depend on whether the base trains.
    zeros = keras.layers.Rescaling(0.0)(base(inputs, training=False))
    model = keras.Model(inputs, later(keras.layers.Add()([inputs, zeros])))
    step(model, keras.optimizers.SGD(0.0), ROWS)
    return [layer.moving_mean.numpy().item() for layer in (inner, later)]


def training_false():
    return "it trained", moving_means()[0], 0.0


def after_training_false():
    return "it did not train", moving_means()[1], ROWS.mean()


def repeated_indices():
    """Adam's first step is as long as its learning rate, whatever the gradient."""
    table = keras.layers.Embedding(2, 1, embeddings_initializer="zeros")
    model = keras.Sequential([keras.Input((1,), dtype="int32"), table, keras.layers.Flatten()])
    step(model, keras.optimizers.Adam(0.1), np.zeros((4, 1), "int32"))
    return "wrong step", model.get_weights()[0][0].item(), 0.1


def summed_activity():
    """The penalty is the mean over the rows, so the loss does not depend on the batch size."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.ActivityRegularization(l1=1.0)])
    model.compile(loss="mse", jit_compile=probekit.jit_compile())
    return "wrong penalty", float(model.test_on_batch(ROWS, ROWS)), ROWS.mean()


def running_logs():
    """The second call's loss is that of its own batch."""
    model = keras.Sequential([keras.Input((1,)), keras.layers.Rescaling(1.0)])
    model.compile(loss="mse", jit_compile=probekit.jit_compile())
    model.test_on_batch(ROWS, ROWS)
    return "wrong loss", float(model.test_on_batch(ROWS, ROWS + 2)), 4.0


def schedule_free():
    """Its first step is as long as its learning rate too."""
    if not hasattr(keras.optimizers, "ScheduleFreeAdamW"):
        raise probekit.Verdict("unsupported", "it has no ScheduleFreeAdamW")
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), dense])
    step(model, keras.optimizers.ScheduleFreeAdamW(0.1), ROWS)
    return "wrong weight", model.get_weights()[0].item(), 0.9


def half_penalty():
    """Only the penalty has a gradient, since the model is right already."""
    half = {"dtype": "mixed_float16", "activity_regularizer": keras.regularizers.L1(1.0)}
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones", **half)
    model = keras.Sequential([keras.Input((1,)), dense])
    step(model, keras.optimizers.SGD(0.25), np.ones((1, 1), "float32"))
    return "wrong weight", model.get_weights()[0].item(), 0.75


def frozen_wrapper():
    dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    frozen = keras.layers.TimeDistributed(dense, trainable=False)
    last = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1, 1)), frozen, keras.layers.Flatten(), last])
    step(model, keras.optimizers.SGD(0.1), ROWS[..., None])
    return "it trained", dense.get_weights()[0].item(), 1.0


def integer_norm():
    """The mean is 2 and the variance is 14 / 3."""
    norm = keras.layers.LayerNormalization(epsilon=1e-9)
    model = keras.Sequential([keras.Input((3,), dtype="int32"), norm])
    outputs = model.predict_on_batch(np.int32([[0, 1, 5]]))
    return "wrong output", outputs[0, 2].item(), 3 / (14 / 3) ** 0.5


def half_top_k():
    """The label is the largest output in the first row, and the smallest in the second."""
    model = keras.Sequential(
        [keras.Input((3,)), keras.layers.Rescaling(1.0, dtype="mixed_float16")]
    )
    metrics = [keras.metrics.TopKCategoricalAccuracy(2)]
    model.compile(loss="mse", metrics=metrics, jit_compile=probekit.jit_compile())
    outputs, labels = np.float32([[3, 2, 1], [1, 2, 3]]), np.float32([[1, 0, 0]] * 2)
    return "wrong accuracy", model.test_on_batch(outputs, labels)[1], 0.5


def unreduced_penalty():
    """The model is right already, so the penalty alone moves it, once or for each row."""
    penalty = {"kernel_initializer": "ones", "kernel_regularizer": keras.regularizers.L1(1.0)}
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, **penalty)])
    unreduced = keras.losses.MeanSquaredError(reduction="none")
    step(model, keras.optimizers.SGD(0.25), np.ones((2, 1), "float32"), unreduced)
    return "it did not train", model.get_weights()[0].item() < 1, True


def saved_penalty():
    penalised = keras.layers.ELU(activity_regularizer=keras.regularizers.L1(1.0))
    model = reloaded(keras.Sequential([keras.Input((1,)), penalised]))
    return "the penalty is lost", model.layers[0].activity_regularizer is not None, True


def quantized_spectral_norm():
    if not hasattr(keras.Model, "quantize"):
        raise probekit.Verdict("unsupported", "it cannot quantize")
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), keras.layers.SpectralNormalization(dense)])
    model.quantize("int8")
    outputs = [each.predict_on_batch(ROWS)[1].item() for each in (reloaded(model), model)]
    return "wrong output", *outputs


def probe(run: probekit.Run) -> None:
    run.used(1)
    name, seen, expected = globals()[run.variant or "training_false"]()
    run.observe(expected=expected, seen=seen)
    run.check_close(name, seen, expected)


if __name__ == "__main__":
    probekit.main(probe)
