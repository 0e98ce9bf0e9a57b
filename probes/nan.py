# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/21061"
# means = "The loss and metrics that fit() reports go wrong, then become NaN."
# role = "silent"
# order = 1
#
# [[tool.kerasect.reported]]
# api = "keras"
# keras = "3.10"
# devices = "gpu"
# outcome = "fail"
# claim = "One user still sees NaN on 4 GPUs."
# link = "https://github.com/keras-team/keras/issues/21061"
# ///
"""An identity model that maps ones to targets of zero has a squared error of exactly 1."""

import probekit
import keras
import numpy as np

STEPS = 200  # Broken releases take 120 steps to overflow on two replicas.


def data(run: probekit.Run) -> dict:
    x = np.ones((128 * STEPS, 1), "float32")
    if probekit.backend() != "tensorflow":
        return run.data(x, 0 * x, batch_size=128)
    import tensorflow as tf

    return {"x": tf.data.Dataset.from_tensors((x[:128], 0 * x[:128])).repeat(STEPS)}


def identity():
    if probekit.backend() == "tensorflow":
        return keras.layers.Activation("linear"), "sgd"
    # PyTorch distributes no model without a weight, and on JAX a weight shows where it ran.
    layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    return layer, keras.optimizers.SGD(0.0)


def probe(run: probekit.Run) -> None:
    with run.scope():
        layer, optimizer = identity()
        inputs = keras.Input((1,))
        model = keras.Model(inputs, layer(inputs))
        model.compile(optimizer=optimizer, loss="mse", jit_compile=probekit.jit_compile())
    losses = []
    keep = keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: losses.append(logs["loss"]))
    loss = model.fit(**data(run), verbose=0, shuffle=False, callbacks=[keep]).history["loss"][-1]

    run.observe(expected=1.0, loss=loss, steps=len(losses))
    if not np.isfinite(losses).all():
        run.observe(finite_steps=np.isfinite(losses).sum())
    run.check("loss is NaN", np.isfinite(loss), f"expected 1.0, saw {loss}")
    run.check_close("wrong loss", loss, 1.0)
    run.check_mirrored(model)


if __name__ == "__main__":
    probekit.main(probe)
