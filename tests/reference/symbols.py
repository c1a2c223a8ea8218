"""Character classes, and permuting a run of symbols."""

import string
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from typing import NamedTuple

from .encoding import big, rank, unrank, varint

TABLE = Path(__file__).parents[2] / "crates/core/src/rules" / "symbols" / "classes.txt"


@dataclass(frozen=True, eq=False)
class Class:
    id: int
    name: str
    members: str
    capitals: str = ""


class Symbol(NamedTuple):
    kind: Class
    index: int
    capital: bool = False

    def __str__(self):
        return (self.kind.capitals if self.capital else self.kind.members)[self.index]


DIGITS = Class(1, "ASCII/digit/1", string.digits)
LETTERS = Class(2, "ASCII/cased/1", string.ascii_lowercase, string.ascii_uppercase)
LEADING_DIGITS = Class(3, "leading digit", string.digits[1:])


def _characters(ranges):
    bounds = ([int(bound, 16) for bound in span.split("-")] for span in ranges.split(","))
    return "".join(chr(point) for span in bounds for point in range(span[0], span[-1] + 1))


@cache
def classes():
    lines = TABLE.read_text(encoding="utf-8").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    listed = [Class(int(id), name, *map(_characters, lists)) for id, name, *lists in rows]
    return [DIGITS, LETTERS, *listed]


def find(character, among):
    for kind in among:
        for capital, members in enumerate([kind.members, kind.capitals]):
            if (index := members.find(character)) >= 0:
                return Symbol(kind, index, bool(capital))
    return None


@cache
def symbol(character):
    """The character's symbol, or None if it stays where it is."""
    return find(character, classes())


def _radixes(run):
    return [len(each.kind.members) for each in run]


def _rank(run):
    return rank([each.index for each in run], _radixes(run))


def size(run):
    return prod(_radixes(run))


def _segments(run):
    segments, start, remaining = [], 0, size(run)
    while remaining >= 2**128:
        end = start
        while size(run[start:end]) < 2**96:
            end += 1
        segments.append(run[start:end])
        remaining //= size(run[start:end])
        start = end
    return [*segments, run[start:]]


def _kept(run):
    return b"".join(varint(each.kind.id) + varint(each.index) for each in run)


def permute(permutation, before, run, after, lead=b""):
    """The masked run's new symbols. `lead` goes in front of the message."""
    if not run:
        return []
    shape = b"".join(varint(each.kind.id) for each in run)
    message = lead + _kept(before) + b"\0" + shape + b"\0" + _kept(after)
    first, *later = segments = _segments(run)

    def permute_first(clear_ranks):
        rest = b"\0" + b"".join(big(each, 16) for each in clear_ranks) if later else b""
        return permutation(_rank(first), size(first), message + rest)

    def permute_later(masked_rank):
        return [
            permutation(_rank(segment), size(segment), b"\0\0" + big(masked_rank, 16) + big(j, 4))
            for j, segment in enumerate(later, 1)
        ]

    if permutation.inverse:
        tail = permute_later(_rank(first))
        head = permute_first(tail)
    else:
        head = permute_first(map(_rank, later))
        tail = permute_later(head)

    indices = [
        index
        for number, segment in zip([head, *tail], segments, strict=True)
        for index in unrank(number, _radixes(segment))
    ]
    return [each._replace(index=index) for each, index in zip(run, indices, strict=True)]
