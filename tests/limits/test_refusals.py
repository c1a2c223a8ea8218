"""Input past a limit is refused in bounded memory, whether it is masked as it is or converted."""

import gzip
import json

import pyarrow as pa
import pytest

from limits import crafted
from limits.crafted import MIB, avro, endless_gzip, long, parquet, parquet_page, record, varint

both_ways = pytest.mark.parametrize("to", [None, "tsv"], ids=["spliced", "converted"])


@both_ways
@pytest.mark.parametrize(
    ("kind", "start", "filler", "cause"),
    [
        ("csv", b'name\n"', b"a", "256 MiB"),
        ("csv", b"name\n", b",", "100,000 columns"),
        ("csv", b"", b"a", "1 MiB"),
        ("json", b'{"name":"', b"a", "256 MiB"),
        ("json", b'{"name":', b"[", "64 deep"),
        ("xml", b"<rows><row><name>", b"a", "256 MiB"),
        ("xml", b"<rows>", b"<name>", "64 deep"),
        ("xml", b'<!DOCTYPE r [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><r><r>&b;<', b"a", "entit"),
    ],
)
def test_endless_text(kind, start, filler, cause, to, refused):
    refused(cause, f"{kind}.gz", endless_gzip(start, filler), to)


@both_ways
def test_nesting_is_refused_one_level_past_the_limit(to, capped, refused):
    def documents(depth):
        yield "json", b'{"name":' + b"[" * depth + b'"Ann"' + b"]" * depth + b"}"
        yield "xml", b"<r><r>" + b"<name>" * (depth - 1) + b"</name>" * (depth - 1) + b"</r></r>"

    for kind, data in documents(65):
        refused("64 deep", kind, data, to)
    for kind, data in documents(64):
        assert capped(kind, data, to, "--overwrite").returncode == 0


def test_too_many_fields_to_convert(refused):
    wide = dict.fromkeys(map(str, range(1000)), 1)
    for row in [dict.fromkeys(range(100_001)), dict.fromkeys(range(1000), wide)]:
        refused("100,000 columns", "json", json.dumps({"name": "Ann"} | row).encode(), "parquet")


ROW = record("Row", name="string")


@both_ways
@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("256 MiB", lambda: avro(ROW, (1, crafted.endless_deflate()), codec="deflate")),
        ("256 MiB", lambda: avro(ROW, (1, zstd(bytes(MIB)) * 4096), codec="zstandard")),
        ("256 MiB", lambda: avro(ROW, (1, varint(4000 * MIB) + bytes(9)), codec="snappy")),
        ("256 MiB", lambda: avro(ROW) + long(1) + long(1 << 40)),
        ("16 MiB", lambda: avro(ROW | {"doc": "a" * 16 * MIB})),
        ("damaged", lambda: avro(record("Row", name="null"), *[(256 * MIB, b"")] * 1000)),
        ("damaged", lambda: avro(record("Row", name=NULLS), (1, long(1 << 40) + long(0)))),
    ],
    ids=["deflate", "zstd", "snappy", "length", "schema", "empty records", "empty items"],
)
def test_avro_sizes(cause, make, to, refused):
    refused(cause, "avro", make(), to)


NULLS = {"type": "array", "items": "null"}


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def named_chain(length, fields):
    """Each type holds the one before it in each of `fields`."""
    types = {"t0": record("T0", x="null")}
    for n in range(1, length):
        types[f"t{n}"] = record(f"T{n}", **dict.fromkeys(fields, f"T{n - 1}"))
    return avro(record("Row", name="string", **types), (1, long(3) + b"Ann"))


@pytest.mark.parametrize(
    ("length", "fields", "cause"), [(60, "ab", "100,000 columns"), (20_000, "a", "64 deep")]
)
def test_a_short_avro_schema_that_is_vast_when_written_out(length, fields, cause, capped, refused):
    refused(cause, "avro", named_chain(length, fields), "json")
    assert capped("avro", named_chain(length, fields)).returncode == 0


def long_brotli():
    output = pa.BufferOutputStream()
    with pa.CompressedOutputStream(output, "brotli") as packer:
        packer.write(bytes(16 * MIB))
    return output.getvalue().to_pybytes()


@both_ways
@pytest.mark.parametrize(
    ("cause", "make"),
    [
        ("1 GiB", lambda: parquet_page("snappy", b"\0", 2047 * MIB)),
        ("damaged", lambda: parquet_page("gzip", endless_gzip(b"", b"a"), 7)),
        ("is damaged\n", lambda: parquet_page("brotli", long_brotli(), 7)),
        ("damaged", lambda: parquet_page("none", bytes(4), 4, entries=2047 * MIB)),
        ("64 deep", lambda: parquet([{3: 0, 4: "name", 5: 1}] * 50_000 + [crafted.NAME])),
        ("100,000 columns", lambda: parquet([{4: "r", 5: 100_001}] + [crafted.NAME] * 100_001)),
    ],
    ids=["page", "gzip", "brotli", "dictionary", "depth", "columns"],
)
def test_parquet_sizes(cause, make, to, refused):
    refused(cause, "parquet", make(), to)


def test_a_crafted_page_that_tells_the_truth_is_read(capped):
    page = gzip.compress(b"\3\0\0\0Ann")
    assert capped("parquet", parquet_page("gzip", page, 7)).returncode == 0


def test_a_huge_parquet_footer(cli, tmp_path):
    with (tmp_path / "in.parquet").open("wb") as file:
        file.seek(3 << 30)
        file.write((3 << 30).to_bytes(4, "little") + b"PAR1")
    assert "256 MiB" in cli("scan", tmp_path / "in.parquet", check=False).stderr


def pattern(regex):
    return f'columns.name = {{ rule = "pattern", regex = "{regex}" }}'


@pytest.mark.parametrize(
    ("cause", "settings"),
    [
        ("16 MiB", {"policy": "#" * 16 * MIB}),
        ("TOML", {"policy": "a = " + "[" * MIB}),
        ("TOML", {"policy": "a." * 100_000 + "a = 1"}),
        ("no rule", {"policy": f'columns.name = "{"a" * MIB}"\nrules.{"b" * MIB} = "text"'}),
        ("size limit", {"policy": pattern("((?:(?:a{1000}){1000}){1000})")}),
        ("nested", {"policy": pattern("(" * 100_000 + ")" * 100_000)}),
        ("100 groups", {"policy": pattern("(a?)" * 20_000)}),
        ("1 MiB", {"reference": "file:/dev/zero"}),
        ("8 deep", {"reference": "wrapped:AA@" * 100_000 + "env:KEY"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_policies(cause, settings, refused):
    refused(cause, "csv", b"name\naaa\n", **settings)
