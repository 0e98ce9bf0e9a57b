# /// script
# dependencies = ["jax"]
#
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/20763"
# means = "The way out on JAX, data parallelism with mixed precision, does not train."
# role = "alternative"
# env = { KERAS_BACKEND = "jax" }
# gpu-dependencies = ["jax[cuda12]"]
# ///
"""Keras on JAX, always compiled by XLA, must train in mixed precision as on one device."""

import probekit
import keras
import numpy as np


def train(run: probekit.Run) -> float:
    with run.scope():
        keras.mixed_precision.set_global_policy("mixed_float16")
        keras.utils.set_random_seed(0)
        hidden = keras.layers.Dense(16, activation="relu")
        model = keras.Sequential([keras.Input((8,)), hidden, keras.layers.Dense(4)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(optimizer=keras.optimizers.Adam(0.01), loss=loss, jit_compile=True)
    x = np.random.default_rng(0).normal(size=(192, 8)).astype("float32")
    data = run.data(x, x[:, :4].argmax(axis=1), batch_size=48)
    fitted = model.fit(**data, epochs=3, shuffle=False, verbose=0)
    run.check_mirrored(model)
    run.check("did not train", fitted.history["loss"][-1] < fitted.history["loss"][0])
    return fitted.history["loss"][-1]


def probe(run: probekit.Run) -> None:
    if probekit.backend() != "jax":
        run.unsupported("only Keras 3 runs on JAX")
    loss = train(run)
    expected = train(run.one_replica()) if run.replicas > 1 else loss
    run.observe(expected=expected, loss=loss)
    run.check_close("wrong loss", loss, expected, tolerance=0.02)


if __name__ == "__main__":
    probekit.main(probe)
