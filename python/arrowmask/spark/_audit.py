"""DataFrames for `scan`, `check` and `verify`, with nothing that Spark Connect lacks."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from arrowmask import _native
from arrowmask.spark._batches import batch_schema, conform, fits_arrow
from arrowmask.spark._frames import numbered
from arrowmask.spark._tasks import BYTES, as_row, attempt, result_of
from arrowmask.spark._types import arrow_scalar, children, label, refusal, with_children
from arrowmask.spark._udfs import batch_errors

Batches = Iterable[pa.RecordBatch]

# Executors merge the partitions' profiles into at most this many, which the driver then merges.
_GROUPS = 32


def sample(df: DataFrame, rows: int) -> pa.Table:
    """The first rows, on the driver. `toArrow` is not in every Spark, and pandas changes types."""
    carried, schema = _carried(df.limit(rows))

    def arrowmask_sample(batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield as_row(conform(batch, schema).serialize().to_pybytes())

    found = carried.mapInArrow(arrowmask_sample, BYTES).collect()
    batches = [pa.ipc.read_record_batch(pa.py_buffer(bytes(row[0])), schema) for row in found]
    return pa.Table.from_batches(batches, schema)


def profile(df: DataFrame, policy: _native.Policy, task: str) -> _native.Profile:
    """The frame reduced to hashes and counts. No row leaves the executors."""
    carried, schema = _carried(df)
    whole = _native.Profile()
    # A policy that does not fit fails here, before any job starts.
    _native.Profiler(policy, task).add(_described(df, schema), "schema", whole)
    # Filled on each executor, since a profiler cannot be pickled.
    profilers: list[_native.Profiler] = []

    def of_partition(result: _native.Profile, batch: pa.RecordBatch) -> None:
        if not profilers:
            profilers.append(_native.Profiler(policy, task))
        context = TaskContext.get()
        number = context.partitionId() if context else 0
        with batch_errors(None):
            profilers[0].add(conform(batch, schema), f"{number} partition {number}", result)

    def of_group(result: _native.Profile, batch: pa.RecordBatch) -> None:
        for outcome in batch.column(0):
            _merge(result, outcome.as_py())

    groups = _reduced(carried, of_partition).repartition(F.spark_partition_id() % _GROUPS)
    for row in _reduced(groups, of_group).collect():
        _merge(whole, row[0])
    return whole


def _described(df: DataFrame, schema: pa.Schema) -> pa.Table:
    """No rows, and the columns' comments and other metadata where Spark would save them."""
    saved = {"org.apache.spark.sql.parquet.row.metadata": df.schema.json()}
    return schema.with_metadata(saved).empty_table()


def _reduced(df: DataFrame, add: Callable[[_native.Profile, pa.RecordBatch], None]) -> DataFrame:
    """One profile for each partition, or None if it has no rows."""

    def dumped(batches: Batches) -> bytes | None:
        result, has_rows = _native.Profile(), False
        for batch in batches:
            add(result, batch)
            has_rows = True
        return zlib.compress(result.dump().encode(), 1) if has_rows else None

    def arrowmask_verify(batches: Batches) -> Iterator[pa.RecordBatch]:
        yield attempt(lambda: dumped(batches))

    return df.mapInArrow(arrowmask_verify, BYTES)


def _merge(result: _native.Profile, attempted: bytes) -> None:
    if dumped := result_of(attempted):
        result.merge(zlib.decompress(dumped).decode())


def _carried(df: DataFrame) -> tuple[DataFrame, pa.Schema]:
    """The frame as `mapInArrow` can take it, and the schema that its batches stand for."""
    fields, columns = [], []
    for position, field in enumerate(df.schema.fields):
        spark, column = _spelt(field.dataType), F.col(label(position))
        if not fits_arrow(spark):
            raise refusal(field.name, "two of its fields have one name. Rename one")
        fields.append(T.StructField(field.name, spark, field.nullable, field.metadata))
        columns.append(column if spark == field.dataType else column.cast(spark))
    return numbered(df).select(*columns), batch_schema(T.StructType(fields))


def _spelt(spark: T.DataType) -> T.DataType:
    """The type with text in place of each scalar that Arrow cannot carry."""
    fields = children(spark).values()
    if not fields:
        return T.StringType() if arrow_scalar(spark) is None else spark
    inner = [T.StructField(f.name, _spelt(f.dataType), f.nullable, f.metadata) for f in fields]
    return with_children(spark, inner)
