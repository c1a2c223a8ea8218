"""`verify` searches the whole of a copy for the clear values of its masked columns."""

import gzip
import hashlib
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowmask as am
from files.support import FORMATS, avro_bytes, masked, write

RULES = {"mailbox": "email", "holder": "text", "mobile": "phone"}
FIRST = ["Ines", "Omar", "Tove", "Kofi", "Yuki"]
LAST = ["Varga", "Reyes", "Lindqvist", "Mensah"]
ROWS = [
    {
        "mailbox": f"{FIRST[n % 5]}.{LAST[n // 5]}@corp.example".lower(),
        "holder": f"{FIRST[n % 5]} {LAST[n // 5]}",
        "mobile": f"+44 7700 900{100 + 37 * n}",
        "remark": "none",
    }
    for n in range(20)
]
LEAKS = {column: ROWS[7][column] for column in RULES}
HARMLESS = "Blue Parcel"


@pytest.fixture
def policy(key):
    return am.Policy(RULES, key, keep=["remark"])


def assert_found(verification, place, column):
    """One failure names the place and the column, and nothing shown has the value."""
    failures = verification.failures
    assert any(re.search(place, failure) and column in failure for failure in failures), failures
    shown = f"{verification} {verification.to_json()} {verification.to_html()}"
    assert not verification.ok and LEAKS[column].lower() not in shown.lower()


def remarked(text):
    return [*ROWS[:-1], ROWS[-1] | {"remark": text}]


def in_memory(rows, policy):
    table = pa.Table.from_pylist(rows)
    return am.verify(table, policy.mask(table), policy)


@pytest.mark.parametrize("format", FORMATS)
def test_a_clean_copy_says_what_was_searched(format, policy, tmp_path):
    write(tmp_path / f"in/a.{format}", ROWS)
    am.mask_files(tmp_path / "in", tmp_path / "out", policy)
    verification = am.verify(tmp_path / "in", tmp_path / "out", policy)
    assert verification.failures == []
    residue = json.loads(verification.to_json())["residue"]
    assert (residue["values"], residue["is_complete"]) == (60, True)
    assert sorted(residue["columns"]) == sorted(RULES) and residue["places"]


@pytest.mark.parametrize("column", RULES)
@pytest.mark.parametrize("format", [*FORMATS, "csv.gz", "jsonl.gz", "xml.gz"])
def test_a_value_inside_a_kept_cell(format, column, policy, tmp_path):
    source = write(tmp_path / f"in.{format}", remarked(f"Ask for {LEAKS[column]}, or wait."))
    am.mask_files(source, copy := tmp_path / f"out.{format}", policy)
    assert_found(am.verify(source, copy, policy), "remark", column)


@pytest.mark.parametrize("column", RULES)
@pytest.mark.parametrize("spell", [str, str.upper, str.lower, "<{}>".format, "to:{}.".format])
def test_case_and_surroundings_hide_nothing(spell, column, policy):
    assert_found(in_memory(remarked(spell(LEAKS[column])), policy), "remark", column)


@pytest.mark.parametrize(
    "rule", ["aes", "hash", "redact", {"rule": "fake", "kind": "email"}], ids=str
)
def test_the_values_of_any_rule_are_searched_for(rule, key):
    policy = am.Policy(RULES | {"mailbox": rule}, key, keep=["remark"])
    assert in_memory(ROWS, policy).failures == []
    assert_found(in_memory(remarked(LEAKS["mailbox"]), policy), "remark", "mailbox")


def test_a_nested_cell_and_another_table(key):
    calls = pa.table({"log": [[{"said": f"This is {LEAKS['holder']} again"}]]})
    tables = {"staff": pa.Table.from_pylist(ROWS), "calls": calls}
    sections = {"staff": {"columns": RULES}, "calls": {}}
    policy = am.Policy({}, key, others="keep", tables=sections)
    assert_found(am.verify(tables, policy.mask(tables), policy), "log.said", "holder")


@pytest.mark.parametrize("text", [HARMLESS, "Tove", "Tove Mason", "desk@corp.example", "7700"])
def test_other_text_and_parts_of_values_pass(text, policy):
    assert in_memory(remarked(text), policy).failures == []


@pytest.mark.parametrize(("share", "ok"), [(2, True), (19, False)])
def test_single_words_count_when_they_fill_a_kept_column(share, ok, key):
    words = [first + last.lower() for first in FIRST for last in LAST]
    remarks = words[:share] + [f"shelf{letter}" for letter in "abcdefghijklmnopqrst"[share:]]
    rows = [{"holder": w, "remark": r} for w, r in zip(words, remarks, strict=True)]
    verification = in_memory(rows, am.Policy({"holder": "text"}, key, keep=["remark"]))
    assert verification.ok == ok
    assert all("remark" in failure and "holder" in failure for failure in verification.failures)


def test_a_reviewed_column_excuses_no_other(key):
    rows = [row | {"aside": "none"} for row in remarked(LEAKS["holder"])]
    policy = am.Policy(RULES, key, keep=["remark", "aside"], reviewed=["remark"])
    assert in_memory(rows, policy).failures == []
    rows[0]["aside"] = LEAKS["mobile"]
    assert_found(in_memory(rows, policy), "aside", "mobile")


def edited(old, new):
    """Writes the rows, and puts `new` with the text in place of the first `old`."""

    def make(path, rows, text):
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(write(path, rows), "rb") as file:
            data = file.read()
        assert old.encode() in data
        with opener(path, "wb") as file:
            file.write(data.replace(old.encode(), new.format(text).encode(), 1))

    return make


def with_unused_entry(rows, text):
    table = pa.Table.from_pylist(rows)
    remarks = pa.DictionaryArray.from_arrays([0] * len(rows), ["none", text])
    return table.set_column(3, "remark", remarks)


def in_dictionary(path, rows, text):
    pq.write_table(with_unused_entry(rows, text), path)


def in_footer(path, rows, text):
    pq.write_table(pa.Table.from_pylist(rows, metadata={"owner": text}), path)


def in_field_metadata(path, rows, text):
    table = pa.Table.from_pylist(rows)
    field = table.field("remark").with_metadata({"owner": text})
    pq.write_table(table.set_column(3, field, table["remark"]), path)


def in_avro_header(path, rows, text):
    fields = [{"name": name, "type": "string"} for name in rows[0]]
    path.write_bytes(avro_bytes(fields, rows, metadata={"owner": text}, codec="deflate"))


TITLE = edited("mailbox,", "Made for {}\nmailbox,")
COMMENT = edited("<row>", "<!-- ask {} --><row>")
ROOT = edited("<rows>", '<rows owner="{}">')
REPEAT = edited('"remark":', '"remark": "{}", "remark":')
# A file's extension, what writes text there, and what a failure calls the place.
PLACES = {
    "title": ("csv", TITLE, r"title|header|out\.csv"),
    "title, gzip": ("csv.gz", TITLE, r"title|header|out\.csv"),
    "comment": ("xml", COMMENT, r"comment|out\.xml"),
    "comment, gzip": ("xml.gz", COMMENT, r"comment|out\.xml"),
    "outside records": ("xml", ROOT, "owner"),
    "repeated name": ("jsonl", REPEAT, "remark"),
    "repeated name, gzip": ("jsonl.gz", REPEAT, "remark"),
    "dictionary": ("parquet", in_dictionary, "remark"),
    "footer": ("parquet", in_footer, "owner"),
    "field metadata": ("parquet", in_field_metadata, "owner|remark"),
    "avro header": ("avro", in_avro_header, "owner"),
}


@pytest.fixture
def verify_with(key, tmp_path):
    """Verifies a right copy, but for text that stands in the same place in it and its source."""

    def run(place, text, **settings):
        format, make, _ = PLACES[place]
        make(source := tmp_path / f"in.{format}", ROWS, text)
        make(copy := tmp_path / f"out.{format}", masked(ROWS, key, RULES), text)
        policy = am.Policy(RULES, key, others="keep", keep_metadata=["owner"], **settings)
        return am.verify(source, copy, policy)

    return run


@pytest.mark.parametrize("column", RULES)
@pytest.mark.parametrize("place", PLACES)
def test_a_value_that_stands_outside_the_cells(place, column, verify_with):
    # Masking writes no title, so any at all fails a copy.
    assert len(verify_with(place, HARMLESS).failures) == place.startswith("title")
    assert_found(verify_with(place, LEAKS[column]), PLACES[place][2], column)


@pytest.mark.parametrize(
    ("place", "name"),
    [("footer", "owner"), ("avro header", "owner"), ("outside records", "/rows.@owner")],
)
def test_a_reviewed_place_passes(place, name, verify_with):
    assert verify_with(place, LEAKS["holder"], reviewed=[name]).failures == []


@pytest.mark.parametrize("column", RULES)
def test_an_unused_dictionary_entry_in_memory(column, policy, key):
    source, rows = pa.Table.from_pylist(ROWS), masked(ROWS, key, RULES)
    assert am.verify(source, with_unused_entry(rows, HARMLESS), policy).failures == []
    copy = with_unused_entry(rows, LEAKS[column])
    for table in copy, copy.to_pandas():
        assert_found(am.verify(source, table, policy), "remark", column)


@pytest.mark.parametrize("column", RULES)
@pytest.mark.parametrize("template", ["{}.csv", "for {}/a.csv"], ids=["file", "folder"])
def test_a_value_in_the_name_of_a_file_or_folder(template, column, key, tmp_path):
    write(tmp_path / "in" / template.format(LEAKS[column]), ROWS)
    policy = am.Policy(RULES, key, others="keep")
    am.mask_files(source := tmp_path / "in", copy := tmp_path / "out", policy)
    assert_found(am.verify(source, copy, policy), r"\$file|name", column)
    reviewed = am.Policy(RULES, key, others="keep", reviewed=["$file"])
    assert am.verify(source, copy, reviewed).failures == []


@pytest.mark.parametrize("name", [".notes", "_old/a.csv", "_old/a.csv.gz", ".a.csv.gz"])
def test_a_value_that_is_in_a_hidden_file(name, policy, tmp_path):
    def verify_beside(text):
        (path := tmp_path / "out" / name).parent.mkdir(exist_ok=True)
        data = f"seen\n{text}\n".encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        return am.verify(tmp_path / "in", tmp_path / "out", policy)

    write(tmp_path / "in/a.csv", ROWS)
    am.mask_files(tmp_path / "in", tmp_path / "out", policy)
    assert verify_beside(HARMLESS).failures == []
    assert_found(verify_beside(LEAKS["holder"]), re.escape(name.partition("/")[0]), "holder")


def test_a_name_in_a_files_name_is_found_with_underscores(key, tmp_path):
    (source := tmp_path / "in").mkdir()
    (source / "Ann_Canary.csv").write_text("name\nAnn Canary\n")
    policy = am.Policy({"name": "text"}, key)
    am.mask_files(source, tmp_path / "out", policy)
    assert "name of a file" in am.verify(source, tmp_path / "out", policy).failures[0]


LONG_NUMBERS = [4_479_460_011_220 + 37 * n for n in range(20)]
LONG_WORDS = [hashlib.sha512(bytes([n])).hexdigest() for n in range(20)]
# The masked column's rule and values, and the kept column's name and values.
REPEATS = {
    "integers": ("integer", LONG_NUMBERS, "b", LONG_NUMBERS),
    "text as integers": ("text", list(map(str, LONG_NUMBERS)), "b", LONG_NUMBERS),
    "long words": ("text", LONG_WORDS, "b", LONG_WORDS),
    "phrases in a twin": ("text", ["Ann Lee"], "A", ["Ann Lee"]),
    "words in a twin": ("text", LAST, "A", LAST),
    "another script": ("email", ["ann@corp.example"], "b", ["请联系ann@corp.example谢谢"]),
}


def failures_beside(rule, values, name, kept, key):
    table, policy = pa.table({"a": values, name: kept}), am.Policy({"a": rule}, key, keep=[name])
    return am.verify(table, policy.mask(table), policy).failures


@pytest.mark.parametrize("case", REPEATS)
def test_a_kept_column_that_repeats_a_masked_one(case, key):
    (failure,) = failures_beside(*REPEATS[case], key)
    assert 'of "a"' in failure and f'the kept column "{REPEATS[case][2]}"' in failure


def test_an_accented_letter_does_not_end_a_word(key):
    assert failures_beside("text", ["Ann Lee"], "b", ["Ann Leeé, Zoéann Lee"], key) == []


def test_booleans_are_not_distinctive(key):
    assert failures_beside("text", ["true", "false"], "b", ["true", "false"], key) == []


def test_an_empty_hidden_file(policy, tmp_path):
    write(tmp_path / "in/a.csv", ROWS)
    am.mask_files(tmp_path / "in", tmp_path / "out", policy)
    for name in ["_SUCCESS", f"_{LEAKS['mailbox']}"]:
        (tmp_path / "out" / name).touch()
    verification = am.verify(tmp_path / "in", tmp_path / "out", policy)
    assert_found(verification, "hidden file", "mailbox")
    assert sum("is hidden" in warning for warning in verification.warnings) == 1


def test_the_name_in_a_gzip_header(policy, tmp_path):
    source = write(tmp_path / "in.csv.gz", ROWS)
    am.mask_files(source, copy := tmp_path / "out.csv.gz", policy)
    data = gzip.decompress(copy.read_bytes())
    with copy.open("wb") as file, gzip.GzipFile(LEAKS["mailbox"], "wb", fileobj=file) as packed:
        packed.write(data)
    assert_found(am.verify(source, copy, policy), "gzip header", "mailbox")
