"""Subclassed models, custom steps and custom loops."""

import probekit
import keras

from ._case import (
    BACKEND,
    BATCH,
    ON_TENSORFLOW,
    PASSES,
    ROWS,
    Case,
    X,
    Y,
    batches,
    network,
    ops,
    share,
    tf,
)


def _subclassed(**methods) -> Case:
    inputs = keras.Input((4,))
    return Case(type("Custom", (keras.Model,), methods)(inputs, network()(inputs)))


def _summed_error(model, x, y):
    """Gradients are summed over replicas, so each divides by the whole batch."""
    return tf.reduce_sum(tf.square(model(x, training=True) - y)) / BATCH


def _descend(model, loss_of):
    with tf.GradientTape() as tape:
        loss = loss_of()
    weights = model.trainable_weights
    model.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss


def _tensorflow_loop(case, model) -> dict:
    strategy = model.distribute_strategy

    @tf.function
    def step(batch):
        losses = strategy.run(_descend_on, args=(model, *batch))
        return strategy.reduce("SUM", losses, axis=None)

    data = strategy.experimental_distribute_dataset(batches(times=PASSES))
    return {"loss": [step(batch).numpy() for batch in data]}


def _descend_on(model, x, y):
    return _descend(model, lambda: _summed_error(model, x, y))


def _each_batch():
    return [(X[at : at + BATCH], Y[at : at + BATCH]) for at in [*range(0, ROWS, BATCH)] * PASSES]


def _jax_descend(model, loss_of, weights, others, moments, x):
    import jax

    def forward(weights):
        outputs, changed = model.stateless_call(weights, others, x, training=True)
        return loss_of(outputs), (outputs, changed)

    (loss, (outputs, changed)), gradients = jax.value_and_grad(forward, has_aux=True)(weights)
    weights, moments = model.optimizer.stateless_apply(moments, gradients, weights)
    return loss, outputs, (weights, changed, moments)


def _jax_loop(case, model) -> dict:
    import jax

    if not model.optimizer.built:
        raise probekit.Verdict("unsupported", "a stateless step needs an optimizer that is built")

    @jax.jit
    def step(state, x, y):
        return _jax_descend(model, lambda guess: ops.sum(ops.square(guess - y)) / BATCH, *state, x)

    groups = (model.trainable_variables, model.non_trainable_variables, model.optimizer.variables)
    state, losses = [[variable.value for variable in group] for group in groups], []
    for batch in _each_batch():
        if spread := keras.distribution.distribution():
            mesh = model.weights[0].value.sharding.mesh
            rows = jax.sharding.PartitionSpec(spread.device_mesh.axis_names[0])
            batch = jax.device_put(batch, jax.sharding.NamedSharding(mesh, rows))
        loss, _, state = step(state, *batch)
        losses.append(loss)
    for group, values in zip(groups, state):
        for variable, value in zip(group, values):
            variable.assign(value)
    return {"loss": losses}


def _torch_descend(model, loss) -> None:
    import torch

    model.zero_grad()
    loss.backward()
    weights = model.trainable_weights
    with torch.no_grad():
        model.optimizer.apply([weight.value.grad for weight in weights], weights)


def _torch_loop(case, model) -> dict:
    """The wrapper averages the processes' gradients, so each divides by its own rows."""
    import torch

    several = probekit.processes() > 1
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if several else model
    for batch in _each_batch():
        x, y = (ops.convert_to_tensor(share(array)) for array in batch)
        _torch_descend(model, ops.sum(ops.square(wrapped(x, training=True) - y)) / len(x))
    return {}


def _tensorflow_step(self, data):
    x, y = data
    _descend(self, lambda: self.compute_loss(x, y, self(x, training=True)))
    return self.compute_metrics(x, y, self(x), None)


def _jax_step(self, state, data):
    (x, y), (*learned, counts) = data, state
    _, outputs, learned = _jax_descend(
        self, lambda guess: self.compute_loss(x, y, guess), *learned, x
    )
    with keras.StatelessScope(list(zip(self.metrics_variables, counts))) as scope:
        logs = self.compute_metrics(x, y, outputs, None)
    return logs, (*learned, [scope.get_current_value(each) for each in self.metrics_variables])


def _torch_step(self, data):
    x, y = data
    outputs = self(x, training=True)
    _torch_descend(self, self.compute_loss(x, y, outputs))
    return self.compute_metrics(x, y, outputs, None)


def built_by_fit():
    """A subclassed model that makes its weights when it first sees data."""

    class Late(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(2, kernel_initializer=keras.initializers.Constant(0.5))

        def call(self, inputs):
            return self.dense(inputs)

    return Case(Late(), learns=False)


def train_step():
    """As the guides write it, with compute_loss and compute_metrics."""
    step = {"tensorflow": _tensorflow_step, "jax": _jax_step, "torch": _torch_step}[BACKEND]
    case = _subclassed(train_step=step)
    case.compile = {"metrics": ["mae"]}
    case.compared = ("weights", "optimizer state", "predictions")
    return case


def compute_loss():
    def loss(self, x=None, y=None, y_pred=None, sample_weight=None, *rest, **more):
        # TensorFlow sums the replicas' gradients, and PyTorch averages them.
        return ops.sum(ops.abs(y_pred - y)) / (BATCH if ON_TENSORFLOW else len(y))

    case = _subclassed(compute_loss=loss)
    case.compared = ("weights", "optimizer state", "predictions")
    return case


def predict_step():
    def step(self, data):
        return {"twice": 2 * self(data), "rows": data}

    def jax_step(self, state, data):
        outputs, others = self.stateless_call(*state, data)
        return {"twice": 2 * outputs, "rows": data}, others

    case = _subclassed(predict_step=jax_step if BACKEND == "jax" else step)
    case.predict_on = X
    return case


def custom_loop():
    """The optimizer makes its variables in the first step."""
    loop = {"tensorflow": _tensorflow_loop, "jax": _jax_loop, "torch": _torch_loop}[BACKEND]
    return Case(optimizer=keras.optimizers.Adam(0.05), train=loop)


def custom_loop_built():
    """The way round for custom loops: build the optimizer inside the scope."""
    case = custom_loop()
    case.optimizer.build(case.model.trainable_weights)
    return case
