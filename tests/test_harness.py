"""The harness's own checks can fail."""

import deltalake
import pyarrow as pa
import pytest

from tests.harness.copying import copy_at_rest
from tests.harness.readers import assert_same_table, log_variants, read_with_deltalake
from tests.harness.replay import Runner, replay, sql_is_ordered
from tests.harness.script import read_script
from tests.harness.tpch import check_answer


def test_a_script_reports_each_step_that_differs(tmp_path):
    path = tmp_path / "script.txt"
    text = """# A comment.
py> 1 +\\
    1
| 2
py> "$DB"
| 'wrong'
py> assert False

@mentions something
py> print("text")
> text
"""
    path.write_text(text)
    script = read_script(path)
    reports = replay(script, Runner(None, tmp_path, "name"))
    assert [report.split(":")[1] for report in reports] == ["5", "7", "10"]
    script.save()
    assert path.read_text() == text


def test_only_the_outermost_order_by_keeps_rows_in_order():
    assert sql_is_ordered("SELECT f(a) FROM t order\n by 1")
    assert not sql_is_ordered("SELECT rank() OVER (ORDER BY (a)), ') ORDER BY' FROM t")


@pytest.mark.parametrize("copies", [1, 1000])
def test_tables_are_equal_only_in_rows_names_and_types(copies):
    table = pa.table({"x": [1.0, 1.0, 2.0] * copies})
    assert_same_table(table, table.sort_by([("x", "descending")]), "another reader")
    others = [{"x": [1.0, 2.0, 2.0]}, {"x": [1.0, 2.0]}, {"x": [1, 1, 2]}, {"y": [1.0, 1.0, 2.0]}]
    for other in others:
        with pytest.raises(AssertionError, match="another reader"):
            different = pa.concat_tables([pa.table(other)] * copies)
            assert_same_table(table, different, "another reader")


def test_a_checkpoint_that_disagrees_with_the_commits_shows(tmp_path):
    table = tmp_path / "table"
    for number in range(2):
        deltalake.write_deltalake(table, pa.table({"n": [number]}), mode="append")
    deltalake.DeltaTable(table).create_checkpoint()
    first = table / "_delta_log" / f"{0:020}.json"
    first.write_text("".join(line for line in first.open() if not line.startswith('{"add"')))
    variants = log_variants(table, tmp_path / "scratch")
    counts = {label: read_with_deltalake(copy).num_rows for label, copy in variants}
    assert counts == {"commits": 1, "checkpoint": 2}


@pytest.mark.parametrize("change", [{"2.json": None}, {"2.checkpoint": "new", "hint": "2"}])
def test_a_copy_starts_again_when_files_come_or_go(tmp_path, change):
    files = {"1.json": "one", "2.json": "two", "hint": "0", ".staged": "half"}

    def keys():
        return [key for key, text in files.items() if text]

    def fetch(key, file):
        files.update(change)
        if not files[key]:
            raise FileNotFoundError(key)
        file.write_text(files[key])

    copy = {it.name: it.read_text() for it in copy_at_rest(keys, fetch, tmp_path / "t").iterdir()}
    assert copy == {key: files[key] for key in keys() if key != ".staged"}


def test_a_tpch_answer_may_differ_only_in_the_order_of_ties():
    sql, expected = "select k, v from t order by k", pa.table({"k": [1, 1, 2], "v": [7, 8, 9]})
    check_answer(sql, expected.take([1, 0, 2]), expected)
    for rows in ([2, 0, 1], [0, 0, 2], [0, 1]):
        with pytest.raises(AssertionError):
            check_answer(sql, expected.take(rows), expected)
