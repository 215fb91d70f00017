"""Reads fields of the same documents from a shredded variant, a plain variant and JSON text."""

import tempfile
from collections.abc import Iterator
from functools import partial

from pyspark.sql import SparkSession

from bench.measure import Case, Options, Workload
from bench.servers import deltawire_session

DOCUMENTS_AT_SCALE_1 = 2_000_000
CITIES = 500
DOCUMENT = f"""to_json(named_struct(
    'id', id,
    'session', md5(string(id div 20)),
    'kind', element_at(array('view', 'cart', 'order'), int(id % 3) + 1),
    'address', named_struct(
        'street', concat(id % 997, ' Harbour Road'), 'city', concat('City ', id % {CITIES})),
    'quantity', id % 10,
    'items', array(
        named_struct('sku', concat('A-', id % 10007), 'cents', id % 9973),
        named_struct('sku', concat('B-', id % 5003), 'cents', id % 499)),
    'agent', concat('Mozilla/5.0 (X11; Linux x86_64) Firefox/', 100 + id % 40),
    'mobile', id % 2 = 0))"""
# How each table reads a field, by its path and type.
READERS = {
    "shredded": "doc:{}::{}",
    "unshredded": "doc:{}::{}",
    "text": "get_json_object(doc, '$.{}')::{}",
}
FIELDS = {"quantity": "bigint", "address.city": "string"}
QUERIES = {
    "number": "SELECT sum({0}) FROM {table}",
    "string": "SELECT count(DISTINCT {1}) FROM {table}",
    "filter": "SELECT sum({0}) FROM {table} WHERE {1} = 'City 7'",
}


def write_tables(spark: SparkSession, folder: str, count: int) -> None:
    texts = spark.range(count).selectExpr(f"{DOCUMENT} AS doc")
    variants = texts.selectExpr("parse_json(doc) AS doc")
    texts.write.format("delta").save(f"{folder}/text")
    variants.write.format("delta").save(f"{folder}/unshredded")
    shredding = variants.write.format("delta").option("delta.enableVariantShredding", "true")
    shredding.save(f"{folder}/shredded")


def answer(spark: SparkSession, query: str, folder: str, table: str) -> object:
    fields = (READERS[table].format(*field) for field in FIELDS.items())
    return spark.sql(query.format(*fields, table=f"delta.`{folder}/{table}`")).collect()[0][0]


def check(expected: object, found: object) -> None:
    if found != expected:
        raise AssertionError(f"the answer is {found}, not {expected}")


def cases(options: Options) -> Iterator[Case[object]]:
    count = max(int(DOCUMENTS_AT_SCALE_1 * options.scale), CITIES)
    expected = {
        "number": sum(row % 10 for row in range(count)),
        "string": CITIES,
        "filter": sum(row % 10 for row in range(7, count, CITIES)),
    }
    with tempfile.TemporaryDirectory() as folder, deltawire_session() as spark:
        write_tables(spark, folder, count)
        for case, query in QUERIES.items():
            readers = {table: partial(answer, spark, query, folder, table) for table in READERS}
            yield Case(case, readers, partial(check, expected[case]))


WORKLOAD = Workload("Shredded variants", cases, charted=False)
