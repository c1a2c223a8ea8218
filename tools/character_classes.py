"""Print the character class table from the Unicode 15.0.0 Character Database.

The checked-in table is part of the format: this script records how it was made, and running it
on another Unicode version would change masked values.

    python tools/character_classes.py UCD_FOLDER > crates/core/src/rules/symbols/classes.txt
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

KINDS = {
    "Ll": "lower", "Lu": "upper", "Lt": "upper", "Lo": "letter", "Lm": "letter",
    "Mn": "mark", "Mc": "mark", "Me": "mark", "Nd": "digit", "Nl": "number", "No": "number",
    "So": "symbol", "Co": "private", "Cn": "unassigned",
}  # fmt: skip

# Everyday subsets of a script, so that a common name does not come out in rare characters.
SUBSETS = {
    "Latin-1": [(0x80, 0xFF)],
    "Latin-A": [(0x100, 0x17F)],
    "Greek-modern": [(0x386, 0x3CE)],
    "Russian": [(0x401, 0x401), (0x410, 0x44F), (0x451, 0x451)],
    "Arabic-basic": [(0x621, 0x63A), (0x641, 0x64A)],
    "Han-common": [(0x4E00, 0x9FA5)],
    "Hangul-syllables": [(0xAC00, 0xD7A3)],
    "Fullwidth": [(0xFF10, 0xFF5A)],
}

Name = tuple[str, str, int]


def records(path: Path) -> Iterator[list[str]]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if fields := line.partition("#")[0].strip():
            yield [field.strip() for field in fields.split(";")]


def property_values(path: Path) -> Iterator[tuple[int, str]]:
    for span, value in records(path):
        first, _, last = span.partition("..")
        for point in range(int(first, 16), int(last or first, 16) + 1):
            yield point, value


def width(point: int) -> int:
    return len(chr(point).encode())


def case_pairs(folder: Path, category: dict[int, str]) -> dict[int, int]:
    """Lower to upper, where each maps to the other and both take the same room."""
    rows = {int(row[0], 16): row for row in records(folder / "UnicodeData.txt")}
    pairs = {}
    for lower, row in rows.items():
        if lower > 0x7F and category[lower] == "Ll" and row[12]:
            upper = int(row[12], 16)
            mutual = category[upper] == "Lu" and rows[upper][13] == row[0]
            if mutual and width(lower) == width(upper) and (lower > 0xFF) == (upper > 0xFF):
                pairs[lower] = upper
    return pairs


def classes(folder: Path) -> tuple[dict[Name, list[int]], dict[int, int]]:
    category = dict(property_values(folder / "extracted" / "DerivedGeneralCategory.txt"))
    script = dict(property_values(folder / "Scripts.txt"))
    selectors = {
        point
        for point, value in property_values(folder / "PropList.txt")
        if value == "Variation_Selector"
    }
    subset = {
        point: name
        for name, spans in SUBSETS.items()
        for first, last in spans
        for point in range(first, last + 1)
    }
    pairs = case_pairs(folder, category)
    uppers = set(pairs.values())

    found: dict[Name, list[int]] = defaultdict(list)
    for point in range(0x80, 0x110000):
        kind = KINDS.get(category[point])
        if kind is None or point in selectors or point in uppers:
            continue
        if kind in ("private", "unassigned"):
            family = "Unknown"
        else:
            family = subset.get(point, script[point])
        found[family, "cased" if point in pairs else kind, width(point)].append(point)

    # A class of one would let its member through: it joins its nearest relatives.
    for name in [name for name, members in found.items() if len(members) == 1]:
        (point,) = found.pop(name)
        hosts = [
            other
            for other, members in found.items()
            if len(members) > 1
            and other[2] == name[2]
            and (other[1] == "cased") == (name[1] == "cased")
        ]
        host = max(
            hosts,
            key=lambda other: (
                script.get(found[other][0]) == script[point],
                other[1] == name[1],
                other[0] == "Common",
                len(found[other]),
            ),
        )
        found[host] = sorted([*found[host], point])
    return found, pairs


def spans(points: list[int]) -> str:
    runs: list[list[int]] = []
    for point in points:
        if runs and runs[-1][1] + 1 == point:
            runs[-1][1] = point
        else:
            runs.append([point, point])
    return ",".join(f"{a:X}" if a == b else f"{a:X}-{b:X}" for a, b in runs)


def main() -> None:
    found, pairs = classes(Path(sys.argv[1]))
    print("# Character classes of format 1, derived from the Unicode 15.0.0 Character Database")
    print(
        "# (Unicode, Inc.). Columns: id, name, members, and their capitals if the class is cased."
    )
    for number, (name, members) in enumerate(sorted(found.items(), key=lambda c: c[1][0]), 5):
        capitals = [spans([pairs[point] for point in members])] if name[1] == "cased" else []
        print(number, "/".join(map(str, name)), spans(members), *capitals)


if __name__ == "__main__":
    main()
