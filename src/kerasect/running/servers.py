"""Starting probes: forked from a server that has done the imports, or in a new interpreter."""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from kerasect import places
from kerasect.backends import BACKENDS
from kerasect.environments.build import Environment
from kerasect.model.combination import Lock
from kerasect.model.outcomes import Api, BackendName
from kerasect.running import variables

# Apple's system libraries are not safe to use after a fork, and Windows has none.
CAN_FORK = sys.platform == "linux"
_IMPORT_SECONDS = 90


def start_fresh(
    environment: Environment, folder: Path, streams: Sequence[int]
) -> subprocess.Popen[bytes]:
    command = (environment.python, "-I", "-S", "-B", places.LAUNCHER, "reaper", folder)
    control, output, errors = streams
    # Its own session: Ctrl-C is for the harness, which then ends its probes in order.
    return subprocess.Popen(
        command, stdin=control, stdout=output, stderr=errors, start_new_session=True
    )


def imports_backend_alone(lock: Lock, api: Api) -> bool:
    """Whether one import of the backend can serve every Keras."""
    return api == "keras" and BACKENDS[lock.backend].imports_alone(lock)


class Server:
    """The harness's end of a connection to one fork server."""

    def __init__(
        self, channel: socket.socket, process: subprocess.Popen[bytes] | None = None
    ) -> None:
        self._channel = channel
        self._process = process
        self._mutex = threading.Lock()

    def answered(self) -> bool:
        self._channel.settimeout(_IMPORT_SECONDS)
        try:
            return self._channel.recv(1) == b"!"
        except OSError:
            return False

    def ask(self, request: dict[str, list[str]], descriptors: Sequence[int]) -> bool:
        with self._mutex:
            try:
                socket.send_fds(self._channel, [json.dumps(request).encode()], descriptors)
            except OSError:
                return False
            return self.answered()

    def close(self) -> None:
        """Running probes go on: each has a control pipe of its own."""
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        with self._mutex:
            self._channel.close()
        if self._process:
            with self._process:
                self._process.kill()


class Servers:
    """The most recently used servers. One that fails to import is remembered as None."""

    def __init__(self, home: Path, bytecode: Path, slots: int) -> None:
        self._home = home
        self._bytecode = bytecode
        self._roots: OrderedDict[Hashable, Server | None] = OrderedDict()
        self._leaves: OrderedDict[Hashable, Server | None] = OrderedDict()
        self._most_leaves = 2 * slots + 4
        self._most_roots = slots + 1
        self._mutexes: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self._tables = threading.Lock()
        self._closed = False

    def start(
        self, environment: Environment, lock: Lock, api: Api, folder: Path, streams: Sequence[int]
    ) -> bool:
        """False if the probe must go to a new interpreter, which will also show what is wrong."""
        server = self.ready(environment, lock, api)
        if server and not server.ask({"job": [str(folder)]}, streams):
            self._forget(server)
            return False
        return server is not None

    def close(self) -> None:
        with self._tables:
            self._closed = True
            servers = [*self._leaves.values(), *self._roots.values()]
        for server in filter(None, servers):
            server.close()

    def ready(self, environment: Environment, lock: Lock, api: Api) -> Server | None:
        """The server for this environment, started if need be."""
        if environment.layers and imports_backend_alone(lock, api):
            leaf = (environment, lock.backend)
            return self._get(self._leaves, leaf, lambda: self._add_keras(environment, lock))
        key = (environment, api, lock.backend)
        return self._get(self._roots, key, lambda: self._spawn(environment, lock.backend, api, api))

    def for_backend(self, python: Path, backend: BackendName) -> Server | None:
        """The server that has imported the backend alone, started if need be."""
        bare = Environment(python)
        return self._get(
            self._roots, (bare, backend), lambda: self._spawn(bare, backend, "keras", "later")
        )

    def _add_keras(self, environment: Environment, lock: Lock) -> Server | None:
        root = self.for_backend(environment.python, lock.backend)
        request: dict[str, list[str]] = {
            "layers": list(map(str, environment.layers)),
            "backend": [lock.backend],
            "preload": list(BACKENDS[lock.backend].slow_imports(lock)),
            "sources": [source.project for source in lock.sources],
        }
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            if root and not root.ask(request, [theirs.fileno()]):
                self._forget(root)
        return Server(ours)

    def _spawn(
        self, environment: Environment, backend: BackendName, api: Api, imports: str
    ) -> Server:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        arguments = ("server", str(theirs.fileno()), backend, imports, self._bytecode)
        home = self._home / "keras"
        with theirs:
            process = subprocess.Popen(
                [environment.python, places.LAUNCHER, *arguments],
                env=variables.for_environment(environment, backend, api, (), home),
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # As a probe's will be.
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return Server(ours, process)

    def _get(
        self,
        table: OrderedDict[Hashable, Server | None],
        key: Hashable,
        make: Callable[[], Server | None],
    ) -> Server | None:
        with self._mutexes[key]:
            with self._tables:
                if key in table:
                    table.move_to_end(key)
                    return table[key]
            server = make()
            with self._tables:
                table[key] = server  # Listed before it answers, so that `close` can end the wait.
            if server and (self._closed or not server.answered()):
                server.close()
                server = None
            with self._tables:
                table[key] = server
                most = self._most_roots if table is self._roots else self._most_leaves
                oldest = table.popitem(last=False)[1] if len(table) > most else None
        if oldest:
            oldest.close()
        return server

    def _forget(self, server: Server) -> None:
        with self._tables:
            for table in (self._roots, self._leaves):
                for key in [key for key, listed in table.items() if listed is server]:
                    del table[key]
        server.close()
