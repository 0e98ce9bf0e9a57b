"""Run with `kerasect repair`'s module beside it."""

import importlib
import subprocess
import sys
import warnings

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
x = np.arange(16.0).reshape(8, 2)


def trained(strategy):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        layers = [keras.Input((2,)), keras.layers.BatchNormalization(), keras.layers.Dense(2)]
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.SGD(0.1, clipnorm=0.1), "mse", jit_compile=False)
    model.fit(x, x, batch_size=4, shuffle=False, verbose=0)
    return model


before, clip = trained(tf.distribute.get_strategy()), keras.optimizers.Optimizer._clip_gradients
measured, keras.__version__ = keras.__version__, "3.99.0"
with warnings.catch_warnings(record=True) as caught:
    import keras_repairs
assert "does nothing on Keras 3.99.0" in str(caught[0].message)
assert keras.optimizers.Optimizer._clip_gradients is clip

keras.__version__ = measured
importlib.reload(keras_repairs)
assert keras.optimizers.Optimizer._clip_gradients is not clip
after = trained(tf.distribute.get_strategy())
assert all(np.array_equal(a, b) for a, b in zip(before.get_weights(), after.get_weights()))

model = trained(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
model.save("model.keras")
np.save("outputs.npy", model(x))
LOAD = """
import sys, keras, numpy as np
outputs = keras.models.load_model("model.keras")(np.arange(16.0).reshape(8, 2))
assert np.allclose(outputs, np.load("outputs.npy")) and "keras_repairs" not in sys.modules
"""
subprocess.run([sys.executable, "-c", LOAD], check=True)

# Keras repeats most answers of predict_on_batch, but not an input that is handed back as it is.
rows = np.ones((2, 1), "float32")
with model.distribute_strategy.scope():
    given = keras.Input((1,))
    both = keras.Model(given, [keras.layers.Activation("linear")(given), 2 * given])
assert [answer.shape for answer in both.predict_on_batch(rows)] == [(2, 1), (2, 1)]
