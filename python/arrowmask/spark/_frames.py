"""`policy.mask(df)`: projections with one UDF for each masked leaf, built from the schema alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from arrowmask.spark._carriers import carrier
from arrowmask.spark._layout import STAMP, Layout, Path
from arrowmask.spark._nesting import by_position, depth, extract, padded, rebuild
from arrowmask.spark._types import arrow_scalar, children, in_arrays, in_lists, label, refusal
from arrowmask.spark._udfs import Masker

if TYPE_CHECKING:
    from arrowmask import Policy


def apply(df: DataFrame, policy: Policy, unmask: bool) -> DataFrame:
    layout = Layout(df.schema, policy._native, unmask)
    # Spark refuses a UDF inside the lambda that rebuilds an array, so the leaves get a
    # projection of their own. The optimiser merges the two.
    leaves = [_masked_leaf(layout, path, unmask).alias(_leaf_label(path)) for path in layout.masked]
    columns = [_output(layout, path, field) for path, field in layout.columns().items()]
    return numbered(df).select("*", *leaves).select(*columns)


def numbered(df: DataFrame) -> DataFrame:
    """The frame with its columns named by position, since names may repeat or hold anything."""
    return df.toDF(*map(label, range(len(df.columns))))


def _leaf_label(path: Path) -> str:
    return "masked" + "".join(map(label, path))


def _input(layout: Layout, column: Path) -> Column:
    value, spark = F.col(label(column[0])), layout.before[column].dataType
    return value.cast(by_position(spark)) if children(spark) else value


def _output(layout: Layout, path: Path, field: T.StructField) -> Column:
    value = F.col(label(path[0]))
    if layout.changes(path):
        value = rebuild(layout, path, _input(layout, path), lambda leaf: F.col(_leaf_label(leaf)))
    elif field == layout.before[path]:
        return value.alias(field.name)
    if children(field.dataType):  # Gives the nested fields their names and metadata.
        value = value.cast(field.dataType)
    # Spark takes empty metadata for none given, and the column would keep what it had.
    is_emptied = layout.before[path].metadata and not field.metadata and not layout.changes(path)
    return value.alias(field.name, metadata={STAMP: "{}"} if is_emptied else field.metadata)


def _masked_leaf(layout: Layout, path: Path, unmask: bool) -> Column:
    leaf = layout.masked[path]
    assert leaf["rule"] is not None
    before, after = layout.before[path].dataType, layout.after[path].dataType
    if isinstance(before, T.NullType):
        return F.lit(None).cast(in_arrays(after, depth(path)))

    values = padded(extract(_input(layout, path[:1]), path[1:]), before, depth(path))
    inputs = [carrier(before, depth(path))]
    arguments = [inputs[0].send(values)]
    if leaf["context"] is not None:
        context, context_type = _clear_context(layout, (leaf["context"],), unmask)
        inputs.append(carrier(context_type))
        arguments.append(inputs[1].send(context))
    output = carrier(after, depth(path))
    declared = in_lists(arrow_scalar(after), depth(path))
    masker = Masker(leaf["rule"], unmask, leaf["name"])

    def mask(*arrays: pa.Array) -> pa.Array:
        result = masker(*(way.unpack(array) for way, array in zip(inputs, arrays, strict=True)))
        return output.pack(masker.as_declared(result, declared))

    return output.receive(masker.udf(mask, output.udf_type)(*arguments))


def _clear_context(layout: Layout, column: Path, unmask: bool) -> tuple[Column, T.DataType]:
    if unmask and column in layout.masked:
        return _masked_leaf(layout, column, unmask), layout.after[column].dataType
    field = layout.before[column]
    if arrow_scalar(field.dataType) is None:
        kind = field.dataType.simpleString()
        raise refusal(field.name, f"{kind} cannot be a context. Cast it to a string")
    return _input(layout, column), field.dataType
