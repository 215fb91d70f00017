"""A short request that stands for more than the server can hold is refused, or done in parts."""

import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException

from tests.harness.chains import KINDS, check
from tests.harness.server import Server
from tests.harness.usage import cap_growth, forget_peak, peak_resident_bytes
from tests.harness.wire import Client, first_column, refused

MEMORY = "UNABLE_TO_ACQUIRE_MEMORY"
MEGABYTE = "repeat('x', 1000000)"
SHARED = f"array_repeat({MEGABYTE}, 100000)"
LONG_ARRAY = "sequence(1, 100000)"
VALUES = [
    "repeat('x', 2000000000)",
    "space(2000000000)",
    "lpad('x', 2000000000, 'y')",
    "rpad(x'01', 2000000000, x'02')",
    "format_string('%2000000000d', 1)",
    "format_number(1, 2000000000)",
    "randstr(2000000000)",
    f"replace(repeat('a', 10000), 'a', {MEGABYTE})",
    f"concat_ws({MEGABYTE}, array_repeat('a', 10000))",
    f"to_json({SHARED})",
    "aggregate(sequence(1, 60), 'x', (text, n) -> text || text)",
    "concat({})".format(", ".join(f"repeat('{n:01000}', 3000)" for n in range(300))),
    "sequence(1, 250000000)",
    "array_repeat(1, 250000000)",
    "array_insert(array(1), 250000000, 1)",
    "transform(sequence(1, 10000), n -> sequence(n, 20000))",
    "(SELECT first(a) FROM (SELECT collect_list(id) OVER () a FROM range(50000)))",
    "(SELECT max(size(a)) FROM (SELECT collect_list(id) OVER (ORDER BY id) a FROM range(50000)))",
]
PLANS = {
    "types that double": "SELECT id a0"
    + "".join(f", struct(a{n} x, a{n} y) a{n + 1}" for n in range(60))
    + " FROM range(1)",
    "expressions that double": f"SELECT {'nullif(' * 60}id{', 1)' * 60} FROM range(1)",
    "stars": "SELECT {0} FROM (SELECT {0} FROM (SELECT {0} FROM range(1)))".format(
        ", ".join(["*"] * 1000)
    ),
}


@pytest.fixture(scope="module")
def limited(shared_server, tmp_path_factory):
    if not shared_server:
        pytest.skip("needs the deltawire binary")
    with Server(tmp_path_factory.mktemp("limited"), "--memory-limit", "32MiB") as server:
        # Should a limit fail, the server ends before it fills the machine.
        cap_growth(server.pid, 6 << 30)
        yield server


@pytest.fixture
def session(limited):
    forget_peak(limited.pid)
    before = peak_resident_bytes(limited.pid)
    yield limited.connect()
    assert peak_resident_bytes(limited.pid) - before < 600e6


def condition_of(action):
    with pytest.raises(PySparkException) as raised:
        action()
    return raised.value.getCondition()


@pytest.mark.parametrize("value", VALUES, ids=lambda value: value[:40])
def test_a_value_that_explodes(session, value):
    assert condition_of(lambda: session.sql(f"SELECT {value}").collect()) == MEMORY


@pytest.mark.parametrize("kind", PLANS)
def test_a_plan_that_explodes(session, kind):
    assert condition_of(lambda: session.sql(PLANS[kind]).collect()) == "PLAN_TOO_LARGE"


def test_a_table_that_pads_every_row_to_one_long_value(session):
    rows = session.sql(f"SELECT if(id = 0, {MEGABYTE}, '') FROM range(5000)")
    assert condition_of(lambda: rows.show(5000, truncate=False)) == MEMORY


@pytest.mark.parametrize(
    "sql, answer",
    [
        (
            "SELECT sum(a[int(id)]) FROM range(4000), (SELECT collect_list(0L) a FROM range(3e4))",
            0,
        ),
        (f"SELECT sum(size(if(id = 1, {LONG_ARRAY}, array()))) FROM range(8000)", 100000),
        (
            """SELECT sum(size(a)) FROM
                (SELECT a, explode(a) FROM (SELECT sequence(id, 11999) a FROM range(1)))""",
            12000**2,
        ),
        ("SELECT max(id) m FROM range(9) GROUP BY id % 1 ORDER BY m DESC LIMIT 2000000000", 8),
    ],
)
def test_copies_of_a_large_value_are_made_a_few_at_a_time(session, sql, answer):
    assert [tuple(row) for row in session.sql(sql).collect()] == [(answer,)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_chain_of_calls(spark, kind):
    check(spark, kind, 80)


@pytest.mark.parametrize("kind", ["withColumn", "columns and filters"])
def test_a_chain_too_long_for_one_expression(spark, kind):
    check(spark, kind, 280)


def upload(client, column):
    sink, table = pa.BufferOutputStream(), pa.table({"c": column})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    data = sink.getvalue().to_pybytes()
    assert len(data) < 2_000_000
    return first_column(client.execute({"root": {"local_relation": {"data": data}}}))


def test_an_upload_that_explodes(limited):
    with Client(limited.address) as client:
        assert upload(client, pa.nulls(3)) == [None] * 3
        with refused("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED"):
            upload(client, pa.Array.from_buffers(pa.null(), 2**31 - 1, [None]))
        with refused(MEMORY):
            keys = pa.repeat(pa.scalar(0, pa.int8()), 2000)
            upload(client, pa.DictionaryArray.from_arrays(keys, [bytes(1_000_000)]))


def test_a_parquet_file_of_wide_rows_is_read_a_few_at_a_time(session, tmp_path):
    keys = pa.repeat(pa.scalar(0, pa.int8()), 8000)
    values = pa.DictionaryArray.from_arrays(keys, [bytes(100_000)])
    pq.write_table(pa.table({"c": values}), tmp_path / "wide.parquet", store_schema=False)
    rows = session.read.parquet(str(tmp_path / "wide.parquet"))
    assert rows.selectExpr("sum(length(c))").first()[0] == 800_000_000


def test_a_parquet_schema_of_a_million_levels(session, tmp_path):
    levels = 2**20
    # In Thrift's compact form: a required group `a` with one child, and a required INT32 `a`.
    group, leaf = b"\x35\x00\x18\x01a\x15\x02\x00", b"\x15\x02\x25\x00\x18\x01a\x00"
    schema = b"\x19\xfc\x80\x80\x40" + group * (levels - 1) + leaf
    footer = b"\x15\x02" + schema + b"\x16\x00\x19\x0c\x00"
    path = tmp_path / "deep.parquet"
    path.write_bytes(b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1")
    with pytest.raises(PySparkException, match="2000 levels deep"):
        session.read.parquet(str(path)).collect()
