"""Which stored records may be used as evidence about a release."""

from __future__ import annotations

import re

from kerasect.backends import cuda
from kerasect.model.outcomes import BAD
from kerasect.model.record import DEFAULT_DEADLINE, DEFAULT_TIMEOUT, RULES, Record

# What the first rules took for a verdict, and is the fault of the cache, the index or the harness.
_NO_VERDICT = re.compile(
    r"marshal data|EOF read where|Illegal seek|no versions? of|missing an upload date"
)


def is_earned(record: Record) -> bool:
    """False for a record without a verdict, and for one that older rules may have got wrong."""
    if record.outcome in BAD and cuda.machine_fault(record.signature or ""):
        return False
    if record.rules >= RULES or not record.reusable:
        return record.reusable
    unproven = not record.built_in and record.outcome == "pass"
    return not unproven and not _NO_VERDICT.search(record.signature or "")


def is_impatient(record: Record) -> bool:
    """Whether this is a hang under limits shorter than the defaults, which may be only slowness."""
    timeout, deadline = record.limits
    return record.outcome == "hang" and (timeout < DEFAULT_TIMEOUT or deadline < DEFAULT_DEADLINE)


def speaks_for_its_versions(record: Record) -> bool:
    """Whether someone who installs these versions in the ordinary way can expect this outcome."""
    customised = record.custom or re.search(r" '?--(constraint|as-of)\b", record.command)
    return is_earned(record) and not customised and not is_impatient(record)
