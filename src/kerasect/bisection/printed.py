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

    def lines(self, output: str) -> dict[Place, Line]:
        lines = read(output)
        return _without_dtypes(lines) if self.ignores_dtypes else lines

    def side(self, output: str) -> tuple[Literal["good", "bad", "other"], str]:
        """`good`, `bad` or `other`, and for `other` a name for what it printed."""
        lines = self.lines(output)
        if self.kind == "lines":
            if self.bad_marks and all(mark in lines for mark in self.bad_marks):
                return "bad", ""
            if all(mark in lines for mark in self.good_marks) and not any(
                mark in lines for mark in self.bad_marks
            ):
                return "good", ""
            return ("other", "something else") if self.bad_marks else ("bad", "")
        if self.place not in lines:
            return "other", "no such line"
        seen = lines[self.place].numbers[self.column]
        good, bad = (
            is_finite(seen) == is_finite(known) if self.kind == "finite" else _close(seen, known)
            for known in self.numbers
        )
        if not (good or bad) and is_finite(seen):
            good = abs(float(seen) - float(self.numbers[0])) <= abs(
                float(seen) - float(self.numbers[1])
            )
        elif not (good or bad):
            return "other", seen
        return "good" if good else "bad", ""

    @property
    def label(self) -> str:
        """The words before the number, as in `accuracy`."""
        before = _NUMBER.split(self.good)[self.column : self.column + 1]
        words = "".join(before).strip(" :=-,[(")
        return words[-60:] if re.search(r"[A-Za-z]{2}", words) else "the printed number"

    def line_in(self, output: str) -> str | None:
        """What this run printed in the place that is followed."""
        line = self.lines(output).get(self.place)
        return line.text if line and self.kind != "lines" else None


def is_meaningless(line: str) -> bool:
    # `[[` begins TensorFlow's node names, and also a printed matrix.
    is_matrix = re.match(r"\[\[+ *[-\dni.]+(?![a-eg-mo-z])", line)
    return bool(_MEANINGLESS_LINE.match(line) and not is_matrix)


def read(output: str) -> dict[Place, Line]:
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


def _without_dtypes(lines: dict[Place, Line]) -> dict[Place, Line]:
    return _placed((_DTYPE.sub("", shape), line) for (shape, _), line in lines.items())


def _placed(shaped: Iterable[tuple[str, Line]]) -> dict[Place, Line]:
    lines: dict[Place, Line] = {}
    occurrences: Counter[str] = Counter()
    for shape, line in shaped:
        if re.search(r"[\w#]", shape):
            lines[shape, occurrences[shape]] = line
            occurrences[shape] += 1
    return lines


def difference(good_runs: Sequence[str], bad_runs: Sequence[str]) -> Difference | None:
    """Only what is the same in all runs of an end counts. NaN first, then text, then values."""
    good, bad = ([read(run) for run in runs] for runs in (good_runs, bad_runs))
    # An array whose values changed may print another dtype too, and the values matter more.
    if found := _difference([*map(_without_dtypes, good)], [*map(_without_dtypes, bad)]):
        return replace(found, ignores_dtypes=True)
    return _difference(good, bad)


def _difference(good: list[dict[Place, Line]], bad: list[dict[Place, Line]]) -> Difference | None:
    values = []
    for place in (place for place in good[0] if all(place in run for run in good + bad)):
        for column in range(min(len(run[place].numbers) for run in good + bad)):
            ours, theirs = ([run[place].numbers[column] for run in runs] for runs in (good, bad))
            shown = good[0][place].text, bad[0][place].text
            finite = [{is_finite(number) for number in numbers} for numbers in (ours, theirs)]
            if not finite[0] & finite[1]:
                return Difference(*shown, "finite", place, column, numbers=(ours[0], theirs[0]))
            steady = all(
                _close(number, numbers[0]) for numbers in (ours, theirs) for number in numbers
            )
            if steady and not _close(ours[0], theirs[0]):
                values.append(
                    Difference(*shown, "value", place, column, numbers=(ours[0], theirs[0]))
                )
    good_marks, bad_marks = _only_in(good, bad), _only_in(bad, good)
    texts = [
        " ".join(runs[0][mark].text for mark in marks)
        for runs, marks in ((good, good_marks), (bad, bad_marks))
    ]
    if (good_marks or bad_marks) and (not values or is_alarming(" ".join(texts))):
        shown_good, shown_bad = (text or "(no such line)" for text in texts)
        return Difference(
            shown_good, shown_bad, "lines", good_marks=good_marks, bad_marks=bad_marks
        )
    return max(values, key=_size, default=None)


def name(text: str) -> str:
    return f"prints {signature.generalise(text) if len(text) > 60 else text}"


def is_alarming(text: str) -> bool:
    return bool(_ALARMING.search(text))


def _only_in(ours: list[dict[Place, Line]], theirs: list[dict[Place, Line]]) -> tuple[Place, ...]:
    own = [
        p for p in ours[0] if all(p in run for run in ours) and not any(p in run for run in theirs)
    ]
    own.sort(key=lambda place: not is_alarming(place[0]))
    # "It went wrong:" says too little without the line after it.
    rest = [place for place in own[1:] if not re.match("Detected|Traceback", place[0])]
    return tuple(own[:1] + (rest[:1] if own and own[0][0].endswith(":") else []))


def is_finite(number: str) -> bool:
    return math.isfinite(float(number))


def _close(one: str, other: str) -> bool:
    if not (is_finite(one) and is_finite(other)):
        return is_finite(one) == is_finite(other)
    if not any(re.search(r"[.eE]", number) for number in (one, other)):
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
