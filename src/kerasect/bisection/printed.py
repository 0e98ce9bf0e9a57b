"""A verdict for a script that asserts nothing: what, of all that it prints, really differs."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from kerasect.results import signature
from kerasect.text import printable

_MEANINGLESS_LINE = re.compile(
    r"[IWEF]\d{4} \d|\d{4}-\d\d-\d\d [\d:.]+: [IWEF] |(INFO|DEBUG|WARNING)\b|.*Warning\b[:\]]"
    r'|warnings\.warn|File ".*", line \d|\[\[|<stack traces|[\^~]+$|To enable the following'
)
_MEANINGLESS = [
    re.compile(r"^\d+/(\d+|Unknown) *(\[[=>.]*\]|[━─]+|-)|(?<!\d)\d+%\|.*\]?"),
    re.compile(r"\b\d{4}-\d\d-\d\d[ T]?[\d:.]*|\b\d+:\d\d(:\d\d(\.\d+)?)?\b"),
    re.compile(
        r"(- |ETA: )?(?<![\w.])\d+(\.\d+)? ?([muµn]?s|secs?|seconds?|min|minutes?|it/s)\b(/\w+)?"
    ),
    re.compile(r"(?i)\b(took|elapsed|duration|time|pid|throughput)\b[^\d\n]{0,20}\d[\d.e-]*"),
    re.compile(r"\b0x[0-9a-fA-F]+|(?<![\w.])v?\d+\.\d+\.\d+[\w.+]*|(?i:version\W{0,3}\d[\w.]*)"),
    re.compile(r"(?<![\w>])(?:[A-Za-z]:|~|<[\w-]+>)?[/\\][\w.<][^\s'\",)]*"),
    re.compile(r"(?<=[A-Za-z])(?:_\d+)+\b"),
]
_NUMBER = re.compile(r"(?i)(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan\b|inf\b)")
_DTYPE = re.compile(r",?dtype=[\w.<>'|]+")
_ALARMING = re.compile(r"(?i)error|exception|fail|wrong|false|mismatch")
RELATIVE_TOLERANCE = 1e-3
ABSOLUTE_TOLERANCE = 1e-6

Place = tuple[str, int]
"""A line with its numbers taken out, and which occurrence of such a line it is."""


@dataclass(frozen=True)
class Line:
    """A printed line without what varies by itself, and the numbers in it."""

    text: str
    numbers: tuple[str, ...]


Lines = dict[Place, Line]


@dataclass(frozen=True)
class Difference:
    """One thing that tells the good end's output from the bad end's."""

    good: str
    bad: str
    kind: Literal["finite", "value", "lines"]
    """`finite` or `value`, for one number; `lines`, for text that only one end prints."""
    place: Place = ("", 0)
    column: int = 0
    good_marks: tuple[Place, ...] = ()
    bad_marks: tuple[Place, ...] = ()
    numbers: tuple[str, str] = ("0", "0")
    ignores_dtypes: bool = False

    def lines(self, output: str) -> Lines:
        """Return the lines of an output, read as they were when this difference was found."""
        lines = read(output)
        return _without_dtypes(lines) if self.ignores_dtypes else lines

    def side(self, output: str) -> tuple[str, str]:
        """Return `good`, `bad` or `other`, and for `other` a name for what the output has."""
        lines = self.lines(output)
        if self.kind == "lines":
            bad = [mark in lines for mark in self.bad_marks]
            if all(mark in lines for mark in self.good_marks) and not any(bad):
                return "good", ""
            return ("bad", "") if all(bad) else ("other", "something else")
        if self.place not in lines:
            return "other", "no such line"
        seen = lines[self.place].numbers[self.column]
        for side, known in zip(("good", "bad"), self.numbers, strict=True):
            is_alike = is_finite(seen) == is_finite(known)
            if is_alike and (self.kind == "finite" or _close(seen, known)):
                return side, ""
        if not is_finite(seen):
            return "other", seen
        from_good, from_bad = (abs(float(seen) - float(known)) for known in self.numbers)
        return "good" if from_good <= from_bad else "bad", ""

    @property
    def label(self) -> str:
        """The words before the number, as in `accuracy`."""
        before = _NUMBER.split(self.good)[self.column : self.column + 1]
        words = "".join(before).strip(" :=-,[(")
        return words[-60:] if re.search(r"[A-Za-z]{2}", words) else "the printed number"


def is_meaningless(line: str) -> bool:
    """Whether a line is a log message, a warning or part of a traceback."""
    # `[[` begins TensorFlow's node names, and also a printed matrix.
    is_matrix = re.match(r"\[\[+ *[-\dni.]+(?![a-eg-mo-z])", line)
    return bool(_MEANINGLESS_LINE.match(line) and not is_matrix)


def read(output: str) -> Lines:
    """Return the lines of an output that could mean something, by their places."""
    shaped = []
    frame_indent = None
    for written in printable(output).split("\n"):
        text = written.strip()[:2000]
        indent = len(written) - len(written.lstrip())
        under_frame = frame_indent is not None and indent > frame_indent
        if not under_frame:
            frame_indent = indent if re.match(r'File "|.*:\d+: \w*Warning', text) else None
        if under_frame or is_meaningless(text):
            continue
        for pattern in _MEANINGLESS:
            text = pattern.sub(" ", text)
        shape = re.sub(r"\s+|[━─│┃═=-]{2,}", "", _NUMBER.sub("#", text))
        line = Line(" ".join(text.split()).strip("- "), tuple(_NUMBER.findall(text)))
        shaped.append((shape, line))
    return _placed(shaped)


def _without_dtypes(lines: Lines) -> Lines:
    return _placed((_DTYPE.sub("", shape), line) for (shape, _), line in lines.items())


def _placed(shaped: Iterable[tuple[str, Line]]) -> Lines:
    lines: Lines = {}
    occurrences: Counter[str] = Counter()
    for shape, line in shaped:
        if re.search(r"[\w#]|^(\(\)|\[\])$", shape):
            lines[shape, occurrences[shape]] = line
            occurrences[shape] += 1
    return lines


def difference(good_runs: Sequence[str], bad_runs: Sequence[str]) -> Difference | None:
    """Return what tells the ends' outputs apart: NaN first, then text, then values.

    Only what is the same in all runs of an end counts.
    """
    good, bad = ([read(run) for run in runs] for runs in (good_runs, bad_runs))
    # An array whose values changed may print another dtype too, and the values matter more.
    if found := _difference([*map(_without_dtypes, good)], [*map(_without_dtypes, bad)]):
        return replace(found, ignores_dtypes=True)
    return _difference(good, bad)


def _difference(good: list[Lines], bad: list[Lines]) -> Difference | None:
    values = []
    for place in _in_all(good + bad):
        shown = good[0][place].text, bad[0][place].text
        for column in range(min(len(run[place].numbers) for run in good + bad)):
            ours, theirs = ([run[place].numbers[column] for run in runs] for runs in (good, bad))
            found = Difference(*shown, "value", place, column, numbers=(ours[0], theirs[0]))
            if set(map(is_finite, ours)).isdisjoint(map(is_finite, theirs)):
                return replace(found, kind="finite")
            steady = all(_close(number, side[0]) for side in (ours, theirs) for number in side)
            if steady and not _close(*found.numbers):
                values.append(found)
    good_marks, bad_marks = _only_in(good, bad), _only_in(bad, good)
    texts = [
        " ".join(runs[0][mark].text for mark in marks) or "(no such line)"
        for runs, marks in ((good, good_marks), (bad, bad_marks))
    ]
    if (good_marks or bad_marks) and (not values or is_alarming(" ".join(texts))):
        return Difference(texts[0], texts[1], "lines", good_marks=good_marks, bad_marks=bad_marks)
    return max(values, key=_size, default=None)


def _in_all(runs: list[Lines]) -> list[Place]:
    return [place for place in runs[0] if all(place in run for run in runs)]


def name(text: str) -> str:
    """Return the signature of a run that wrongly prints this."""
    return f"prints {signature.generalise(text) if len(text) > 60 else text}"


def is_alarming(text: str) -> bool:
    """Whether a text has a word such as `error` or `mismatch`."""
    return bool(_ALARMING.search(text))


def _only_in(ours: list[Lines], theirs: list[Lines]) -> tuple[Place, ...]:
    """Return the most telling line that all of our runs print, and none of theirs."""
    own = [place for place in _in_all(ours) if not any(place in run for run in theirs)]
    if not own:
        return ()
    first, *rest = sorted(own, key=lambda place: not is_alarming(place[0]))
    if not first[0].endswith(":"):
        return (first,)
    # "It went wrong:" says too little without the line after it.
    rest = [place for place in rest if not re.match("Detected|Traceback", place[0])]
    return first, *rest[:1]


def is_finite(number: str) -> bool:
    """Whether a printed number is neither NaN nor infinite."""
    return math.isfinite(float(number))


def _close(one: str, other: str) -> bool:
    if not (is_finite(one) and is_finite(other)):
        return is_finite(one) == is_finite(other)
    if not re.search(r"[.eE]", one + other):
        return float(one) == float(other)
    # Printed to three places or more, the last digit may differ by rounding alone.
    places = max(
        len(number.partition(".")[2]) if "e" not in number.lower() else 99
        for number in (one, other)
    )
    rounding = 1.5 * 10.0**-places if places >= 3 else 0
    return math.isclose(
        float(one),
        float(other),
        rel_tol=RELATIVE_TOLERANCE,
        abs_tol=max(ABSOLUTE_TOLERANCE, rounding),
    )


def _size(found: Difference) -> float:
    good, bad = map(float, found.numbers)
    return abs(good - bad) / max(abs(good), abs(bad))
