"""What kerasect needs to know of a backend. Its part inside a probe is in `inside/`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from packaging.specifiers import SpecifierSet
from packaging.version import Version

if TYPE_CHECKING:
    from kerasect.model.combination import Lock
    from kerasect.model.machine import Machine
    from kerasect.model.outcomes import Api


class Backend:
    """One of the libraries that Keras computes with. A subclass says where it is unusual."""

    name: ClassVar[str]
    title: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    """Other words by which users name it."""
    distributions: ClassVar[tuple[str, ...]] = ()
    """Other names under which it is installed."""
    nightly: ClassVar[str | None] = None
    branches_early = False
    """Whether it cuts a release months ahead, so that nightlies go by number and not by date."""
    oldest: ClassVar[str]
    """The oldest release that is worth trying."""
    replicas_come_from = ""
    """What spreads a training over devices, if `audit` can give that to a script."""
    script_start = ""
    """For a script that runs alone: the lines that choose it and split the CPU, before imports."""
    script_devices = ""
    """Such lines for after the imports."""
    script_strategy = ""
    """The line after those, which makes what `script_scope` uses."""
    script_scope = ""
    """The scope in which that script's model is spread over the parts of the CPU."""
    brings_keras = False
    """Whether it installs a Keras and declares which. Only such a backend runs Keras 2."""
    is_huge = False
    """Whether each release is a download of gigabytes, so that no other is tried unasked."""
    splits_a_gpu = False
    """Whether it can make several logical devices of one GPU."""
    usual_replicas: tuple[int, ...] = (2, 4)
    """The counts at which `run` tries a built-in probe."""
    gpu_platforms: tuple[str, ...] = ("linux-x86_64", "linux-aarch64")
    """Those for which the index has a build of it for NVIDIA GPUs."""
    undeclared: ClassVar[Mapping[str, str]] = {}
    """For a range of its releases, a requirement that they have and do not declare."""

    @property
    def health_check(self) -> bytes:
        """A script that imports it with Keras and runs one operation."""
        check = "assert float(keras.activations.relu(2.0)) == 2"
        return f"import {self.name}\nimport keras\n\n{check}\n".encode()

    def wheels(self, version: str | None, gpu: bool) -> list[str]:
        """The distributions that can provide it, best first."""
        return [self.name]

    def bounds(self, version: str) -> list[str]:
        """Requirements that a release needs and does not declare."""
        return [need for span, need in self.undeclared.items() if version in SpecifierSet(span)]

    def usual(self, builds: Mapping[str, str], keras_date: str, gpu: bool) -> list[str]:
        """The constraints under which to choose it, when no release is named.

        `builds` has the date of each version on the index, in version order. The minor releases
        that began after that Keras came out are left out.
        """
        earlier = [Version(version) for version, date in builds.items() if "" < date <= keras_date]
        if not earlier:
            return []
        return [f"{self.name}<{max(earlier).major}.{max(earlier).minor + 1}"]

    def gpu_bounds(self, version: str) -> list[str]:
        """Constraints without which a release would not work on GPUs."""
        return []

    def gpu_releases(self, machine: Machine) -> str:
        """A specifier for the releases whose wheels on PyPI can use this machine's GPUs."""
        return ""

    def variables(self, api: Api, gpu: bool) -> dict[str, str]:
        """The environment variables that select it and keep it safe to fork."""
        return {}

    def imports_alone(self, lock: Lock) -> bool:
        """Whether a fork server can import it once, and add each Keras afterwards."""
        return True

    def slow_to_compile(self, lock: Lock) -> tuple[str, ...]:
        """Folders under site-packages that are worth compiling beside its first import."""
        return ()

    def slow_imports(self, lock: Lock) -> tuple[str, ...]:
        """Modules that only some Keras versions import. Its server imports them once for those."""
        return ()
