"""`verify` and `scan` on the customer file. Alone: `python -m benches.audit [ROWS]`."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import arrowmask as am
from benches import customers
from benches.files import FORMATS, ROUNDS, ROWS, peak_megabytes, print_peaks, write, write_policy
from benches.timing import best_of, in_turns, multiple, print_table, take_turns

GROWTH = 5
SCANNED = ["csv", "jsonl", "xml"]


def main(rows: int = ROWS) -> None:
    verifying, scanning, peaks = [], [], {}
    for kind in FORMATS:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            policy = write_policy(folder)
            small, large, copy = (folder / f"{name}.{kind}" for name in ("small", "large", "out"))
            write(people(rows, 1), small)
            times = race(small, copy, policy)
            verifying.append(multiple(kind, times["mask"], times["verify"]))

            write(people(rows, GROWTH), large)
            if kind in SCANNED:
                scans = take_turns(
                    {path: partial(am.scan, path) for path in (small, large)}, ROUNDS
                )
                scanning.append(multiple(kind, scans[small], scans[large]))
            peaks[kind] = peak_of_verify(small, copy, policy), peak_of_verify(large, copy, policy)

    header = "", "mask, seconds", "verify, seconds", "multiple"
    print_table(f"`verify` against `mask` on {rows:,} customers", header, verifying)
    print_peaks("verify", peaks, rows, GROWTH)
    header = "", f"{rows:,} rows", f"{rows * GROWTH:,} rows", "multiple"
    print_table("`scan` of a longer file, in seconds", header, scanning)


def people(rows: int, times: int) -> pl.LazyFrame:
    """Each repeat has new values, since memory could grow with the distinct ones."""
    repeats = (pl.DataFrame(customers.table(rows, seed)).lazy() for seed in range(times))
    return pl.concat(
        repeat.with_columns(pl.col("CustomerID") + rows * number)
        for number, repeat in enumerate(repeats)
    )


def race(source: Path, copy: Path, policy: Path) -> dict[str, float]:
    def one_round() -> dict[str, float]:
        copy.unlink(missing_ok=True)
        return {
            "mask": best_of(lambda: am.mask_files(source, copy, policy), 1),
            "verify": best_of(lambda: am.verify(source, copy, policy).raise_for_failures(), 1),
        }

    return in_turns(one_round, ROUNDS)


def peak_of_verify(source: Path, copy: Path, policy: Path) -> float:
    copy.unlink()
    am.mask_files(source, copy, policy)
    return peak_megabytes("verify", source, copy, "--policy", policy)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
