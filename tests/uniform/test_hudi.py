"""The `hudi` package reads the rows that we read."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hudi import HudiTableBuilder
from pyspark.errors import PySparkException

from tests.harness.readers import assert_same_table, read_with_session
from tests.harness.waiting import eventually

HUDI = "TBLPROPERTIES (delta.universalFormat.enabledFormats = 'hudi'{})"
CREATE = "CREATE TABLE $T (id BIGINT) USING DELTA " + HUDI.format("")


def rows(start, end):
    return f"""SELECT id, element_at(array('x/y', '50%', 'two words', NULL), int(id % 4) + 1) part,
        decimal(id) price, timestamp_micros(id * 1234567) at, date_from_unix_date(int(id)) day,
        array('a', NULL) tags, map('k', id / 2) counts, if(id = 22, NULL, struct(id n)) buyer
        FROM range({start}, {end})"""


def read_hudi(folder):
    return HudiTableBuilder.from_base_uri(str(folder)).build().read()


def hudi_ids(folder):
    return sorted(id for batch in read_hudi(folder) for id in batch["id"].to_pylist())


@pytest.fixture
def run(spark, run, folder):
    def run_and_compare(*statements, check=True):
        for statement in statements:
            run(statement, check=False)
            if check:
                ours, batches = read_with_session(spark, folder), read_hudi(folder)
                theirs = pa.Table.from_batches(batches) if batches else ours[:0]
                assert_same_table(ours, theirs, f"after {statement}, hudi")

    return run_and_compare


@pytest.mark.parametrize("layout", ["PARTITIONED BY (part)", "CLUSTER BY (id)"])
def test_every_kind_of_change(run, layout):
    run(
        f"CREATE TABLE $T USING DELTA {layout} {HUDI.format('')} AS {rows(0, 40)}",
        f"INSERT OVERWRITE $T {rows(20, 60)}",
        f"INSERT INTO $T {rows(60, 80)}",
        "DELETE FROM $T WHERE id % 9 = 0",
        f"""MERGE INTO $T t USING ({rows(75, 85)}) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET price = -1 WHEN NOT MATCHED THEN INSERT *""",
        "OPTIMIZE $T",
        "ALTER TABLE $T ADD COLUMNS (more INT)",
        "UPDATE $T SET more = 1, part = '' WHERE id = 25",
        "ALTER TABLE $T SET TBLPROPERTIES (delta.enableRowTracking = true)",
        "UPDATE $T SET more = 2 WHERE id = 26",
        "VACUUM $T RETAIN 0 HOURS",
        "DELETE FROM $T",
    )


def test_a_lagging_timeline_stays_whole_and_catches_up(spark, run, folder):
    run(CREATE, "INSERT INTO $T VALUES (1)")
    # Without this folder no instant can be reserved, which a removal needs.
    private = folder / ".hoodie" / ".delta"
    aside = private.rename(folder / ".hoodie" / ".aside")
    private.touch()
    run("TRUNCATE TABLE $T", check=False)
    facts = {row[0]: row[1] for row in spark.sql(f"DESC EXTENDED delta.`{folder}`").collect()}
    assert "out of date" in facts["Conversion error"]
    assert hudi_ids(folder) == [1]
    private.unlink()
    aside.rename(private)
    eventually(lambda: not hudi_ids(folder), seconds=60)


def test_files_that_were_never_committed_are_not_read(run, folder):
    run(CREATE, "INSERT INTO $T VALUES (1)")
    (file,) = folder.glob("*.parquet")
    (folder / "part-of-a-crash_0-0-0_20000101000000000.parquet").write_bytes(file.read_bytes())
    assert hudi_ids(folder) == [1]


def test_writers_on_two_servers(run, folder, start_server, tmp_path):
    run(CREATE)
    servers = [start_server(warehouse=tmp_path / name) for name in "ab"]

    def write(number):
        session = servers[number % 2].connect()
        for id in range(number * 4, number * 4 + 4):
            session.sql(f"INSERT INTO delta.`{folder}` VALUES ({id})")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert hudi_ids(folder) == list(range(16))


def test_what_hudi_would_misread_is_refused(run):
    run(CREATE, "INSERT INTO $T VALUES (1)", "DELETE FROM $T")
    other = "CREATE TABLE t (id INT, p {}) USING DELTA PARTITIONED BY (p) " + HUDI
    for statement, fault in {
        "RESTORE $T TO VERSION AS OF 1": "only new files",
        "ALTER TABLE $T SET " + HUDI.format(", delta.enableDeletionVectors = true"): "vectors",
        "ALTER TABLE $T SET " + HUDI.format(", delta.columnMapping.mode = 'name'"): "mapping",
        "ALTER TABLE $T ADD COLUMNS (m MAP<INT, INT>)": "MAP<INT, INT>",
        "ALTER TABLE $T ADD COLUMNS (`é` INT)": "names that Avro allows",
        other.format("TIMESTAMP", ""): "partition columns",
        other.format("INT", ", delta.enableChangeDataFeed = true"): "change data feed",
    }.items():
        with pytest.raises(PySparkException, match=f"DELTA_UNIVERSAL_FORMAT_VIOLATION.*{fault}"):
            run(statement)
    run("ALTER TABLE $T UNSET TBLPROPERTIES (delta.universalFormat.enabledFormats)")
    with pytest.raises(PySparkException, match="only be switched on in a new table"):
        run("ALTER TABLE $T SET " + HUDI.format(""))
