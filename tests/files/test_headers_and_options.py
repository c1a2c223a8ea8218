"""Where a CSV's header and quotes are in doubt, and the options that settle how a file is read."""

import json
import re

import pytest

import arrowmask as am
from files.support import files

NAME = {"name": "text"}
EITHER = (am.PolicyError, am.DataError)
HEADLESS = {
    "typed cells": "7,Ann Canary,1971-08-09\n8,Omar Reyes,1980-02-11\n9,Tove Lind,1966-10-30\n",
    "an address": "Ann Canary,canary@corp.example\nOmar Reyes,omar@corp.example\n",
}
STRAY_QUOTES = 'zip,part,name\n501,"bolt,{}\n502,washer,{}\n503,hose 2",{}\n'
BUYERS = ["Ann Canary", "Bob Canary", "Tove Lind"]
WIDE_TITLE = "Exported by,CANARY\nname,zip\n{},501\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="in.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


def read_section(draft):
    """The settings under `[read]` in a draft."""
    section = re.search(r"^\[read\].*\n((?:(?!\[).*\n)*)", f"{draft}\n", re.MULTILINE)
    assert section, "the draft has no [read]"
    return dict(re.findall(r"^(\w+) *= *(\S+)", section[1], re.MULTILINE))


@pytest.mark.parametrize("text", HEADLESS.values(), ids=HEADLESS)
def test_scan_drafts_no_header_for_a_first_row_of_data(text, saved, key, tmp_path):
    draft = am.scan(source := saved(text))
    assert read_section(draft)["header"] == "false" and "canary" not in str(draft).lower()
    assert [column.column for column in draft.columns][:2] == ["_c0", "_c1"]
    report = am.mask_files(source, copy := tmp_path / "out.csv", draft.policy(key))
    assert report.rows == text.count("\n") and "canary" not in copy.read_text().lower()


def test_scan_does_not_take_a_doubtful_row_for_names(saved):
    source = saved("Ann Canary,1971\nOmar Reyes,1980\nTove Lind,1966\n")
    try:
        said = str(draft := am.scan(source))
    except am.Error as error:
        assert "`header" in (said := str(error))
    else:
        assert read_section(draft)["header"] == "false"
    assert "Canary" not in said


def test_header_settles_that_the_first_row_has_names(saved, cli):
    source = saved("region,2020,2021\nnorth,1971,1980\nsouth,1966,2003\n")
    draft = am.scan(source, header=True)
    assert [column.column for column in draft.columns] == ["region", "2020", "2021"]
    for toml in draft, cli("scan", source, "--header").stdout:
        assert read_section(toml)["header"] == "true"


@pytest.mark.parametrize("others", ["error", "keep", "drop"])
@pytest.mark.parametrize("tables", [None, {"staff": {}}], ids=["flat", "tables"])
@pytest.mark.parametrize("headless", ["a", "c"])
def test_a_part_that_lacks_its_tables_header(headless, tables, others, saved, key, tmp_path):
    saved("name,town\nTove Lind,Hull\n", "in/staff/b.csv")
    saved("Ann Canary,York\nBob Canary,Bath\n", f"in/staff/{headless}.csv")
    policy = am.Policy(NAME, key, keep=["town"], others=others, tables=tables)
    with pytest.raises(EITHER, match=rf"{headless}\.csv") as caught:
        am.mask_files(tmp_path / "in", copy := tmp_path / "out", policy)
    assert "Canary" not in str(caught.value)
    assert not any(b"Canary" in (copy / name).read_bytes() for name in files(copy))


@pytest.mark.parametrize("to", ["csv", "parquet"])
@pytest.mark.parametrize("titles", [[], ["CANARY's list"], ["CANARY,,", "May 2021,,"]], ids=len)
def test_title_rows_are_counted(titles, to, saved, key, tmp_path):
    text = "\n".join([*titles, "zip,name,town", "501,Ann,Hull", "502,Bob,York\n"])
    saved(text, "in/a.csv"), saved(text, "in/b.csv")
    policy = am.Policy(NAME, key, others="keep")
    report = am.mask_files(tmp_path / "in", tmp_path / "out", policy, to=to)
    assert (report.title_rows, report.rows) == (2 * len(titles), 4)


def test_a_value_that_spells_a_column_is_no_header(saved, key, tmp_path):
    saved("zip,name\n501,Ann\n", "in/staff.csv")
    labels = saved("code,label\n1,title\n2,town\n3,name\n4,zip code\n", "in/labels.csv")
    policy = am.Policy(NAME, key, others="keep", tables={"staff": {}, "labels": {}})
    report = am.mask_files(tmp_path / "in", tmp_path / "out", policy)
    assert (tmp_path / "out/labels.csv").read_bytes() == labels.read_bytes()
    assert (report.rows, report.title_rows) == (5, 0)


@pytest.mark.parametrize(
    "text",
    [WIDE_TITLE.format("Ann"), "Ann Canary,501\nBob Canary,502\nname,zip\nomar,503\n"],
    ids=["a full title", "a header sorted among its rows"],
)
def test_rows_that_may_be_data_are_not_dropped(text, mask_text, refuses):
    with refuses(EITHER, "`skip_rows"):
        mask_text("csv", text, NAME, keep=["zip"])


def test_skip_rows_is_for_the_source_and_never_the_copy(saved, key, m, tmp_path):
    source, copy, back = saved(WIDE_TITLE.format("Ann")), tmp_path / "out.csv", tmp_path / "b.csv"
    policy = am.Policy(NAME, key, keep=["zip"], read={"skip_rows": 1})
    report = am.mask_files(source, copy, policy)
    assert (report.rows, report.title_rows) == (1, 1)
    assert copy.read_text() == f"name,zip\n{m('Ann')},501\n"
    assert am.verify(source, copy, policy).failures == []
    am.unmask_files(copy, back, policy)
    assert back.read_text() == "name,zip\nAnn,501\n"
    new_key = am.Key.from_hex("ab" * 32)
    assert am.rekey_files(copy, tmp_path / "new.csv", key, new_key, policy=policy).rows == 1


@pytest.mark.parametrize("separator", ",;\t|")
def test_rows_all_wider_than_the_header(separator, saved, key, refuses, tmp_path):
    source = saved("zip,name\n501,Canary, Ann\n502,Canary, Bob\n".replace(",", separator))
    policy = am.Policy(NAME, key, others="keep")
    for use in am.read, am.scan, lambda path: am.mask_files(path, tmp_path / "out.csv", policy):
        with refuses(am.DataError, "3 cells") as caught:
            use(source)
        assert caught.value.row == 1


@pytest.mark.parametrize("to", [None, "parquet"])
@pytest.mark.parametrize(("format", "separator"), [("csv", ","), ("tsv", "\t")])
def test_stray_quotes_do_not_swallow_rows(format, separator, to, mask_text, refuses):
    text = STRAY_QUOTES.replace(",", separator).format(*BUYERS)
    with refuses(EITHER, "`quote"):
        mask_text(format, text.encode(), NAME, keep=["zip", "part"], to=to)


def test_quote_settles_what_quotes_are(mask_text, m):
    def masked(quote):
        return mask_text("csv", STRAY_QUOTES.format(*BUYERS), NAME, others="keep", quote=quote)

    assert masked("none") == STRAY_QUOTES.format(*m(BUYERS))
    assert masked('"') == STRAY_QUOTES.format(*BUYERS[:2], m(BUYERS[2]))


def test_a_cell_of_several_lines_needs_no_option(mask_text, m):
    template = 'zip,note,name\n501,"Ring twice,\nthen wait\nby the gate",{}\n'
    assert mask_text("csv", template.format("Ann"), NAME, others="keep") == template.format(
        m("Ann")
    )


# For each option: its value, a file that needs it, and the one row that the file then holds.
ANN = {"name": "Ann", "zip": "501"}
READ = {
    "format": ("csv", "dat", "name,zip\nAnn,501\n", ANN),
    "header": (False, "csv", "Ann,501\n", {"_c0": "Ann", "_c1": "501"}),
    "skip_rows": (1, "csv", WIDE_TITLE.format("Ann"), ANN),
    "short_rows": (True, "csv", "name,zip,note\nAnn,501\n", ANN),
    "separator": ("~", "csv", "name~zip\nAnn~501\n", ANN),
    "quote": ("none", "csv", 'name,zip\nAnn,"501\n', ANN | {"zip": '"501'}),
    "escape": ("\\", "csv", 'name,zip\nAnn,"5\\"1"\n', ANN | {"zip": '5"1'}),
    "null": ("NIL", "csv", "name,zip\nAnn,NIL\n", {"name": "Ann"}),
    "encoding": ("latin-1", "csv", b"name,zip\nAnn,5\xe9\n", ANN | {"zip": "5é"}),
    "row_tag": ("r", "xml", "<t><g><r><name>Ann</name><zip>501</zip></r></g></t>", ANN),
    "infer": (True, "csv", "name,zip\nAnn,501\n", ANN | {"zip": 501}),
}


@pytest.mark.parametrize("where", ["top", "table"])
@pytest.mark.parametrize("option", READ)
def test_a_policy_holds_each_option_for_reading(option, where, saved, key, m, tmp_path):
    value, extension, text, row = READ[option]
    source, name, read = saved(text, f"staff.{extension}"), next(iter(row)), {option: value}
    settings = {"read": read} if where == "top" else {"tables": {"staff": {"read": read}}}
    policy = am.Policy({name: "text"}, key, others="keep", **settings)
    assert {problem.kind for problem in am.check(source, policy).problems} <= {"sensitive"}
    am.mask_files(source, copy := tmp_path / "out.parquet", policy, to="parquet")
    [found] = am.read(copy).to_pylist()
    assert {n: v for n, v in found.items() if v is not None} == row | {name: m("Ann")}
    assert am.verify(source, copy, policy, to="parquet").failures == []


@pytest.mark.parametrize("option", READ)
def test_scan_writes_down_the_options_it_was_given(option, saved, key, tmp_path):
    value, extension, text, _ = READ[option]
    draft = am.scan(source := saved(text, f"in.{extension}"), **{option: value})
    assert option in read_section(draft)
    assert am.mask_files(source, tmp_path / "out.json", draft.policy(key), to="json").rows == 1


def test_each_table_is_read_in_its_own_way(saved, key, m, tmp_path):
    templates = {"staff": "name~zip\n{}~501\n", "guests": "name^zip\n{}^501\n"}
    for table, template in templates.items():
        saved(template.format("Ann"), f"in/{table}.csv")
    toml = 'keep = ["zip"]\n[columns]\nname = "text"\n[read]\nseparator = "~"\n'
    policy = saved(f'{toml}[tables.staff]\n[tables.guests.read]\nseparator = "^"\n', "policy.toml")
    am.mask_files(tmp_path / "in", tmp_path / "out", policy, key=key)
    am.unmask_files(tmp_path / "out", tmp_path / "back", policy, key=key)
    for table, template in templates.items():
        assert (tmp_path / f"out/{table}.csv").read_text() == template.format(m("Ann"))
        assert (tmp_path / f"back/{table}.csv").read_text() == template.format("Ann")


@pytest.mark.parametrize("section", ["read", "tables.in.read"])
def test_arguments_and_flags_win_over_the_policy(section, saved, key, m, cli, tmp_path):
    source, copy = saved('name;zip\nAnn;"501\n'), tmp_path / "out.csv"
    read = "separator = '~'\nheader = false\nskip_rows = 1\nquote = '\"'\n"
    policy = saved(f'keep = ["zip"]\n[columns]\nname = "text"\n[{section}]\n{read}', "policy.toml")
    am.mask_files(
        source, copy, policy, key=key, separator=";", header=True, skip_rows=0, quote="none"
    )
    flags = ["--separator", ";", "--header", "--skip-rows", 0, "--quote", "none"]
    done = cli(
        "mask", source, "-", "-p", policy, "-k", "env:K", *flags, env={"K": key.expose_hex()}
    )
    assert copy.read_text() == done.stdout == f'name;zip\n{m("Ann")};"501\n'


@pytest.mark.parametrize("name", ["seperator", "compression", "limit"])
def test_an_unknown_option_is_refused_at_load(name, saved, key):
    for settings in {"read": {name: 1}}, {"tables": {"staff": {"read": {name: 1}}}}:
        with pytest.raises(am.PolicyError, match=name):
            am.Policy(NAME, key, **settings)
    with pytest.raises(am.PolicyError, match=name):
        am.Policy.load(saved(f"[read]\n{name} = 1\n", "policy.toml"), key)


@pytest.mark.parametrize(
    ("text", "in_python", "flag"),
    [
        ("501,CANARY\n502,Bob\n", "`header = false`", "--no-header"),
        (WIDE_TITLE.format("Ann"), "`skip_rows", "--skip-rows"),
        (STRAY_QUOTES.format(*BUYERS), "`quote", "--quote"),
        ("zip,name\n501,Ann\n", "`overwrite", "--overwrite"),
    ],
    ids=["header", "skip_rows", "quote", "overwrite"],
)
def test_each_interface_spells_options_in_its_own_way(text, in_python, flag, saved, key, cli):
    source = saved(text)
    copy = saved("", "out.csv") if flag == "--overwrite" else source.with_name("out.csv")
    policy = saved('others = "keep"\n[columns]\nname = "text"\n', "policy.toml")
    with pytest.raises(am.Error, match=in_python) as caught:
        am.mask_files(source, copy, policy, key=key)
    assert not re.search(r"(?<![\w-])--[a-z]", str(caught.value))
    arguments = ["mask", source, copy, "-p", policy, "-k", "env:K", "--json"]
    done = cli(*arguments, env={"K": key.expose_hex()}, check=False)
    assert flag in json.loads(done.stderr)["error"]["message"]


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("in.tsv", "id\tname\n1\tLee, Ann\n", {"quote": "none"}),
        ("in.json", '{"id":1,"name":"Lee, Ann"}', {"header": False}),
    ],
)
def test_a_conversion_is_not_written_as_the_source_is_read(name, text, read, saved, key, tmp_path):
    source, policy = saved(text, name), am.Policy(NAME, key, keep=["id"], read=read)
    am.mask_files(source, copy := tmp_path / "out.csv", policy)
    assert copy.read_text() == f'id,name\n1,"{am.mask("Lee, Ann", "text", key)}"\n'
    assert am.verify(source, copy, policy).failures == []


def test_one_column_with_bare_commas_unmasks_as_in_format_1(mask_text, m):
    copy = f"name\n{m('Lee, Ann')}\n{m('Ray, Bob')}\n"
    assert mask_text("csv", copy, NAME, job=am.unmask_files) == "name\nLee, Ann\nRay, Bob\n"
