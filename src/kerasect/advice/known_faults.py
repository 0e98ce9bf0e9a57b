"""The catalogue of known faults, and the words by which users name what they need."""

from __future__ import annotations

import functools
import tomllib
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

import msgspec
from packaging.specifiers import SpecifierSet

from kerasect import places, repairs
from kerasect.backends import BACKENDS, DEFAULT_BACKEND
from kerasect.model.outcomes import BackendName
from kerasect.model.record import KerasRelease
from kerasect.text import version_order

ParityCheck = Literal[
    "diverged", "wrong weights", "wrong optimizer state", "wrong logs", "wrong predictions"
]
"""The checks of `parity`, in the order in which it makes them. It stops at the first that fails."""
Pattern = Literal[
    "training=False",
    "train_step without call",
    "summed loss on one batch",
    "logs of one batch",
    "loss object in add_loss",
    "activity regularizer in half precision",
    "top-k metric in half precision",
    "trainable=False around layers",
    "unreduced loss with a regularizer",
    "unreduced loss beside a reduced one",
    "saved activity regularizer",
    "eager maximum",
    "normalization of integers",
    "synchronized batch norm with added losses",
    "quantized spectral normalization",
]


class Need(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A feature as a user would name it, and the signs by which code is known to use it."""

    title: str
    means: str
    probes: tuple[str, ...]
    also: tuple[str, ...] = ()
    """More probes for its row in the report's grid. They do not decide `--need`."""
    common: bool = False
    """Whether the report offers it before the rest."""
    names: tuple[str, ...] = ()
    """Classes and functions; `*` stands for any ending."""
    keywords: tuple[str, ...] = ()
    """Arguments, when they are given a value that switches them on."""
    strings: tuple[str, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    """Shapes of code that no single name gives away. `advice/code/patterns.py` finds each."""
    unless: dict[str, bool] = {}
    """Arguments that, with these values in the same call, make the use a safe one."""

    def is_safe_with(self, arguments: Mapping[Any, Any]) -> bool:
        """Whether a use with these arguments cannot meet the fault."""
        return any(arguments.get(name) is value for name, value in self.unless.items())

    @property
    def has_signs(self) -> bool:
        """Whether code can be searched for it."""
        return bool(self.names or self.keywords or self.strings or self.patterns)


class KnownFault(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A fault in words. Which releases have it is never written here: that is measured."""

    title: str
    trigger: str
    effect: str
    silent: bool
    probes: tuple[str, ...]
    shows: str = "(?!)"
    """A regular expression over a difference that `audit` sees, like `log mae 2.0 in fit, step 3`.

    For a fault on one device it is over the difference's kind, and its layer's class or its name.
    """
    optimizers: tuple[str, ...] = ()
    """The classes of which a run must have used one, if it does not hit every optimizer."""
    after_gradients: bool = False
    """Whether it acts only on finished gradients, so that it cannot explain wrong ones."""
    fails_check: ParityCheck | None = None
    """The check of `parity` that a silent fault fails. Later checks say nothing of it."""
    hangs: bool = False
    """Whether a fault that is not silent waits for ever, where the others raise."""
    one_device: bool = False
    """Whether it needs no replicas. It is then looked for on every backend."""
    grows_with_replicas: bool = False
    """For such a fault, whether it can also make several replicas differ from one."""
    patch: str = ""
    """A patch against Keras that mends it, by its path in kerasect's repository."""
    way_round: str = ""
    way_round_probe: str = ""
    repaired: bool = False
    """Whether keras_repairs.py mends it."""
    need: str = ""
    """Empty if it hits every run on several devices."""
    backend: BackendName = DEFAULT_BACKEND

    @property
    def headline(self) -> str:
        """Its title, and whether it is silent."""
        return headline(self.title, self.silent, self.hangs)

    def fits_optimizer_in(self, uses: set[str]) -> bool:
        """Whether it can hit an optimizer that is among the classes which a run has used."""
        return not self.optimizers or not uses.isdisjoint(self.optimizers)

    def way_round_on(self, keras: str | None) -> str:
        """What to do about it on this release. With None, on any."""
        if not self.repaired or (keras or "").endswith(repairs.SUFFIX):
            return self.way_round
        if keras in repairs.measured_releases():
            advice = "Run `kerasect repair`"
        else:
            advice = f"Use the repairs, which need Keras {repairs.span()}"
        other = self.way_round[:1].lower() + self.way_round[1:]
        return f"{advice}, or {other}" if other else f"{advice}."

    @property
    def for_users(self) -> dict[str, Any]:
        """What answers and reports say of it."""
        names = ("title", "trigger", "effect", "silent", "need")
        return {name: getattr(self, name) for name in names}


class KnownDifference(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A way in which one Keras trains otherwise than another on purpose, so that it is no fault."""

    title: str
    effect: str
    way_round: str
    releases: str
    """The releases that train in this way. One side must be among them, and the other not."""
    shows: str
    """A regular expression over the first difference's kind and its layer's class."""
    uses: tuple[str, ...] = ()
    """The classes and policies that the script must be seen to use, if the layer does not tell."""

    def holds_for(self, release: KerasRelease) -> bool:
        """Whether this Keras trains in this way."""
        version = version_order(release.version)[0].base_version
        return version in SpecifierSet(self.releases)


class Catalogue(msgspec.Struct, frozen=True, dict=True):
    """All of probes/faults.toml."""

    needs: dict[str, Need]
    faults: dict[str, KnownFault]
    differences: dict[str, KnownDifference]
    captions: dict[str, dict[str, str]]
    """By topic, what each probe and variant tries."""
    values: dict[str, str]
    """For a probe that reads one value, what that is."""

    @functools.cached_property
    def _by_label(self) -> dict[tuple[BackendName, str], KnownFault]:
        return {
            (backend, label): fault
            for backend in BACKENDS
            for fault in reversed(self.on(backend).values())
            for label in fault.probes
        }

    @functools.cached_property
    def _by_keyword(self) -> dict[str, str]:
        return {keyword: word for word, need in self.needs.items() for keyword in need.keywords}

    @functools.cached_property
    def _by_name(self) -> Callable[[str], str | None]:
        signs = [(name, word) for word, need in self.needs.items() for name in need.names]
        return functools.cache(
            lambda name: next((word for each, word in signs if fnmatchcase(name, each)), None)
        )

    @functools.cached_property
    def stems(self) -> list[str]:
        """Text that uses any feature holds one of these."""
        needs = self.needs.values()
        return [sign.rstrip("*") for n in needs for sign in (*n.names, *n.keywords, *n.strings)]

    def need_of_keyword(self, keyword: str) -> str | None:
        """The feature that an argument of this name switches on."""
        return self._by_keyword.get(keyword)

    def need_of_name(self, name: str) -> str | None:
        """The feature that a class or a function of this name belongs to."""
        return self._by_name(name)

    def need_of_text(self, text: str) -> str | None:
        """The feature that a string chooses, by itself or as the name of a class."""
        chosen = (word for word, need in self.needs.items() if text in need.strings)
        return next(chosen, None) or self.need_of_name(text)

    def need_of_pattern(self, pattern: Pattern) -> str | None:
        """The feature that code of this shape uses."""
        return next((word for word, need in self.needs.items() if pattern in need.patterns), None)

    def needs_named(self, signs: set[str]) -> set[str]:
        """The features that these words, class names, arguments and strings are signs of."""
        named = {word for sign in signs if (word := self.need_of_name(sign))}
        return named | {
            word
            for word, need in self.needs.items()
            if signs & {word, *need.keywords, *need.strings, *need.patterns}
        }

    def caption(self, label: str) -> str:
        """What a probe or variant tries, in words."""
        return next((topic[label] for topic in self.captions.values() if label in topic), label)

    def fault_of(self, label: str, backend: BackendName = DEFAULT_BACKEND) -> KnownFault | None:
        """The fault that a failure of this probe, or `probe:variant`, stands for."""
        own = self._by_label.get((backend, label))
        return own or self._by_label.get((backend, label.partition(":")[0]))

    def on(self, backend: BackendName) -> dict[str, KnownFault]:
        """The faults that Keras may have on one backend, by name."""
        faults = self.faults.items()
        return {name: each for name, each in faults if each.backend == backend or each.one_device}

    def listing(self) -> str:
        """The words of `--need`, each on a line with its meaning."""
        width = max(map(len, self.needs)) + 2
        return "\n".join(f"  {word:<{width}}{need.means}" for word, need in self.needs.items())


def headline(title: str, silent: bool, hangs: bool = False) -> str:
    """A fault's title, and whether it is silent."""
    return f"{title} ({'silent' if silent else 'hangs' if hangs else 'raises'})"


@functools.cache
def catalogue() -> Catalogue:
    """The shipped catalogue."""
    text = (places.shipped("probes") / "faults.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), Catalogue)
