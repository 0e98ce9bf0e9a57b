# After keras-team/keras#20835.
import keras
import tensorflow as tf

inputs = {"a": keras.Input((1,), name="a"), "b": keras.Input((2,), name="b")}
net = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.Concatenate()(list(inputs.values()))))
net.export("served")
served = tf.saved_model.load("served")
print(served.serve({"a": tf.ones((1, 1)), "b": tf.ones((1, 2))}).shape)
