"""`policy.mask(df)` inside structs, arrays and maps."""

import pytest
from pyspark.sql import functions as F

import arrowmask as am
from arrowmask import spark as ams

SCHEMA = """
    id bigint,
    home struct<street: string not null comment 'as typed', floor: int not null,
                `geo.x`: struct<zip: bigint, seen: date>, note: string>,
    calls array<struct<to: string, secs: int not null, tags: array<array<string>>>>,
    contacts map<string, struct<phone: string, rank: int>>
"""
ROWS = [
    (
        1,
        ("Main Street 5", 3, (9007199254740993, None), "ring twice"),
        [("555-0101", 60, [["Ann", None], [], None]), None, (None, 5, None)],
        {"Mira": ("555-0102", 1), "Li": None},
    ),
    (2, ("", 0, None, None), [], {}),
    (3, None, None, None),
]
RULES = {
    "home.street": "text",
    "home.geo.x.zip": "integer",
    "calls.to": "phone",
    "calls.tags": "text",
    "contacts": {"rule": "aes", "deterministic": True},
}


@pytest.fixture
def people(spark):
    return spark.createDataFrame(ROWS, SCHEMA)


def test_nested_leaves_are_masked_as_in_arrow_and_come_back(people, route, key, to_arrow):
    policy = am.Policy(RULES, key, others="keep", keep_metadata=["comment"])
    masked = policy.mask(people)
    assert masked.collect() != people.collect()
    assert to_arrow(masked).to_pylist() == policy.mask(to_arrow(people)).to_pylist()
    for name in ("home", "calls"):
        assert masked.schema[name].dataType == people.schema[name].dataType

    unmasked = policy.unmask(masked)
    assert unmasked.schema == people.schema
    assert unmasked.collect() == people.collect()


def test_map_in_arrow_agrees(people, key):
    policy = am.Policy(RULES, key, others="keep")
    masked = ams.map_in_arrow(people, policy)
    assert masked.schema == policy.mask(people).schema
    assert masked.collect() == policy.mask(people).collect()


def test_not_null_containers_stay_so(spark, route, key):
    df = spark.range(1).selectExpr(
        "array(named_struct('n', id + 42, 'gap', interval 1 year)) as a",
        "map('Mira', array(date '2020-02-29')) as m",
    )
    policy = am.Policy({"a.n": "integer", "m": "aes"}, key, others="keep")
    masked = policy.mask(df)
    assert masked.schema["a"].dataType == df.schema["a"].dataType
    assert masked.selectExpr("a[0].n").first()[0] == am.mask(42, "integer", key)

    unmasked = policy.unmask(masked)
    as_text = [F.col(name).cast("string") for name in df.columns]
    assert unmasked.schema == df.schema
    assert unmasked.select(as_text).collect() == df.select(as_text).collect()


def test_nested_fields_are_dropped(people, key, to_arrow):
    rules = {"home.floor": "drop", "home.note": "text", "calls.to": "drop", "id": "drop"}
    policy = am.Policy(rules, key, others="keep")
    masked = policy.mask(people)
    assert masked.schema["home"].dataType.names == ["street", "geo.x", "note"]
    assert to_arrow(masked).to_pylist() == policy.mask(to_arrow(people)).to_pylist()


def test_a_row_is_the_context_of_all_its_items(people, route, key, to_arrow):
    rule = {"rule": "aes", "deterministic": True, "context": "id"}
    policy = am.Policy({"calls.tags": rule, "id": "integer"}, key, others="keep")
    masked = policy.mask(people)
    assert to_arrow(masked).to_pylist() == policy.mask(to_arrow(people)).to_pylist()
    assert policy.unmask(masked).collect() == people.collect()
