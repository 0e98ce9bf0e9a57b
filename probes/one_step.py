# /// script
# [tool.kerasect]
# means = "A step on several replicas does not give the value that arithmetic gives."
# role = "feature"
# main = false
# variants = [
#     "logged_loss", "noise", "empty_share", "no_call", "summed_on_batch", "added_loss",
#     "float8", "clipping", "moving_mean", "overflow", "predict_on_batch", "test_on_batch",
#     "unreduced_loss", "batch_counts", "on_batch_counts", "uneven_batch", "empty_convolution",
#     "empty_f_score", "synchronized_losses", "unreduced_on_batch", "mixed_reductions",
# ]
# backends = ["tensorflow", "jax"]
# order = 8
# ///
"""Each variant reads one value after one step, so that a fault in another value cannot reach it.

Every replica gets one row. The rows are equal, and nothing is learned, unless that is the point.
"""

import probekit
import keras
import numpy as np


def fit(model, *arrays, batch_size=None, **options):
    """Go through the rows once, by default in one step, and return the logs."""
    size = batch_size or len(arrays[0])
    if probekit.backend() == "tensorflow":
        import tensorflow as tf

        plain = tf.data.Options()  # Tuning a pipeline costs more than the step does.
        plain.autotune.enabled = False
        plain.experimental_optimization.apply_default_optimizations = False
        plain.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        arrays = [tf.data.Dataset.from_tensor_slices(arrays).batch(size).with_options(plain)]
    else:
        options["batch_size"] = size
    history = model.fit(*arrays, shuffle=False, verbose=0, **options).history
    return {name: values[0] for name, values in history.items()}


def compiled(run, *front, width=1, start="ones", rate=0.0, clipnorm=None, loss="mse", counts=False):
    """A model that adds up its inputs, after the layers that the functions in `front` make."""
    with run.scope():
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer=start)
        model = keras.Sequential([keras.Input((width,)), *(make() for make in front), dense])
        model.compile(
            optimizer=keras.optimizers.SGD(rate, clipnorm=clipnorm),
            loss=loss,
            metrics=[keras.metrics.TruePositives(name="hits")] if counts else None,
            jit_compile=probekit.jit_compile(),
        )
    return model


def ones(run):
    return np.ones((run.replicas, 1), "float32")


def rising(run):
    """The rows 1, 3, 5 and so on."""
    return 2 * np.arange(run.replicas, dtype="float32").reshape(-1, 1) + 1


def expect(run, name, seen, expected):
    run.observe(expected=expected, seen=seen)
    run.check(name, np.shape(seen) == np.shape(expected), f"expected {expected}, saw {seen}")
    run.check_close(name, seen, expected)


def logged_loss(run):
    x = rising(run)
    expect(run, "wrong loss", fit(compiled(run), x, 0 * x)["loss"], np.mean(x**2))


def noise(run):
    """A weight stays untouched only if its input is dropped in every row."""
    width = 4000
    model = compiled(run, lambda: keras.layers.Dropout(0.5), width=width, start="zeros", rate=0.1)
    fit(model, np.ones((run.replicas, width), "float32"), ones(run))
    untouched, expected = np.mean(model.get_weights()[0] == 0), 0.5**run.replicas
    run.observe(expected=expected, seen=untouched)
    detail = f"expected {expected} of the inputs to be dropped in every row, saw {untouched}"
    # Chance moves that share by 0.008 at most, as a standard deviation.
    run.check("same masks", untouched < expected + 0.05, detail)
    run.check("too little is dropped", untouched > expected - 0.05, detail)


def empty_share(run):
    """The last batch has one row, so only the first replica gets any."""
    if probekit.backend() == "jax":
        run.unsupported("JAX takes only batches that split evenly")
    model = compiled(run, keras.layers.BatchNormalization, width=3, rate=0.01)
    x = np.random.default_rng(0).normal(size=(2 * run.replicas + 1, 3)).astype("float32")
    fit(model, x, x[:, :1], batch_size=2 * run.replicas)
    values = np.concatenate([np.ravel(weight) for weight in model.get_weights()])
    lost = np.sum(~np.isfinite(values))
    run.observe(expected=0, seen=lost)
    run.check("weights are not finite", lost == 0, f"{lost} of {len(values)} values")


def uneven_batch(run):
    """The first replica gets one row more than the others."""
    if probekit.backend() == "jax":
        run.unsupported("JAX takes only batches that split evenly")
    model, x = compiled(run, rate=0.1), np.ones((run.replicas + 1, 1), "float32")
    fit(model, x, 0 * x)
    # The size of the step is for `sync` to judge.
    run.check("did not train", model.get_weights()[0] < 1)


def empty_convolution(run):
    """As in `empty_share`, the last batch leaves a replica without rows."""
    if probekit.backend() == "jax":
        run.unsupported("JAX takes only batches that split evenly")
    layers = keras.layers
    # Which of the two raises depends on the release.
    image = (lambda: layers.Reshape((4, 1, 1)), lambda: layers.Conv2D(3, (2, 1)))
    sequence = (lambda: layers.Reshape((3, 3)), lambda: layers.SeparableConv1D(2, 2))
    front = (*image, *sequence, layers.Flatten)
    model, x = compiled(run, *front, width=4, rate=0.01), np.ones((run.replicas + 1, 4), "float32")
    fit(model, x, x[:, :1], batch_size=run.replicas)
    run.check(
        "weights are not finite", all(np.isfinite(each).all() for each in model.get_weights())
    )


def empty_f_score(run):
    """The same, where each step runs eagerly."""
    strategy = run.strategy()
    if not hasattr(keras.metrics, "F1Score"):
        run.unsupported("it has no F1Score")
    model, x = compiled(run), np.ones((run.replicas + 1, 1), "float32")
    with strategy.scope():
        model.compile("sgd", "mse", metrics=[keras.metrics.F1Score(name="f")], run_eagerly=True)
    expect(run, "wrong score", np.mean(fit(model, x, x, batch_size=run.replicas)["f"]), 1.0)


def no_call(run):
    """GANs and autoencoders often have a train_step, and no call of their own."""
    strategy = run.strategy()
    import tensorflow as tf

    class Shrinker(keras.Model):
        def __init__(self):
            super().__init__()
            dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
            self.inner = keras.Sequential([keras.Input((1,)), dense])

        def train_step(self, batch):
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss(tf.square(self.inner(batch[0]))[:, 0])
            weights = self.inner.trainable_weights
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
            return {"loss": loss}

    with strategy.scope():
        model = Shrinker()
        model.compile(optimizer=keras.optimizers.SGD(0.1), jit_compile=False)
    fit(model, ones(run))
    # The size of the step is for `sync` to judge.
    run.check("did not train", model.inner.get_weights()[0] < 1)


def summed_on_batch(run, loss=None):
    """Each row's gradient is 2, and the step is their sum."""
    model = compiled(run, rate=1.0, loss=loss or keras.losses.MeanSquaredError(reduction="sum"))
    model.train_on_batch(ones(run), 0 * ones(run))
    expect(run, "wrong step", 1 - model.get_weights()[0].item(), 2.0 * run.replicas)


def unreduced(run):
    if probekit.backend() != "tensorflow":
        run.unsupported("only TensorFlow trains on a loss that is not one number")
    return keras.losses.MeanSquaredError(reduction="none")


def unreduced_on_batch(run):
    summed_on_batch(run, unreduced(run))


def mixed_reductions(run):
    """Keras adds one output's mean loss to each row's loss of the other, so both step alike."""
    if keras.__version__.startswith("2"):
        run.unsupported("Keras 2 refuses such losses, on one device too")
    with run.scope():
        inputs = keras.Input((1,))
        heads = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in "ab"]
        model = keras.Model(inputs, [head(inputs) for head in heads])
        model.compile(keras.optimizers.SGD(0.1), loss=[unreduced(run), "mse"], jit_compile=False)
    fit(model, ones(run), (0 * ones(run), 0 * ones(run)))
    by_rows, by_mean = (1 - weight.item() for weight in model.get_weights())
    expect(run, "wrong step", by_mean / by_rows, 1.0)


def added_loss(run):
    """A layer adds the same loss twice: from a loss object, and as a plain mean.

    Each has a weight of its own, so other faults in the step's size cancel out.
    """

    class Penalised(keras.layers.Layer):
        def build(self, shape):
            self.by_object, self.by_mean = (
                self.add_weight(shape=(1, 1), initializer="ones", name=name) for name in "ab"
            )

        def call(self, x):
            self.add_loss(keras.losses.MeanSquaredError()(0 * x, x * self.by_object))
            self.add_loss((x * self.by_mean)[0, 0] ** 2)
            return x

    try:
        model = compiled(run, Penalised, start="zeros", rate=0.1)
        fit(model, ones(run), 0 * ones(run))
    except ValueError as problem:
        if "Reduction.SUM" in str(problem):
            run.unsupported("Keras 2 refuses such a loss object under a strategy")
        raise
    by_object, by_mean = (1 - weight.item() for weight in model.get_weights()[:2])
    expect(run, "wrong step", by_object / by_mean, 1.0)


def synchronized_losses(run):
    """A layer adds a loss, and then the replicas meet in a synchronized batch norm.

    A later layer adds the same loss, so other faults in the step's size cancel out.
    """
    if probekit.backend() != "tensorflow":
        run.unsupported("only TensorFlow has synchronized batch norm")

    class Penalised(keras.layers.Layer):
        def build(self, shape):
            self.early, self.late = (
                self.add_weight(shape=(1, 1), initializer="ones", name=name) for name in "ab"
            )
            self.norm = keras.layers.BatchNormalization(synchronized=True)
            self.norm.build(shape)

        def call(self, x, training=None):
            self.add_loss((x * self.early)[0, 0])
            normalised = self.norm(x, training=training)
            self.add_loss((x * self.late)[0, 0])
            return normalised + 0 * (self.early + self.late)  # No gradient may be None.

    model = compiled(run, Penalised, start="zeros", rate=0.1)
    fit(model, ones(run), 0 * ones(run))
    layer = model.layers[0]
    early, late = (1 - weight.numpy().item() for weight in (layer.early, layer.late))
    expect(run, "wrong step", early / late, 1.0)


def float8(run):
    """The layer keeps the largest input that it has seen, and scales later inputs by that."""
    if not hasattr(getattr(keras, "dtype_policies", None), "QuantizedFloat8DTypePolicy"):
        run.unsupported("it cannot train in float8")
    with run.scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.quantize("float8")
        model.compile(keras.optimizers.SGD(0.0), "mse", jit_compile=probekit.jit_compile())
    fit(model, rising(run), ones(run))
    kept = [copy.max() for copy in run.copies(model.layers[0].inputs_amax_history)]
    expect(run, "wrong largest input", kept, [rising(run).max()] * run.replicas)


def clipping(run):
    """Every share of the gradient is far above the limit, so the step is the limit."""
    model = compiled(run, rate=1.0, clipnorm=0.5)
    fit(model, 10 * ones(run), 0 * ones(run))
    expect(run, "wrong step", 1 - model.get_weights()[0].item(), 0.5)


def moving_mean(run):
    """With no momentum, it is the mean of the last batch."""
    model = compiled(run, lambda: keras.layers.BatchNormalization(momentum=0.0))
    fit(model, rising(run), ones(run))
    expect(run, "wrong mean", model.layers[0].moving_mean.numpy().item(), rising(run).mean())


def overflow(run):
    """The last replica's gradient overflows, so no replica may take the step."""
    model, x = compiled(run), ones(run)
    with run.scope():
        scaled = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.1))
        model.compile(optimizer=scaled, loss="mse", jit_compile=probekit.jit_compile())
    x[-1] = 1e18
    fit(model, x, 0 * x)
    kernels = [copy.item() for copy in run.copies(model.layers[0].kernel)]
    expect(run, "step not skipped", kernels, [1.0] * run.replicas)


def predict_on_batch(run):
    x = rising(run)
    expect(run, "wrong predictions", np.ravel(compiled(run).predict_on_batch(x)), np.ravel(x))


def test_on_batch(run):
    """The squared errors are 0 in training, and then 9. Some releases keep a running mean."""
    model, x = compiled(run), ones(run)
    fit(model, x, x)
    loss = float(model.test_on_batch(x, x + 3))
    expect(run, "wrong loss", loss, 9.0 if loss > 8.9 else 4.5)


def unreduced_loss(run):
    model = compiled(run, loss=unreduced(run))
    expect(run, "wrong loss", np.mean(fit(model, 3 * ones(run), ones(run))["loss"]), 4.0)


def batch_counts(run):
    seen = {}
    keep = keras.callbacks.LambdaCallback(on_batch_end=lambda _, logs: seen.update(logs))
    fit(compiled(run, counts=True), ones(run), ones(run), callbacks=[keep])
    expect(run, "wrong count", float(seen["hits"]), run.replicas)


def on_batch_counts(run):
    model = compiled(run, counts=True)
    model.train_on_batch(ones(run), ones(run))
    expect(run, "wrong count", float(model.get_metrics_result()["hits"]), run.replicas)


def probe(run: probekit.Run) -> None:
    run.scope()  # The devices must be arranged before anything is computed.
    keras.utils.set_random_seed(0)
    globals()[run.variant or "logged_loss"](run)


if __name__ == "__main__":
    probekit.main(probe)
