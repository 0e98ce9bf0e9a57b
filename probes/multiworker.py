# /// script
# [tool.kerasect]
# issue = "https://github.com/keras-team/keras/issues/20601"
# means = "fit() does not work under MultiWorkerMirroredStrategy."
# backends = ["tensorflow"]
# ///
"""Worker processes on loopback, one replica each, must take the step that arithmetic gives."""

import contextlib
import ctypes
import json
import multiprocessing.connection
import os
import socket
import struct
import sys
import time
import traceback

import probekit
import keras
import numpy as np
import tensorflow as tf

X = np.linspace(0, 1, 12, dtype="float32").reshape(-1, 1)  # No two shares are alike.


def work(index: int, addresses: list[str], on_gpus: bool) -> tuple[int, float]:
    task = {"type": "worker", "index": index}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": addresses}, "task": task})
    cards = tf.config.list_physical_devices("GPU")
    if on_gpus and len(cards) < len(addresses):
        raise probekit.Verdict("error", f"GPUs were asked for, and TensorFlow sees {len(cards)}")
    tf.config.set_visible_devices(cards[index : index + 1] if on_gpus else [], "GPU")
    if on_gpus:
        tf.config.experimental.enable_tensor_float_32_execution(False)
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    with strategy.scope():
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        model = keras.Sequential([keras.Input((1,)), dense])
        model.compile(optimizer=keras.optimizers.SGD(1.0), loss="mse", jit_compile=False)
    data = tf.data.Dataset.from_tensor_slices((X, 0 * X)).batch(len(X)).repeat()
    model.fit(data, steps_per_epoch=1, shuffle=False, verbose=0)
    return strategy.num_replicas_in_sync, model.get_weights()[0].item()


def report(pipe, *task) -> None:
    try:
        pipe.send(work(*task))
    except Exception as problem:
        traceback.print_exc()
        pipe.send(problem)
    time.sleep(3600)  # The others take a worker that leaves for a failure of the cluster.


def gather(addresses: list[str], on_gpus: bool) -> list[tuple[int, float]]:
    # This process never starts TensorFlow's runtime, so on CPUs it may fork.
    start = multiprocessing.get_context(
        "fork" if sys.platform == "linux" and not on_gpus else "spawn"
    )
    workers, pipes, answers = [], [], []
    try:
        for index in range(len(addresses)):
            ours, theirs = start.Pipe()
            workers.append(start.Process(target=report, args=(theirs, index, addresses, on_gpus)))
            workers[-1].start()
            theirs.close()
            pipes.append(ours)
        while pipes:
            pipes.remove(pipe := multiprocessing.connection.wait(pipes)[0])
            answers.append(pipe.recv())
            if isinstance(answers[-1], Exception):
                raise answers[-1]
    finally:
        for worker in workers:
            worker.kill()  # TensorFlow catches SIGTERM.
    return sorted(answers)


def enter_private_network() -> bool:
    """TensorFlow listens on every interface, with no login. Leave it none but loopback."""
    if sys.platform != "linux":
        return False
    import fcntl

    new_network, new_user, set_flags, up = 0x40000000, 0x10000000, 0x8914, 1
    unshare = ctypes.CDLL(None).unshare
    if unshare(new_network) and unshare(new_user | new_network):
        return False
    with contextlib.suppress(PermissionError), socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
        return True
    return False


def free_addresses(count: int) -> list[str]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return [f"127.0.0.1:{port}" for port in ports]


def probe(run: probekit.Run) -> None:
    if run.devices == "logical-gpu":
        run.skip("processes cannot share the parts of a split GPU")
    if not (run.is_control or os.environ.get("OPEN_PORTS") == "1" or enter_private_network()):
        run.skip("no private network here; --env OPEN_PORTS=1 lets the workers listen openly")
    counts, kernels = zip(*gather(free_addresses(run.replicas), run.devices == "gpu"))
    run.used(min(counts))
    expected = 1 - np.mean(2 * X * X)
    run.observe(expected=expected, kernels=kernels)
    run.check_close("diverged", kernels, kernels[0])
    run.check_close("mis-scaled", kernels, expected)


if __name__ == "__main__":
    probekit.main(probe)
