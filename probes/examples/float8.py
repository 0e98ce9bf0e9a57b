"""Under MirroredStrategy, each replica of a float8 layer keeps the largest of its own inputs."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))

with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.quantize("float8")
    model.compile(optimizer="sgd", loss="mse")

x = np.array([[1.0], [3.0]], "float32")
model.fit(x, x, shuffle=False, verbose=0)
copies = strategy.experimental_local_results(model.layers[0].inputs_amax_history.value)
expected, got = [3.0, 3.0], [float(copy.numpy().max()) for copy in copies]
print(f"expected {expected}, got {got}")
assert np.allclose(got, expected)
