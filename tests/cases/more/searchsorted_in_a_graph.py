# After keras-team/keras#21465.
import keras
import tensorflow as tf


@tf.function(input_signature=[tf.TensorSpec([None])])
def place(edges):
    return keras.ops.searchsorted(edges, [0.5])


print(place(tf.constant([0.0, 1.0])))
