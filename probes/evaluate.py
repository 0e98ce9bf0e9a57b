# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/19891"
# means = "evaluate() reports the first replica's share of each batch, not the whole batch."
# role = "silent"
# order = 2
# ///
"""`evaluate` must equal the loss worked out from the weights by hand."""

import probekit
import keras
import numpy as np


def uniform(shape: tuple[int, int], seed: int) -> np.ndarray:
    if probekit.backend() != "tensorflow":
        return np.random.default_rng(seed).uniform(-1, 1, shape).astype("float32")
    import tensorflow as tf

    return tf.random.uniform(shape, -1, 1, seed=seed).numpy()  # As in the report.


def probe(run: probekit.Run) -> None:
    scope = run.scope()
    keras.utils.set_random_seed(0)
    x, y = uniform((12, 1), seed=0), uniform((12, 10), seed=1)
    if len(x) % run.replicas:
        run.skip("12 rows do not split evenly")
    with scope:
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(10)])
        model.compile(loss="mse", jit_compile=probekit.jit_compile())
    loss = model.evaluate(**run.data(x, y, batch_size=12), verbose=0)

    # Not `predict`: up to Keras 3.2.1 it is itself wrong under a strategy.
    kernel, bias = model.get_weights()
    expected = np.mean((x @ kernel + bias - y) ** 2)
    run.observe(expected=expected, loss=loss)
    run.check_close("wrong loss", loss, expected)
    run.check_mirrored(model)


if __name__ == "__main__":
    probekit.main(probe)
