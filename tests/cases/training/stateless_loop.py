"""A loop in JAX's own style, which donates its state. The argument is the activation."""

import functools, os, sys
os.environ["KERAS_BACKEND"] = "jax"
import jax, keras, numpy as np

model = keras.Sequential([
    keras.Input((3,)),
    keras.layers.Dense(4, sys.argv[1], name="hidden"),
    keras.layers.BatchNormalization(name="norm"),
    keras.layers.Dropout(0.2),
    keras.layers.Dense(1),
])
optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
optimizer.build(model.trainable_variables)


def loss_of(weights, others, x, y):
    guess, others = model.stateless_call(weights, others, x, training=True)
    return ((guess - y) ** 2).mean(), others


@functools.partial(jax.jit, donate_argnums=0)
def step(state, x, y):
    weights, others, moments = state
    gradients, others = jax.grad(loss_of, has_aux=True)(weights, others, x, y)
    weights, moments = optimizer.stateless_apply(moments, gradients, weights)
    return weights, others, moments


groups = model.trainable_variables, model.non_trainable_variables, optimizer.variables
state = tuple([each.value for each in group] for group in groups)
rows = np.random.default_rng(0).normal(size=(100, 8, 4)).astype("float32")
for batch in rows:
    state = step(state, batch[:, :3] / 10, batch[:, 3:])
