"""What probes share: devices, checks, and a one-replica control.

It needs nothing of kerasect, so a probe also runs alone, wherever Keras is installed:

    KERAS_BACKEND=jax python probes/sync.py --replicas 4 --variant adam
"""

from __future__ import annotations

import argparse
import contextlib
import inspect
import json
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

# Where kerasect has not done it already, make `import keras` agree with `tf.keras`.
if os.environ.get("TF_USE_LEGACY_KERAS") == "1":
    import tf_keras

    sys.modules["keras"] = tf_keras


class Verdict(Exception):
    """Ends a probe with an outcome other than `pass`."""

    def __init__(self, outcome: str, name: str, detail: str = "") -> None:
        super().__init__(outcome, name, detail)
        self.outcome, self.name, self.detail = outcome, name, detail


@dataclass
class Run:
    """What a probe is asked to measure."""

    replicas: int
    devices: str
    variant: str | None
    is_control: bool = False
    _backends: dict[str, Any] = field(default_factory=dict)
    _proven: set[int] = field(default_factory=set)

    def scope(self) -> Any:
        """Build and compile a model in this, and it trains on `replicas` proven replicas.

        JAX and PyTorch look at the distribution in `fit` too, so it lasts until the next scope.
        """
        return self._backend().scope(self)

    def plain_scope(self) -> Any:
        """Like `scope`, for a model on one device with no strategy or distribution."""
        return self._backend().plain_scope()

    def strategy(self) -> Any:
        """A MirroredStrategy that has shown that it runs `replicas` copies."""
        if backend() != "tensorflow":
            self.unsupported("MirroredStrategy needs the TensorFlow backend")
        return self._backend().strategy(self)

    def data(self, x: Any, y: Any, batch_size: int) -> dict[str, Any]:
        """Arguments for `fit` or `evaluate`, with which the replicas share each batch."""
        if backend() != "tensorflow" and (batch_size % self.replicas or len(x) % self.replicas):
            self.skip("the batches do not split evenly")
        if processes() > 1:
            return {"x": batches(x, y, batch_size=batch_size)}
        return {"x": x, "y": y, "batch_size": batch_size}

    def copies(self, variable: Any) -> list[np.ndarray]:
        """What each replica holds of a variable."""
        return self._backend().copies(self, variable)

    def check_mirrored(self, model: Any) -> None:
        """After training: JAX computes where the variables are, so all must be on every device."""
        if backend() == "jax":
            for variable in model.weights:
                count = len(self.copies(variable))
                self.check("not mirrored", count == self.replicas, f"{count} of {variable.path}")

    def one_replica(self) -> Run:
        return replace(self, replicas=1, is_control=True)

    def used(self, replicas: int) -> None:
        """State the replica count seen. `scope` and `strategy` do it themselves."""
        if not self.is_control:
            tell("proved", replicas=replicas)

    def observe(self, **values: Any) -> None:
        if not self.is_control:
            plain = {name: np.asarray(value).tolist() for name, value in values.items()}
            tell("observed", values=plain)
            print(*(f"{name}: {value}" for name, value in plain.items()), sep="\n")

    def check(self, name: str, holds: Any, detail: str = "") -> None:
        """`name` says what is wrong when `holds` is false. It becomes the signature."""
        if not np.all(holds):
            raise Verdict("fail", name, detail)

    def check_close(self, name: str, seen: Any, expected: Any, tolerance: float = 1e-4) -> None:
        close = np.isclose(seen, expected, rtol=tolerance, atol=tolerance / 10)
        self.check(name, close, f"expected {np.asarray(expected)}, saw {np.asarray(seen)}")

    def note(self, text: str) -> None:
        if not self.is_control:
            tell("note", text=text)

    def skip(self, reason: str) -> NoReturn:
        """These devices cannot answer the question."""
        raise Verdict("skipped", reason)

    def unsupported(self, reason: str) -> NoReturn:
        """This version lacks the feature, or switches it off."""
        raise Verdict("unsupported", reason)

    def _backend(self) -> Any:
        name = backend()
        if name not in _BACKENDS:
            self.unsupported(f"the {name} backend does not train")
        if name not in self._backends:
            count = int(os.environ.get("KERASECT_REPLICAS", self.replicas))
            self._backends[name] = _BACKENDS[name](self.devices, count)
        return self._backends[name]


class _TensorFlow:
    """MirroredStrategy, over GPUs or over the parts of one device."""

    def __init__(self, devices: str, count: int) -> None:
        import tensorflow as tf

        kind = "CPU" if devices == "logical-cpu" else "GPU"
        physical = tf.config.list_physical_devices(kind)
        if len(physical) < (count if devices == "gpu" else 1):
            raise Verdict("error", f"GPUs were asked for, and TensorFlow sees {len(physical)}")
        if kind == "GPU":
            # TF32 keeps 10 bits of each factor, which is coarser than the probes' tolerances.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        if devices != "gpu":
            limit = int(os.environ.get("KERASECT_GPU_MEGABYTES", 1024)) if kind == "GPU" else None
            parts = [tf.config.LogicalDeviceConfiguration(memory_limit=limit)] * count
            tf.config.set_logical_device_configuration(physical[0], parts)
        self.names = [device.name for device in tf.config.list_logical_devices(kind)]
        self.strategies: dict[int, Any] = {}

    def strategy(self, run: Run) -> Any:
        import tensorflow as tf

        if run.replicas not in self.strategies:
            strategy = tf.distribute.MirroredStrategy(self.names[: run.replicas])
            ran: list[int] = []
            strategy.run(lambda: ran.append(1))
            if len(ran) != run.replicas or len(strategy.extended.worker_devices) != len(ran):
                raise Verdict("error", f"{run.replicas} replicas were asked for; {len(ran)} ran")
            self.strategies[run.replicas] = strategy
            run.used(len(ran))
        return self.strategies[run.replicas]

    def scope(self, run: Run) -> Any:
        return self.strategy(run).scope()

    def plain_scope(self) -> Any:
        import tensorflow as tf

        return tf.distribute.get_strategy().scope()

    def copies(self, run: Run, variable: Any) -> list[np.ndarray]:
        import tensorflow as tf

        held = variable if isinstance(variable, tf.Variable) else variable.value
        return [each.numpy() for each in self.strategy(run).experimental_local_results(held)]


class _Jax:
    """DataParallel, over GPUs or over logical CPUs."""

    def __init__(self, devices: str, count: int) -> None:
        import jax

        if devices == "logical-gpu" and count > 1:
            raise Verdict("skipped", "JAX cannot split a GPU")
        if devices == "logical-cpu":
            flag = "--xla_force_host_platform_device_count"
            others = [each for each in os.environ.get("XLA_FLAGS", "").split() if flag not in each]
            os.environ["XLA_FLAGS"] = " ".join([*others, f"{flag}={count}"])
            jax.config.update("jax_platforms", "cpu")  # Or the control would take a GPU.
            self.devices = jax.devices("cpu")
        else:
            jax.config.update("jax_default_matmul_precision", "highest")  # No TF32.
            try:
                self.devices = jax.devices("gpu")
            except RuntimeError:
                self.devices = []
            if len(self.devices) < count:
                raise Verdict("error", f"GPUs were asked for, and JAX sees {len(self.devices)}")

    def scope(self, run: Run) -> Any:
        import keras

        self.plain_scope()
        if not (run.is_control and run.replicas == 1):
            spread = keras.distribution.DataParallel(devices=self.devices[: run.replicas])
            keras.distribution.set_distribution(spread)
        _prove(run, self._shares)
        return contextlib.nullcontext()

    def plain_scope(self) -> Any:
        import keras

        keras.distribution.set_distribution(None)
        return contextlib.nullcontext()

    def copies(self, run: Run, variable: Any) -> list[np.ndarray]:
        return self._shares(variable.value)

    def _shares(self, array: Any) -> list[np.ndarray]:
        if isinstance(array, np.ndarray):  # Without a distribution, Keras may leave it on the host.
            return [array]
        return [np.array(shard.data) for shard in array.addressable_shards]


class _Torch:
    """DataParallel, for which PyTorch needs a process for each replica.

    The first scope forks them. Each goes on through the probe, and only the first one reports.
    """

    def __init__(self, devices: str, count: int) -> None:
        import keras
        import torch

        if devices == "logical-gpu" and count > 1:
            raise Verdict("skipped", "PyTorch cannot split a GPU")
        if devices != "logical-cpu":
            if (seen := torch.cuda.device_count()) < count:
                raise Verdict("error", f"GPUs were asked for, and PyTorch sees {seen}")
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        elif keras.ops.zeros(()).device.type != "cpu":
            raise Verdict("error", "CPUs were asked for: set KERAS_TORCH_DEVICE=cpu")
        self.count, self.rank, self.meetings = count, 0, 0
        self.others: list[tuple[int, Any]] = []
        self.folder = ""
        if count > 1:
            trainer = sys.modules[keras.Model.fit.__module__]
            if "DistributedDataParallel" not in inspect.getsource(trainer):
                raise Verdict("unsupported", "this Keras has no DataParallel on PyTorch")
            if devices == "gpu" or sys.platform != "linux":
                raise Verdict("skipped", "several PyTorch replicas are run only on CPUs, on Linux")
            self._fork()

    def _fork(self) -> None:
        from multiprocessing import Pipe

        import torch

        torch.set_num_threads(1)  # A pool of threads does not survive a fork.
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # They meet in a file, and talk on loopback only.
        self.folder = tempfile.mkdtemp()
        sys.stdout.flush()
        for rank in range(1, self.count):
            ours, theirs = Pipe()
            if not (child := os.fork()):
                self.rank, self.first = rank, theirs
                os.environ.pop("KERASECT_JOB", None)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                return
            theirs.close()
            self.others.append((child, ours))

    def scope(self, run: Run) -> Any:
        import keras
        import torch.distributed as group

        self.plain_scope()
        if run.replicas > 1:
            self.meetings += 1
            store = group.FileStore(f"{self.folder}/{self.meetings}", self.count)
            group.init_process_group("gloo", store=store, rank=self.rank, world_size=self.count)
            keras.distribution.set_distribution(keras.distribution.DataParallel())
        _prove(run, self._gathered)
        return contextlib.nullcontext()

    def plain_scope(self) -> Any:
        import keras
        import torch.distributed as group

        # Keras shares gradients whenever there is a group, even with no distribution.
        if self.count > 1 and group.is_initialized():
            keras.distribution.set_distribution(None)
            group.destroy_process_group()
        return contextlib.nullcontext()

    def copies(self, run: Run, variable: Any) -> list[np.ndarray]:
        return self._gathered(variable.value)

    def _gathered(self, tensor: Any) -> list[np.ndarray]:
        import keras
        import torch.distributed as group

        each = [np.array(keras.ops.convert_to_numpy(tensor))] * processes()
        if len(each) > 1:
            group.all_gather_object(each, each[0])
        return each

    def finish(self, problem: BaseException | None) -> None:
        """End the other processes. The probe has passed only if it passed in all of them."""
        if self.rank:
            try:
                if problem and not isinstance(problem, Verdict):
                    traceback.print_exc()
                self.first.send(repr(problem) if problem else "")
                self.first.poll(10)  # Leaving at once would break the first one's last exchange.
            finally:
                os._exit(0)
        try:
            for _, pipe in () if problem else self.others:
                if complaint := pipe.recv():
                    raise Verdict("fail", "wrong on another replica", complaint)
        finally:
            while self.others:
                child, _ = self.others.pop()
                os.kill(child, 9)
                os.waitpid(child, 0)
            if self.folder:
                self.plain_scope()
                shutil.rmtree(self.folder, ignore_errors=True)


_BACKENDS = {"tensorflow": _TensorFlow, "jax": _Jax, "torch": _Torch}


def _prove(run: Run, shares_of: Callable[[Any], list]) -> None:
    """Fit on one batch, and see that each replica gets rows of its own."""
    import keras

    if run.replicas in run._proven:
        return
    shares: list[list[float]] = []

    class Watcher(keras.Sequential):
        def train_step(self, *given: Any) -> Any:
            *state, batch = given  # Only JAX passes a state, and wants it back.
            shares.extend(np.ravel(share).tolist() for share in shares_of(batch[0]))
            return ({}, *state) if state else {}

    model = Watcher([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile("sgd", run_eagerly=True, jit_compile=False)
    rows = np.arange(run.replicas, dtype="float32").reshape(-1, 1)
    model.fit(**run.data(rows, rows, len(rows)), shuffle=False, verbose=0)
    if sorted(shares) != rows.tolist():
        problem = f"{run.replicas} replicas were asked for; they did not share a batch"
        raise Verdict("error", problem, f"of the rows {rows.ravel()} they got {shares}")
    run._proven.add(run.replicas)
    run.used(len(shares))


def backend() -> str:
    """`tensorflow`, `jax` or `torch`. Keras 2 is on TensorFlow whatever KERAS_BACKEND says."""
    if asks := getattr(getattr(sys.modules.get("keras"), "backend", None), "backend", None):
        return asks()
    return os.environ.get("KERAS_BACKEND") or "tensorflow"


def jit_compile() -> bool:
    """For `compile`. XLA cannot span TensorFlow's logical devices, but it is how JAX is used."""
    return backend() == "jax"


def processes() -> int:
    """How many processes share each batch at present: more than one only on PyTorch."""
    if backend() != "torch":
        return 1
    import torch.distributed as group

    return group.get_world_size() if group.is_available() and group.is_initialized() else 1


def batches(*arrays: Any, batch_size: int) -> Any:
    """A PyDataset. Keras deals its items out to processes, so each item is one share of a batch."""
    import keras

    count = len(keras.tree.flatten(arrays)[0])
    items = []
    for start in range(0, count, batch_size):
        size = min(batch_size, count - start) // processes()
        items += [slice(at, at + size) for at in start + size * np.arange(processes())]

    class Batches(keras.utils.PyDataset):
        def __len__(self) -> int:
            return len(items)

        def __getitem__(self, index: int) -> Any:
            return keras.tree.map_structure(lambda array: array[items[index]], arrays)

    return Batches()


def tell(event: str, **facts: Any) -> None:
    if job := os.environ.get("KERASECT_JOB"):
        with Path(job, "events").open("a", encoding="utf-8") as events:
            events.write(json.dumps({"event": event, **facts}) + "\n")


def progress() -> None:
    """Say that the probe is alive. Output and training steps say so by themselves."""
    if job := os.environ.get("KERASECT_JOB"):
        with Path(job, "progress").open("a") as beats:
            beats.write(".")


def main(probe: Callable[[Run], None]) -> None:
    """Run `probe`. If it fails, run it again on one replica, to see whether distribution did it."""
    run = _asked()
    try:
        _in_every_process(probe, run)
    except Verdict as verdict:
        tell("verdict", outcome=verdict.outcome, name=verdict.name, detail=verdict.detail)
        if verdict.outcome == "fail":
            _control(probe, run)
        print(f"{verdict.outcome}: {verdict.name}. {verdict.detail}")
        sys.exit(1 if verdict.outcome == "fail" else 125)  # 125 is `git bisect skip`.
    except Exception as problem:
        if harness := sys.modules.get("_kerasect.failures"):
            harness.report(problem)  # Now, in case the control crashes.
        _control(probe, run)
        raise
    tell("verdict", outcome="pass")
    print("pass")


def _in_every_process(probe: Callable[[Run], None], run: Run) -> None:
    try:
        probe(run)
    except BaseException as problem:
        if "torch" in run._backends:
            run._backends["torch"].finish(problem)
        raise
    if "torch" in run._backends:
        run._backends["torch"].finish(None)


def _control(probe: Callable[[Run], None], run: Run) -> None:
    if run.replicas == 1 or os.environ.get("KERASECT_CONTROL") == "no":
        return
    tell("control", outcome=None)
    try:
        probe(run.one_replica())
        outcome = "pass"
    except Verdict as verdict:
        outcome = verdict.outcome
    except Exception:
        outcome = "fail"
    tell("control", outcome=outcome)
    print(f"on one replica: {outcome}")


def _asked() -> Run:
    given = os.environ.get
    parser = argparse.ArgumentParser()
    parser.add_argument("--replicas", type=int, default=given("KERASECT_REPLICAS", "2"))
    parser.add_argument(
        "--devices",
        choices=("gpu", "logical-gpu", "logical-cpu"),
        default=given("KERASECT_DEVICES", "logical-cpu"),
    )
    parser.add_argument("--variant", default=given("KERASECT_VARIANT") or None)
    asked, _ = parser.parse_known_args()
    os.environ["KERASECT_REPLICAS"] = str(asked.replicas)
    return Run(asked.replicas, asked.devices, asked.variant)
