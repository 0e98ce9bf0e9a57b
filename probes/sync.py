# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/19891"
# means = "Replicas drift apart, or updates are scaled wrongly: a different model is trained."
# role = "silent"
# variants = ["adam", "regularizer", "short_batch"]
# order = 3
# ///
"""After training, every replica must hold the weight that one replica would have reached."""

import probekit
import keras
import numpy as np


def uniform(shape: tuple[int, int], seed: int) -> np.ndarray:
    if probekit.backend() != "tensorflow":
        return np.random.default_rng(seed).uniform(-1, 1, shape).astype("float32")
    import tensorflow as tf

    return tf.random.uniform(shape, -1, 1, seed=seed).numpy()  # As in the report.


def train(run: probekit.Run) -> tuple[list[float], float]:
    """Each replica's weight, and what one step of plain SGD gives by arithmetic."""
    scope = run.scope()
    keras.utils.set_random_seed(0)
    x, y = uniform((12, 1), seed=0), uniform((12, 1), seed=1)
    batch = 8 if run.variant == "short_batch" else 12
    if batch % run.replicas or len(x) % run.replicas:
        run.skip("the batches do not split evenly")
    with scope:
        penalty = keras.regularizers.L2(0.1) if run.variant == "regularizer" else None
        dense = keras.layers.Dense(
            1, use_bias=False, kernel_initializer="ones", kernel_regularizer=penalty
        )
        model = keras.Sequential([keras.Input((1,)), dense])
        # Adam ignores the scale of gradients unless epsilon is as large as they are.
        adam = run.variant == "adam"
        optimizer = keras.optimizers.Adam(0.1, epsilon=0.01) if adam else keras.optimizers.SGD(1.0)
        model.compile(optimizer=optimizer, loss="mse", jit_compile=probekit.jit_compile())
    # In a single batch, shuffling changes only each replica's share.
    shuffle = not run.variant
    model.fit(**run.data(x, y, batch), epochs=5 if adam else 1, shuffle=shuffle, verbose=0)
    return [copy.item() for copy in run.copies(dense.kernel)], 1 - np.mean(2 * (x - y) * x)


def probe(run: probekit.Run) -> None:
    kernels, expected = train(run)
    if run.variant:
        expected = train(run.one_replica())[0][0]
    run.observe(expected=expected, kernels=kernels)
    run.check("not mirrored", len(kernels) == run.replicas, f"{len(kernels)} copies of the weight")
    run.check("diverged", np.ptp(kernels) < 1e-5, f"the replicas hold {kernels}")
    run.check_close("mis-scaled", kernels, expected)


if __name__ == "__main__":
    probekit.main(probe)
