"""Spark Connect, which has no SparkContext and no JVM on the client's side."""

import pytest

TESTS = [
    "test_frames.py::test_order_types_and_nullability_survive_empty_partitions",
    "test_frames.py::test_comments_are_left_out_at_any_depth",
    "test_frames.py::test_comments_and_lengths_survive",
    "test_frames.py::test_odd_column_names",
    "test_frames.py::test_a_masked_context_is_unmasked_first[pandas_udf]",
    "test_nesting.py::test_nested_leaves_are_masked_as_in_arrow_and_come_back[arrow_udf]",
    "test_columns.py::test_the_result_has_the_inputs_name_and_type[pandas_udf]",
    "test_columns.py::test_sql_functions",
    "test_file_jobs.py::test_a_folder_is_masked_as_on_one_machine[parquet]",
    "test_file_jobs.py::test_an_executors_error_is_the_one_that_one_machine_raises",
    "test_file_reading.py::test_a_query_sees_the_selection_and_leaves_views_alone",
    "test_file_reading.py::test_stamps_arrive_as_column_metadata",
]


def test_the_same_tests_pass_from_a_connect_client(spark, connect_port, in_new_process):
    if connect_port is None:
        pytest.skip("this PySpark comes without a Spark Connect server")
    output = in_new_process(TESTS, ARROWMASK_TEST_SPARK_REMOTE=f"sc://127.0.0.1:{connect_port}")
    assert "skipped" not in output
