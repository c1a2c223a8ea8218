"""Data of any supported library in, and the same kind out.

A library is imported only once its data has been seen.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from arrowmask import _native
from arrowmask._native import DataError, Error

_LIBRARIES = ("pyarrow", "pandas", "polars", "numpy", "pyspark")
_TABLES = ("DataFrame", "LazyFrame", "Table", "RecordBatch", "RecordBatchReader")


class Exported(NamedTuple):
    """A column as a pyarrow array, with the way from its masked form back to its own kind."""

    array: Any
    restore: Callable[[Any], Any]


def mask_table(policy: _native.Policy, data: Any, unmask: bool, threads: int) -> Any:
    library, is_table = _identify(data)
    if is_table and library != "pyspark":
        return _adapter(library).mask_table(policy, data, unmask, threads)
    if not library and _is_arrow_producer(data):
        return policy.table(data, unmask, threads)
    raise DataError(
        f"a policy takes a Spark SQL, pyarrow, pandas or Polars table, not {_type_name(data)}; "
        "for one value or column, use arrowmask.mask"
    )


def mask_column(rule: _native.Rule, data: Any, context: Any, unmask: bool, threads: int) -> Any:
    library, is_table = _identify(data)
    if is_table:
        raise DataError(f"{_type_name(data)} is a whole table; mask it with a Policy")
    if library == "pyspark":
        raise DataError("for a Spark column, use arrowmask.spark.mask or arrowmask.spark.unmask")
    if library == "polars":
        return _adapter(library).mask_column(rule, data, context, unmask, threads)
    if not library and hasattr(data, "__arrow_c_array__"):
        if context is not None and not hasattr(context, "__arrow_c_array__"):
            context = _export(context, "context").array
        return rule.array(data, unmask, context, None, threads)
    name = getattr(data, "name", None) if library == "pandas" else None
    name = None if name is None else column_name(name)
    context = None if context is None else _export(context, "context").array

    def run(rule: _native.Rule, data: Any) -> Any:
        array, restore = _export(data, name)
        if context is not None:
            check_context_length(array, context)
        masked = _adapter("pyarrow").mask_array(rule, array, context, name, unmask, threads)
        return restored(restore, masked, name)

    if rule.encrypts and type(data) in (list, tuple):
        mixed = _adapter("mixed")
        return type(data)((mixed.decrypt if unmask else mixed.encrypt)(rule, data, run))
    return run(rule, data)


def is_spark_frame(data: object) -> bool:
    return any(
        cls.__name__ == "DataFrame" and cls.__module__.startswith("pyspark.sql")
        for cls in type(data).__mro__
    )


def column_name(label: object) -> str:
    """The name by which a policy knows a column label, which pandas lets be anything."""
    if isinstance(label, tuple):
        return ".".join(str(part) for part in label if part != "")
    return label if isinstance(label, str) else str(label)


def thread_count(threads: int | None) -> int:
    if threads is None:
        return 0
    if not isinstance(threads, int) or threads < 1:
        raise Error("threads is a whole number from 1 up, or None for every core")
    return threads


def check_context_length(data: Any, context: Any) -> None:
    if len(context) != len(data):
        raise DataError(
            f"there are {len(data)} values and {len(context)} contexts; give one for each value"
        )


def data_error(cause: str, column: str | None, row: int | None = None) -> DataError:
    place = [] if column is None else [f'column "{column}"']
    place += [] if row is None else [f"row {row}"]
    error = DataError(f"{', '.join(place)}: {cause}" if place else cause)
    error.column, error.row = column, row
    return error


def restored(restore: Callable[[Any], Any], masked: Any, column: str | None) -> Any:
    """A library's own error may quote a value, and is not even chained."""
    with suppress(ValueError, TypeError, OverflowError):
        return restore(masked)
    raise data_error("the result does not fit this kind of column; use a pyarrow array", column)


def _export(data: Any, name: str | None) -> Exported:
    library, _ = _identify(data)
    if library == "polars" or (not library and _is_arrow_producer(data)):
        library = "pyarrow"
    adapter = _adapter("objects" if library in ("", "pyspark") else library)
    exported: Exported = adapter.export(data, name)
    return exported


def _identify(data: object) -> tuple[str, bool]:
    """The library that `data` belongs to, if any, and whether it is one of its tables."""
    owned = [
        (library, cls.__name__)
        for cls in type(data).__mro__
        if (library := cls.__module__.partition(".")[0]) in _LIBRARIES
    ]
    return owned[0][0] if owned else "", any(name in _TABLES for _, name in owned)


def _adapter(library: str) -> Any:
    try:
        return import_module(f"{__name__}._{library}")
    except ImportError:
        if find_spec("pyarrow") is not None:
            raise
    raise Error("this kind of data needs pyarrow 14 or later; install it")


def _is_arrow_producer(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def _type_name(data: object) -> str:
    return f"{type(data).__module__}.{type(data).__name__}".removeprefix("builtins.")
