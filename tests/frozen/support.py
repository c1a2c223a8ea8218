"""What the tests of the frozen vectors have in common."""

import json

import pyarrow.parquet as pq
import pytest

from frozen.check import FILES, VECTORS, Sheet, as_in_format_1, table_rules
from rules.typed import stored


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    """What the references in the frozen rules name."""
    for name, secret in VECTORS["secrets"].items():
        monkeypatch.setenv(name, secret)


def for_reference(rule):
    """The rule with secrets in place of its references, and its key."""
    named = {f"env:{name}": secret for name, secret in VECTORS["secrets"].items()}
    options = {
        name: named.get(option, option) if isinstance(option, str) else option
        for name, option in rule.items()
    }
    return options, bytes.fromhex(options.get("key", VECTORS["key"]))


def exactly(table):
    """Each column's values, in a form in which NaN equals NaN and -0.0 differs from 0.0."""
    return {name: repr(stored(table[name])) for name in table.column_names}


def frozen_table(name):
    """A table's sheet, and the clear and the masked table themselves."""
    clear, masked = (
        pq.read_table(FILES / f"{name}-{state}.parquet") for state in ("clear", "masked")
    )
    return Sheet(as_in_format_1(table_rules(name)), exactly(clear), exactly(masked)), clear, masked


def as_toml(rules):
    def inline(rule):
        return ", ".join(
            f"{name} = {json.dumps(v, ensure_ascii=False)}" for name, v in rule.items()
        )

    return "[columns]\n" + "".join(f'"{name}" = {{ {inline(r)} }}\n' for name, r in rules.items())
