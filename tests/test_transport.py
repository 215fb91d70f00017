"""Large, deep, compressed and malformed plans, and large results."""

import hashlib
import zlib

import pyarrow as pa
import pyspark.sql.connect.proto as pb
import pytest
import zstandard
from delta.connect import proto as delta_pb
from delta.connect.tables import DeltaTable
from pyspark.errors import UnsupportedOperationException
from pyspark.sql import functions as F

from tests.harness.wire import Client, field, first_column, query, refused

MEGABYTE = 2**20


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def chain(calls):
    """An encoded `range(3).limit(5).limit(5)...`."""
    relation = pb.Relation(range={"end": 3, "step": 1}).SerializeToString()
    for _ in range(calls):
        limit = field(pb.Limit, "input", relation) + pb.Limit(limit=5).SerializeToString()
        relation = field(pb.Relation, "limit", limit)
    return relation


def compressed(relation):
    return {
        "compressed_operation": {
            "data": zstandard.compress(relation),
            "op_type": "OP_TYPE_RELATION",
            "compression_codec": "COMPRESSION_CODEC_ZSTD",
        }
    }


def extension(name, value):
    return {"root": {"extension": {"type_url": f"type.googleapis.com/{name}", "value": value}}}


def arrow_stream(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def counted_up(spark, calls):
    frame = spark.range(2).withColumn("n", F.lit(0))
    for _ in range(calls):
        frame = frame.withColumn("n", F.col("n") + 1)
    return frame


def test_a_long_chain_works(spark):
    assert sorted(counted_up(spark, 150).collect()) == [(0, 150), (1, 150)]


def test_sql_works_on_a_chain_that_the_client_could_send_but_not_parse_back(spark):
    assert spark.sql("SELECT sum(n) FROM {rows}", rows=counted_up(spark, 46)).first()[0] == 92


def test_a_long_chain_works_as_a_merge_source(spark, tmp_path):
    counted_up(spark, 0).write.format("delta").save(str(tmp_path))
    table = DeltaTable.forPath(spark, str(tmp_path))
    merge = table.alias("t").merge(counted_up(spark, 150).alias("s"), "t.id = s.id")
    merge.whenMatchedUpdateAll().execute()
    assert sorted(table.toDF().collect()) == [(0, 150), (1, 150)]


def test_the_deepest_allowed_plan_runs(client):
    responses = client.execute_encoded(field(pb.Plan, "root", chain(1248)))
    assert sorted(first_column(responses)) == [0, 1, 2]


def test_a_deeper_plan_is_refused_however_it_is_wrapped(client):
    with refused("PLAN_TOO_DEEP", "2500"):
        list(client.execute_encoded(field(pb.Plan, "root", chain(1249))))
    deep = chain(20_000)
    with refused("PLAN_TOO_DEEP"):
        list(client.execute(compressed(deep)))
    delete = field(delta_pb.DeleteFromTable, "target", deep)
    payload = field(delta_pb.DeltaRelation, "delete_from_table", delete)
    with refused("PLAN_TOO_DEEP"):
        list(client.execute(extension("delta.connect.DeltaRelation", payload)))


def test_compressed_plans(client):
    assert sorted(first_column(client.execute(compressed(chain(1))))) == [0, 1, 2]
    with refused("CONNECT_INVALID_PLAN.PLAN_SIZE_LARGER_THAN_MAX", "256 MiB"):
        list(client.execute(compressed(bytes(257 * MEGABYTE))))
    damaged = compressed(chain(1))
    damaged["compressed_operation"]["data"] = b"not zstd"
    with refused("CONNECT_INVALID_PLAN.CANNOT_PARSE"):
        list(client.execute(damaged))


def test_unknown_nodes_are_clear_errors(client):
    field_900 = b"\xa2\x38\x00"
    with refused("CONNECT_INVALID_PLAN.INVALID_ONE_OF_FIELD_NOT_SET", "a relation of an unknown"):
        list(client.execute_encoded(field(pb.Plan, "root", field_900)))
    with refused("CONNECT_INVALID_PLAN.NO_HANDLER_FOR_EXTENSION", "shop.Basket"):
        list(client.execute(extension("shop.Basket", b"")))
    with refused("UNSUPPORTED_FEATURE", "Spark ML"):
        list(client.execute({"command": {"ml_command": {"clean_cache": {}}}}))


def test_a_write_cannot_hide_inside_a_query(client):
    drop = query("DROP TABLE IF EXISTS anything")["root"]
    with refused("UNSUPPORTED_FEATURE", "a statement that writes"):
        list(client.execute({"root": {"limit": {"input": drop, "limit": 1}}}))


def test_what_is_not_served_is_refused_by_name(spark):
    with pytest.raises(UnsupportedOperationException, match="Scala or Java"):
        spark.udf.registerJavaFunction("tax", "shop.Tax")


def test_an_upload_of_several_batches_keeps_every_row(spark):
    table = pa.concat_tables(pa.table({"n": [start, start + 1]}) for start in range(0, 10, 2))
    assert sorted(row.n for row in spark.createDataFrame(table).collect()) == list(range(10))


def test_damaged_uploads_are_refused(client):
    def run(data):
        list(client.execute({"root": {"local_relation": {"data": data}}}))

    table = pa.table({"n": range(100)})
    for data in [arrow_stream(table)[:-100], b"no arrow here", b""]:
        with refused("CONNECT_INVALID_PLAN.ASSERTION_FAILURE", "not a valid Arrow stream"):
            run(data)
    with refused("UNSUPPORTED_FEATURE", "compressed Arrow"):
        run(arrow_stream(table, compression="zstd"))


def test_an_upload_with_a_wrong_header_is_refused(start_server):
    stream = arrow_stream(pa.table({"n": pa.array(range(3), pa.int32())}))
    with Client(start_server().address) as client:
        # The length of the values' buffer, and the width of their type.
        for right, size in [(12, 8), (32, 4)]:
            data = stream.replace(right.to_bytes(size, "little"), (99).to_bytes(size, "little"))
            with refused("CONNECT_INVALID_PLAN.ASSERTION_FAILURE", "a header in it is wrong"):
                list(client.execute({"root": {"local_relation": {"data": data}}}))


def test_a_cached_relation_is_kept_only_if_its_checksum_holds(client):
    blob = pb.LocalRelation(data=arrow_stream(pa.table({"n": [7]}))).SerializeToString()
    digest = hashlib.sha256(blob).hexdigest()
    plan = {"root": {"cached_local_relation": {"hash": digest}}}

    def upload(crc):
        artifact = {"name": f"cache/{digest}", "data": {"data": blob, "crc": crc}}
        request = client.request("AddArtifacts", batch={"artifacts": [artifact]})
        return client.stub.AddArtifacts(iter([request])).artifacts[0].is_crc_successful

    assert not upload(zlib.crc32(blob) ^ 1)
    with refused("CONNECT_INVALID_PLAN.CANNOT_FIND_CACHED_LOCAL_RELATION"):
        list(client.execute(plan))
    assert upload(zlib.crc32(blob))
    assert first_column(client.execute(plan)) == [7]


def test_200_megabytes_go_up_and_come_back(spark):
    texts = [f"{n:08}" * 1280 for n in range(20_480)]
    table = pa.table({"n": range(len(texts)), "text": texts})
    assert spark.createDataFrame(table).toArrow().sort_by("n").equals(table)


def test_one_value_of_150_megabytes_arrives_in_chunks(spark):
    value = b"0123456789" * 15 * MEGABYTE
    [row] = spark.createDataFrame(pa.table({"blob": [value]})).collect()
    assert hashlib.sha256(row.blob).digest() == hashlib.sha256(value).digest()


def test_small_batches_are_joined_and_large_ones_split(client):
    def sizes(table):
        plan = {"root": {"local_relation": {"data": arrow_stream(table)}}}
        *responses, _ = client.execute(plan)
        assert sorted(first_column(responses)) == table.column(0).to_pylist()
        return [len(response.arrow_batch.data) for response in responses]

    assert len(sizes(pa.concat_tables(pa.table({"n": [n]}) for n in range(200)))) < 20
    lists = pa.table({"texts": [[f"{n:04}" * 2500] for n in range(1000)]})
    assert max(sizes(lists)) < 2.1 * MEGABYTE
