"""How the commands grow with the columns, the tables and the size of one document.

Alone: `python -m benches.growth [PERCENT]`, for that share of every size.
"""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import polars as pl

import arrowmask as am
from benches import customers, files
from benches.timing import figure, multiple, print_table, take_turns

COLUMNS, TABLES, GROWTH = 300, 50, 10
ROWS = 200
MEGABYTES = 50, 250
SAMPLE_ROWS = 1_000

# A column's name, the customer column that gives its values, and its rule.
MIX = [
    ("name_{}", "LastName", "text"),
    ("phone_{}", "Phone", "phone"),
    ("flag_{}", "NameStyle", "keep"),
    ("modified_{}", "ModifiedDate", "keep"),
    ("item{}_id", "CustomerID", "integer"),
]

Column = tuple[str, str, str]
# Writes data of some size in a folder, and gives the data's path and its policy's.
Maker = Callable[[Path, int], tuple[Path, Path]]


def main(percent: int = 100) -> None:
    for unit, size, make in ("columns", COLUMNS, wide_file), ("tables", TABLES, database):
        print_times(unit, math.ceil(size * percent / 100), make)
    for kind in "json", "xml":
        print_peaks(kind, [megabytes * percent / 100 for megabytes in MEGABYTES])


def print_times(unit: str, size: int, make: Maker) -> None:
    sizes = small, large = size, size * GROWTH
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        jobs = {small: audits(*make(Path(one), small)), large: audits(*make(Path(other), large))}

        def row(command: str) -> tuple[str, ...]:
            times = take_turns({size: jobs[size][command] for size in sizes}, files.ROUNDS)
            return multiple(command, times[small], times[large])

        print_table(
            f"{GROWTH} times the {unit}, each of {ROWS} rows, in seconds",
            ("", *(f"{size:,} {unit}" for size in sizes), "multiple"),
            map(row, jobs[small]),
        )


def audits(source: Path, policy: Path) -> dict[str, Callable[[], object]]:
    copy = source.with_stem("out")
    am.mask_files(source, copy, policy)
    return {
        "scan": lambda: am.scan(source),
        "check": lambda: am.check(source, policy).raise_for_problems(),
        "verify": lambda: am.verify(source, copy, policy).raise_for_failures(),
    }


def wide_file(folder: Path, columns: int) -> tuple[Path, Path]:
    source, people = folder / "in.parquet", pl.LazyFrame(customers.table(ROWS))
    rules = write_table(people, mixed(columns), source)
    return source, files.save_policy(folder, files.section("columns", rules))


def database(folder: Path, tables: int) -> tuple[Path, Path]:
    """Each table refers to the next two, and the last ones to the first."""
    source, people, lines = folder / "in", pl.LazyFrame(customers.table(ROWS)), []
    source.mkdir()
    for number in range(tables):
        keys = ["id", *(f"table{(number + step) % tables}_id" for step in (1, 2))]
        columns = [(key, "CustomerID", "integer") for key in dict.fromkeys(keys)]
        rules = write_table(people, columns + mixed(len(MIX) - 1), source / f"table{number}.csv")
        lines += files.section(f"tables.table{number}.columns", rules)
    return source, files.save_policy(folder, lines)


def mixed(count: int) -> list[Column]:
    numbered = zip(range(count), cycle(MIX))
    return [(name.format(number), values, rule) for number, (name, values, rule) in numbered]


def write_table(people: pl.LazyFrame, columns: list[Column], path: Path) -> dict[str, str]:
    """Write these columns, and give their rules."""
    files.write(people.select(**{name: values for name, values, _ in columns}), path)
    return {name: rule for name, _, rule in columns}


def print_peaks(kind: str, megabytes: list[float]) -> None:
    peaks = dict(document_peaks(kind, megabytes))
    print_table(
        f"Peak memory on one {kind} document, Python included, in MB",
        ("", *(f"{figure(size / 1e6)} MB of {kind}" for size in peaks)),
        (
            (command, *(figure(peak[command]) for peak in peaks.values()))
            for command in ("mask", "scan", "check", "verify")
        ),
    )


def document_peaks(kind: str, megabytes: list[float]) -> Iterator[tuple[int, dict[str, float]]]:
    """Each document's size in bytes, and each command's peak on it."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        source, copy = folder / f"in.{kind}", folder / f"out.{kind}"
        write = json_document if kind == "json" else xml_document
        policy = "--policy", nested_policy(folder, write(SAMPLE_ROWS, source))
        bytes_a_row = source.stat().st_size / SAMPLE_ROWS
        commands = {
            "mask": (source, copy, *policy),
            "scan": (source,),
            "check": (source, *policy),
            "verify": (source, copy, *policy),
        }
        for size in megabytes:
            write(round(size * 1e6 / bytes_a_row), source)
            peaks = {name: files.peak_megabytes(name, *rest) for name, rest in commands.items()}
            yield source.stat().st_size, peaks
            copy.unlink()


def json_document(rows: int, path: Path) -> str:
    """Write one object that holds every customer, and give the name of their field."""
    people = pl.DataFrame(customers.table(rows)).write_json()
    path.write_text(f'{{"customers": {people}}}', encoding="utf-8")
    return "customers"


def xml_document(rows: int, path: Path) -> str:
    """Write one record that holds every customer, and give the name of their elements."""
    files.write(pl.LazyFrame(customers.table(rows)), path)
    declaration, _, root = path.read_bytes().partition(b"?>")
    path.write_bytes(declaration + b"?>\n<export>" + root + b"</export>\n")
    return "row"


def nested_policy(folder: Path, parent: str) -> Path:
    kept = [f"{parent}.{name}" for name in customers.KEEP]
    rules = {f"{parent}.{name}": rule for name, rule in customers.POLICY.items()}
    # Without `reviewed`, `check` fails on the kept password columns.
    lines = [f"keep = {kept}", f"reviewed = {kept}", *files.section("columns", rules)]
    return files.save_policy(folder, lines)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
