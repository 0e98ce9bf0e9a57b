"""What two replicas log is what one device logs. Run it with the repairs."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
alone = tf.distribute.get_strategy()
layers = keras.layers
x = np.random.default_rng(0).uniform(size=(9, 2)).astype("float32")
y = (x[:, :1] > 0.3).astype("float32")


class Penalised(layers.Layer):
    def call(self, inputs):
        self.add_loss(keras.ops.mean(inputs**2))
        return inputs


def model_on(where, loss="mse", *first, **options):
    with where.scope():
        dense = layers.Dense(1, "sigmoid", kernel_initializer="ones", **options)
        model = keras.Sequential([keras.Input((2,)), *first, dense])
        metrics = [keras.metrics.TruePositives(name="hits"), keras.metrics.Precision(name="share")]
        model.compile("sgd", loss, metrics=metrics, jit_compile=False)
    return model


def logged(model):
    seen = []
    keep = keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: seen.append(dict(logs)))
    model.fit(x[:8], y[:8], batch_size=4, shuffle=False, callbacks=[keep], verbose=0)
    for call in (model.train_on_batch, model.test_on_batch):
        seen += [call(x, y, return_dict=True), model.get_metrics_result()]
    return [float(logs[name]) for logs in seen for name in ("loss", "hits", "share")]


both = keras.regularizers.L2(0.1)
on_one, on_two = (
    logged(model_on(where, kernel_regularizer=both, activity_regularizer=both))
    for where in (alone, strategy)
)
np.testing.assert_allclose(on_two, on_one, 1e-5)

unreduced = keras.losses.MeanSquaredError(reduction="none")
on_one, on_two = (
    model_on(where, unreduced).fit(x[:8], y[:8], batch_size=4, shuffle=False, verbose=0).history
    for where in (alone, strategy)
)
np.testing.assert_allclose(on_two["loss"], on_one["loss"], 1e-5)

# The ninth row leaves the second replica without any.
history = model_on(strategy, "mse", Penalised()).fit(x, y, batch_size=4, verbose=0).history
assert np.isfinite(history["loss"]).all(), history
model = model_on(strategy, kernel_regularizer="l2")
history = model.fit(x, y, batch_size=1, verbose=0).history
assert np.isfinite(history["loss"]).all(), history

for where in (alone, strategy):
    model = model_on(where)
    model.fit(((x[:4], y[:4]) for _ in range(10)), shuffle=False, verbose=0)
    assert model.optimizer.iterations.numpy() == 10


def stepped(where, loss, *first, **options):
    model = model_on(where, loss, *first, **options)
    logs = [call(x, y)[0] for call in (model.train_on_batch, model.test_on_batch)]
    model.fit(x[:8], y[:8], batch_size=4, shuffle=False, verbose=0)
    return np.concatenate([logs, *map(np.ravel, model.get_weights())])


summed = keras.losses.MeanSquaredError(reduction="sum")
for loss in (summed, lambda a, b: keras.losses.mean_absolute_error(a, b) + 0 * summed(a, b)):
    np.testing.assert_allclose(stepped(strategy, loss), stepped(alone, loss), 1e-5)
unreduced = keras.losses.MeanSquaredError(reduction="none")
np.testing.assert_allclose(stepped(strategy, unreduced), stepped(alone, unreduced), 1e-5)


def logs_of_two_outputs(where):
    with where.scope():
        inputs = keras.Input((2,))
        outputs = [layers.Dense(1, kernel_initializer="ones", name=name)(inputs) for name in "ab"]
        model = keras.Model(inputs, outputs)
        model.compile("sgd", [unreduced, unreduced], jit_compile=False)
    return model.evaluate(x[:8], (y[:8], 2 * y[:8]), verbose=0)


np.testing.assert_allclose(logs_of_two_outputs(strategy), logs_of_two_outputs(alone), 1e-5)
half = {"activity_regularizer": "l1", "dtype": "mixed_float16"}
np.testing.assert_allclose(stepped(strategy, "mse", **half), stepped(alone, "mse", **half), 1e-2)


def in_float8(where, optimizer):
    with where.scope():
        model = keras.Sequential([keras.Input((2,)), layers.Dense(1, kernel_initializer="ones")])
        model.quantize("float8")
        model.compile(optimizer(), "mse", jit_compile=False)
    model.fit(x[:8], y[:8], batch_size=4, shuffle=False, verbose=0)
    return np.concatenate([np.ravel(each) for each in model.get_weights()])


for make in (keras.optimizers.SGD, lambda: keras.optimizers.SGD(gradient_accumulation_steps=2)):
    np.testing.assert_allclose(in_float8(strategy, make), in_float8(alone, make), 2e-3)


def clipped_rows(where):
    with where.scope():
        table = layers.Embedding(4, 1, embeddings_initializer="ones")
        model = keras.Sequential([keras.Input((), dtype="int32"), table])
        model.compile(keras.optimizers.SGD(1.0, clipnorm=0.1), "mse", jit_compile=False)
    model.train_on_batch(np.arange(4), y[:4] + 2)
    return model.get_weights()[0]


np.testing.assert_allclose(clipped_rows(strategy), clipped_rows(alone), 1e-5)
