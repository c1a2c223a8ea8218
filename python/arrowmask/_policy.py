"""Masking whole tables."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

from arrowmask import _containers
from arrowmask._native import Policy as NativePolicy
from arrowmask._native import PolicyError
from arrowmask._rules import KeyLike, OnError, RuleLike, resolve_key, to_json, without_keys

Table = TypeVar("Table")


class Policy:
    """What happens to each column of a table. It can be pickled, and never prints its keys.

    Args:
        columns: The rule for each column: a name such as `"text"`, or a dict such as
            `{"rule": "text", "keep_last": 4}`. Nested fields have dotted names.
        key: A `Key`, or a reference such as `"env:MASK_KEY"`, which is fetched at once.
        keep: The columns that stay in clear.
        reviewed: Kept columns that `check` and `verify` are not to call sensitive.
        keep_metadata: The names of metadata to copy, such as `"comment"`. Other metadata that
            could hold a value is left out.
        read: How files are read, such as `{"separator": ";"}`.
        others: What to do with a column that is not mentioned. By default it is an error.
        on_error: `"null"` turns a cell that its rule cannot take into a null. By default it is an
            error.
        cipher: The cipher of every format-preserving rule that names none. By default FF1.
        scope: The scope of every rule that names none. Results under different scopes do not join.
        fingerprint: Refuse any key but the one with this `Key.fingerprint`.
        rules: Rules by name, for columns to share.
        tables: Settings for each table of a database, such as `{"orders": {"columns": {...}}}`.
            `policy["orders"]` is then that table's policy.
        unmask: For each column, the e-mail addresses and domains that `arrowmask serve` lets
            unmask it. It does not restrict `Policy.unmask`.
    """

    _native: NativePolicy

    def __init__(
        self,
        columns: Mapping[Any, RuleLike],
        key: KeyLike | None = None,
        *,
        keep: Iterable[Any] = (),
        reviewed: Sequence[str] | None = None,
        keep_metadata: Sequence[str] | None = None,
        read: Mapping[str, Any] | None = None,
        others: Literal["error", "keep", "drop"] = "error",
        on_error: OnError | None = None,
        cipher: Literal["ff1", "ff3-1"] | None = None,
        scope: str | None = None,
        fingerprint: str | None = None,
        rules: Mapping[str, RuleLike] | None = None,
        tables: Mapping[str, Mapping[str, Any]] | None = None,
        unmask: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if not isinstance(columns, Mapping):
            raise PolicyError(
                'columns is a dict such as {"Phone": "phone"}; to read a file, use Policy.load'
            )
        name = _containers.column_name
        named_columns = {name(label): rule for label, rule in columns.items()}
        if len(named_columns) < len(columns):
            raise PolicyError("two column labels have the same spelling; give that column one rule")
        settings = {
            "columns": named_columns,
            "keep": [keep] if isinstance(keep, str) else [name(label) for label in keep],
            "reviewed": reviewed,
            "keep_metadata": keep_metadata,
            "read": read,
            "others": others,
            "on_error": on_error,
            "cipher": cipher,
            "scope": scope,
            "fingerprint": fingerprint,
            "rules": rules,
            "tables": tables,
            "unmask": unmask,
        }
        spec = {setting: value for setting, value in settings.items() if value is not None}
        default = resolve_key(key)
        # A column may name the same reference, which must not be fetched again.
        keys = {key: default} if isinstance(key, str) and default is not None else {}
        self._native = NativePolicy(to_json(without_keys(spec, keys)), default, keys)

    @classmethod
    def load(cls, path: str | os.PathLike[str], key: KeyLike | None = None) -> "Policy":
        """Read a TOML policy file. `key` overrides the key that the file names."""
        return cls._wrap(NativePolicy.load(os.fspath(path), resolve_key(key)))

    @property
    def tables(self) -> list[str]:
        """The tables that have a section of their own."""
        return self._native.tables

    def __getitem__(self, table: str) -> "Policy":
        """The policy for one table of a database."""
        return self._wrap(self._native.section(table))

    def mask(self, data: Table, *, threads: int | None = None) -> Table:
        """Mask a Spark, pyarrow, pandas or Polars table, and return the same kind.

        A policy with `tables` takes a dict of tables by name. The policy is checked against the
        schema before any row is read. `threads` is every core by default, and not for Spark.
        """
        return self._apply(data, False, threads)

    def unmask(self, data: Table, *, threads: int | None = None) -> Table:
        """Undo `mask`."""
        return self._apply(data, True, threads)

    def __repr__(self) -> str:
        # Names only: a secret may have been pasted in place of a reference that is overridden.
        columns = list(json.loads(self._native.spec).get("columns", ()))
        return f"<arrowmask.Policy columns={columns} tables={self.tables}>"

    @classmethod
    def _wrap(cls, native: NativePolicy) -> "Policy":
        policy = cls.__new__(cls)
        policy._native = native
        return policy

    def _apply(self, data: Table, unmask: bool, threads: int | None) -> Table:
        if isinstance(data, Mapping) and self.tables:
            sections = {name: self[name] for name in data}
            done = {
                name: each._apply(data[name], unmask, threads) for name, each in sections.items()
            }
            if not unmask:
                self._native.check_shared([each._native for each in sections.values()])
            return cast(Table, done)
        thread_count = _containers.thread_count(threads)
        if _containers.is_spark_frame(data):
            from arrowmask.spark import _frames

            return cast(Table, _frames.apply(cast(Any, data), self, unmask))
        return cast(Table, _containers.mask_table(self._native, data, unmask, thread_count))
