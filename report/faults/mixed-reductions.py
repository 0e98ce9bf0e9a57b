"""Under MirroredStrategy, a reduced loss counts half as much beside an unreduced one."""

import keras
import numpy as np
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))

with strategy.scope():
    inputs = keras.Input((1,))
    heads = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in range(2)]
    model = keras.Model(inputs, [head(inputs) for head in heads])
    unreduced = keras.losses.MeanSquaredError(reduction="none")
    model.compile(optimizer=keras.optimizers.SGD(0.1), loss=[unreduced, "mse"])

# Keras adds the second loss to each row of the first, so on one device both heads step alike.
x = np.ones((2, 1), "float32")
model.fit(x, (0 * x, 0 * x), verbose=0)
expected, got = (1 - weight.item() for weight in model.get_weights())
print(f"expected {expected:g}, got {got:g}")
assert np.allclose(got, expected)
