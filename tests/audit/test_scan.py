import datetime as dt
import decimal
import json
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrowmask as am
from files.support import FORMATS, people, write

ROWS = range(60)
MARK = "Qzx"
EMAILS = [f"{MARK}{n}@corp.example" for n in ROWS]
WORDS = [f"{MARK}{'abcdef'[n % 6]} {MARK}{'klmnopqrst'[n // 6]}" for n in ROWS]
AWKWARD = [
    "a.b",
    'say "x"',
    "two\nlines",
    " pad ",
    "#",
    "[x]",
    "名前",
    "a\\b",
    "<script>",
    "\x7f",
    "",
]

NESTED = pa.table(
    {
        "contact": [{"mail": mail, "tags": [{"v": mail}], "active": True} for mail in EMAILS],
        "extra": pa.array([[(mail, mail)] for mail in EMAILS], pa.map_(pa.string(), pa.string())),
        "matrix": [[[word], None, []] for word in WORDS],
    }
)
TYPED = pa.table(
    {
        "id": pa.array(ROWS, pa.int8()),
        "phone": [4_479_460_000 + n for n in ROWS],
        "ssn": [123_450_000.0 + n for n in ROWS],
        "born": [dt.date(1950 + n, 3, 4) for n in ROWS],
        "birth_time": pa.array([dt.datetime(1960, 1, 1, n % 24) for n in ROWS], pa.timestamp("ns")),
        "salary": [decimal.Decimal(f"{30_000 + 997 * n}.50") for n in ROWS],
        "age": pa.array([20 + n for n in ROWS], pa.uint8()),
        "latitude": pa.array([52.12345 + n / 7 for n in ROWS], pa.float32()),
        "photo": [f"{MARK}{n}".encode() + b"\xff" for n in ROWS],
        "guid": pa.array([uuid.UUID(int=n << 70).bytes for n in ROWS], pa.binary(16)),
        "password": [1000 + n for n in ROWS],
        "city": pa.array(WORDS).dictionary_encode(),
        "gender": [n % 2 == 0 for n in ROWS],
        "notes": pa.nulls(len(ROWS)),
        "email": pa.nulls(len(ROWS), pa.large_string()),
        "opens": [dt.time(n % 24) for n in ROWS],
        "took": [dt.timedelta(n) for n in ROWS],
    }
)
TABLES = {
    "nested": NESTED,
    "typed": TYPED,
    "awkward": pa.table(dict.fromkeys(AWKWARD, WORDS)),
    "twins": pa.table([WORDS, EMAILS, WORDS], ["x", "X", "x"]),
    "empty": TYPED.slice(0, 0),
}


def rules(draft):
    return {".".join(filter(None, column[:2])): column.rule for column in draft.columns}


def test_the_customer_file(shared, key, tmp_path):
    path = shared / "data/Customer.csv"
    draft = am.scan(path)
    found = rules(draft)
    for name in "FirstName", "MiddleName", "LastName", "CompanyName", "SalesPerson":
        assert found[name] == "text"
    assert (found["EmailAddress"], found["Phone"], found["rowguid"]) == ("email", "phone", "uuid")
    assert {found["PasswordHash"], found["PasswordSalt"]} <= {"hash", "null"}
    assert found["NameStyle"] == found["ModifiedDate"] == "keep"
    assert all(column.reason in str(draft) for column in draft.columns)
    values = {value for column in am.read(path).columns for value in column.to_pylist()}
    assert not [value for value in values if value and len(value) > 4 and value in str(draft)]

    assert am.check(path, draft.policy(key)).ok
    am.mask_files(path, tmp_path / "copy.csv", draft.policy(key))
    assert am.verify(path, tmp_path / "copy.csv", draft.policy(key)).ok


@pytest.mark.parametrize("name", TABLES)
def test_a_draft_runs_as_it_stands_and_nothing_shows_a_value(name, key):
    table = TABLES[name]
    draft = am.scan(table)
    policy = draft.policy(key)
    checked = am.check(table, policy)
    assert checked.problems == []
    copy = policy.mask(table)
    verification = am.verify(table, copy, policy)
    assert verification.failures == verification.warnings == []
    assert MARK not in str([column.to_pylist() for column in copy.columns if column.type != "null"])
    assert MARK not in f"{draft} {draft.columns} {verification.to_json()} {verification.to_html()}"


@pytest.mark.parametrize("name", ["nested", "typed", "awkward"])
def test_a_file_gets_the_draft_of_its_table(name, key, tmp_path):
    pq.write_table(TABLES[name], source := tmp_path / "rows.parquet")
    draft = am.scan(source)
    assert rules(draft) == rules(am.scan(TABLES[name]))
    am.mask_files(source, tmp_path / "copy.parquet", draft.policy(key))
    assert am.verify(source, tmp_path / "copy.parquet", draft.policy(key)).failures == []


def test_nested_fields_are_entered():
    assert rules(am.scan(NESTED)) == {
        "contact.mail": "email",
        "contact.tags.v": "email",
        "contact.active": "keep",
        "extra.$key": "email",
        "extra": "email",
        "matrix": "text",
    }


def test_typed_columns_are_judged_too():
    kept = {name for name, rule in rules(am.scan(TYPED)).items() if rule == "keep"}
    assert kept == {"opens", "took"}


@pytest.mark.parametrize("format", FORMATS)
def test_every_format(format, key, tmp_path):
    source = write(tmp_path / f"people.{format}", people(100))
    draft = am.scan(source)
    assert rules(draft) == {"id": "integer", "name": "text", "email": "email", "zip": "text"}
    am.mask_files(source, tmp_path / f"copy.{format}", draft.policy(key))


def test_json_keys_that_are_data_are_not_printed(tmp_path):
    rows = [{"visits": {mail: 1}} for mail in EMAILS]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert MARK not in str(am.scan(path))


def test_a_first_row_that_is_no_header_is_not_printed(tmp_path):
    (path := tmp_path / "rows.csv").write_text("".join(f"{n},{EMAILS[n]}\n" for n in ROWS))
    draft = am.scan(path)
    assert "header = false" in str(draft) and MARK not in str(draft)
    assert rules(draft)["_c1"] == "email"


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_a_first_row_of_names_and_places_is_asked_about(case, tmp_path, key):
    (path := tmp_path / "rows.csv").write_text(case("Ann Canary,York\nBob Ray,Bath\nCy Dee,Hull\n"))
    shared = am.Policy({"phone": "phone"}, key, others="keep", tables={"rows": {}, "more": {}})
    for job in [lambda: am.scan(path), lambda: am.mask_files(path, tmp_path / "out.csv", shared)]:
        with pytest.raises(am.Error, match="header = false") as caught:
            job()
        assert case("Canary") not in str(caught.value)
    path.write_text("Name,Town\nBob Ray,Bath\nCy Dee,Hull\n")
    assert "Name" in rules(am.scan(path))


@pytest.mark.parametrize("format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_birth_dates_stay_dates_in_their_own_spelling(format, key):
    table = pa.table({"born": [dt.date(1950 + n, 3, 1 + n % 28).strftime(format) for n in ROWS]})
    copy = am.scan(table).policy(key).mask(table)
    assert all(dt.datetime.strptime(text, format) for text in copy["born"].to_pylist())
    assert copy != table


def test_identifiers_that_were_written_as_floats():
    assert rules(am.scan(pa.table({"id": [f"{1000 + n}.0" for n in ROWS]}))) == {"id": "integer"}


def test_secrets_are_not_reversible():
    names = ["password", "api_token", "PasswordSalt", "client_secret"]
    assert set(rules(am.scan(pa.table(dict.fromkeys(names, WORDS)))).values()) <= {"hash", "null"}


def test_text_that_cannot_be_cleared_is_masked():
    assert rules(am.scan(pa.table({"c7": WORDS}))) == {"c7": "text"}


def test_join_keys_share_a_named_rule(shop, shop_tables):
    draft = am.scan(shop)
    found = rules(draft)
    assert found["customers.id"] == found["orders.customer_id"] == "customer_key"
    assert found["orders.id"] == found["payments.order_id"] == "order_key"
    assert draft.rules == {"customer_key": "integer", "order_key": "integer"}
    assert str(am.scan(shop_tables)) == str(draft)
    assert str(am.scan(shop_tables | {"orders": shop / "orders.csv"})) == str(draft)


@pytest.mark.parametrize(("own", "spell"), [(int, str), (int, float), ("C-{}".format,) * 2])
def test_join_keys_of_any_types_still_join(own, spell, key):
    tables = {
        "dbo.Customers": pa.table({"ID": [own(n) for n in ROWS]}),
        'odd "orders"': pa.table({"CustomerId": [spell(n) for n in ROWS]}),
    }
    policy = am.scan(tables).policy(key)
    assert am.check(tables, policy).problems == []
    verification = am.verify(tables, policy.mask(tables), policy)
    assert [join["holds"] for join in json.loads(verification.to_json())["joins"]] == [True]


def test_the_sample_bounds_what_is_read():
    table = pa.table({"c": ["yes", "no"] * 30 + EMAILS})
    for data in table, table.to_batches()[0], table.to_pandas(), table.to_reader(7):
        assert rules(am.scan(data, sample=60)) == {"c": "keep"}
    assert rules(am.scan(table)) != {"c": "keep"}


def test_a_pandas_index_counts_as_a_column(key):
    frame = pd.DataFrame({"n": [1, 2] * 30, 7: WORDS}, pd.Index(EMAILS, name="who"))
    draft = am.scan(frame)
    assert rules(draft) == {"n": "keep", "7": "text", "who": "email"}
    assert am.verify(frame, draft.policy(key).mask(frame), draft.policy(key)).ok


def test_polars_frames():
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame({"a": EMAILS, "b": WORDS})
    assert rules(am.scan(frame)) == rules(am.scan(frame.lazy())) == {"a": "email", "b": "text"}
    with pytest.raises(am.DataError, match="Object"):
        am.scan(pl.DataFrame({"a": pl.Series([object()], dtype=pl.Object)}))


@pytest.mark.parametrize("data", [EMAILS, {"a": EMAILS}, {}, {1: TYPED}, None, pa.array(EMAILS)])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(am.DataError, match="table") as caught:
        am.scan(data)
    assert MARK not in str(caught.value)


@pytest.mark.parametrize("name", ["empty.csv", "empty.json", "empty.xml", "empty.parquet"])
def test_an_empty_file_is_refused(name, cli, tmp_path):
    (tmp_path / name).touch()
    done = cli("scan", tmp_path / name, check=False)
    assert (done.returncode, done.stdout) == (3, "")


def test_bad_options_are_refused(shop, cli):
    with pytest.raises(am.PolicyError, match="sample"):
        am.scan(shop, sample=0)
    with pytest.raises(am.PolicyError, match="smaple"):
        am.scan(TYPED, smaple=5)
    assert cli("scan", shop, "--sample", 0, check=False).returncode == 2
    assert cli("scan", shop / "absent.csv", check=False).returncode == 4


def test_saving_spares_an_edited_policy(shop, shop_policy, cli):
    assert shop_policy.read_text() == cli("scan", shop).stdout
    with pytest.raises(am.StorageError, match="overwrite=True"):
        am.scan(TYPED).save(shop_policy)
    am.scan(TYPED).save(shop_policy, overwrite=True)
    assert "latitude" in shop_policy.read_text()


def test_the_command_prints_json(shop, cli):
    columns = json.loads(cli("scan", shop, "--json").stdout)["columns"]
    assert columns == [column._asdict() for column in am.scan(shop).columns]


def test_an_encrypted_file(shop, key, tmp_path):
    am.encrypt_files(shop, tmp_path / "locked", key)
    assert str(am.scan(tmp_path / "locked", decrypt_key=key)) == str(am.scan(shop))


def test_odata_annotations_do_not_make_a_map(tmp_path):
    (path := tmp_path / "a.json").write_text('{"p":{"name":"Ann Lee","name@odata.type":"x"}}')
    assert "$key" not in str(am.scan(path))
