"""The customer job into another format. Alone: `python -m benches.conversions [ROWS]`."""

import sys
import tempfile
from functools import partial
from itertools import permutations
from pathlib import Path

import polars as pl

import arrowmask as am
from benches import customers, files
from benches.timing import in_turns, multiple, print_table


def main(rows: int = files.ROWS) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        mask = partial(am.mask_files, policy=files.write_policy(folder))
        people = pl.LazyFrame(customers.table(rows))
        sources = {kind: folder / f"in.{kind}" for kind in files.FORMATS}
        for source in sources.values():
            files.write(people, source)

        print_table(
            f"Converting {rows:,} customers, against Polars with no masking (target: 2x or less)",
            ("", "Polars, seconds", "arrowmask, seconds", "multiple", "Polars' faster way"),
            (against_polars(mask, sources[old], new) for old, new in permutations(files.READS, 2)),
        )
        print_table(
            f"Masking {rows:,} customers into Parquet (target: 1.5x or less)",
            ("", "own format, seconds", "Parquet, seconds", "multiple"),
            (against_own_format(mask, sources[kind]) for kind in ("xml", "avro")),
        )


def against_polars(mask: files.Copy, source: Path, kind: str) -> tuple[str, ...]:
    times = files.race({**files.POLARS, "arrowmask": mask}, source, source.with_name(f"out.{kind}"))
    fastest = min(files.POLARS, key=times.__getitem__)
    row = multiple(f"{files.kind_of(source)} to {kind}", times[fastest], times["arrowmask"])
    return *row, "eager" if fastest == files.BASELINE else "streaming"


def against_own_format(mask: files.Copy, source: Path) -> tuple[str, ...]:
    targets = own, parquet = source.with_stem("out"), source.with_name("out.parquet")
    times = in_turns(
        lambda: {target: files.seconds(mask, source, target) for target in targets}, files.ROUNDS
    )
    return multiple(files.kind_of(source), times[own], times[parquet])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
