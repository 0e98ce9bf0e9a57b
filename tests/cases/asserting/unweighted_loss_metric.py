"""After keras-team/keras#20343: the loss reported for an output is not weighted."""
import keras
import numpy as np

x = keras.Input((1,))
net = keras.Model(x, [keras.layers.Identity(name="left")(x), keras.layers.Identity(name="right")(x)])
net.compile("sgd", ["mse", "mse"], loss_weights=[0.1, 1.0])
zeros = np.zeros((2, 1))
logs = net.evaluate(zeros + 1, [zeros, zeros], verbose=0, return_dict=True)
assert abs(logs["left_loss"] - 1) < 1e-4, "an output's loss is reported with its weight"
