# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/20601"
# means = "A subclassed model with two optimizers and its own train_step fails or trains wrongly."
# backends = ["tensorflow"]
# ///
"""A subclassed model with two inner models and two optimizers must match one replica."""

import probekit
import keras
import numpy as np
import tensorflow as tf

BATCH = 12


class GAN(keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.generator, self.critic = (
            keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
            for _ in range(2)
        )
        self.tracker = keras.metrics.Mean(name="critic_loss")

    def call(self, noise):
        return self.generator(noise)

    def compile(self) -> None:
        super().compile(jit_compile=False)
        self.generator_optimizer = keras.optimizers.SGD(0.1)
        self.critic_optimizer = keras.optimizers.SGD(0.1)

    def train_step(self, data):
        noise, real = data
        with tf.GradientTape(persistent=True) as tape:
            forged = self.critic(self.generator(noise))
            critic_losses = tf.nn.softplus(forged) + tf.nn.softplus(-self.critic(real))
            # Gradients are summed over replicas, so each divides by the whole batch.
            critic_loss = tf.reduce_sum(critic_losses) / BATCH
            generator_loss = tf.reduce_sum(tf.nn.softplus(-forged)) / BATCH
        steps = [
            (optimizer, tape.gradient(loss, part.trainable_weights), part.trainable_weights)
            for optimizer, loss, part in (
                (self.critic_optimizer, critic_loss, self.critic),
                (self.generator_optimizer, generator_loss, self.generator),
            )
        ]
        for optimizer, gradients, weights in steps:
            optimizer.apply_gradients(zip(gradients, weights))
        self.tracker.update_state(critic_losses)
        return {"critic_loss": self.tracker.result()}


def train(run: probekit.Run) -> np.ndarray:
    with run.strategy().scope():
        model = GAN()
        model.compile()
    noise, real = np.random.default_rng(0).normal(size=(2, 3 * BATCH, 1)).astype("float32")
    model.fit(noise, real + 2, batch_size=BATCH, shuffle=False, verbose=0)
    weights = model.generator.get_weights() + model.critic.get_weights()
    return np.array([weight.item() for weight in weights])


def probe(run: probekit.Run) -> None:
    weights = train(run)
    expected = train(run.one_replica())
    run.observe(expected=expected, weights=weights)
    run.check("did not train", weights != [1, 0, 1, 0])
    run.check_close("wrong weights", weights, expected)


if __name__ == "__main__":
    probekit.main(probe)
