"""Takes the store away at each request of a statement in turn, and checks the client's answer."""

import itertools
import threading
from collections import Counter
from functools import partial

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from tests.harness.cloud.exchange import Request, Response, failure
from tests.harness.cloud.folders import Folder
from tests.harness.cloud.proxy import Forward, pass_on
from tests.harness.durability.outcome import Outcome, attempt

# Each with the ids that the tables `{t}` and `{new}` then hold. Before, `{t}` holds 1, 2 and 3.
STATEMENTS: dict[str, tuple[str, list[int] | None, list[int] | None]] = {
    "insert": ("INSERT INTO {t} VALUES (4)", [1, 2, 3, 4], None),
    "overwrite": ("INSERT OVERWRITE {t} VALUES (4)", [4], None),
    "update": ("UPDATE {t} SET id = id * 10 WHERE id > 1", [1, 20, 30], None),
    "delete": ("DELETE FROM {t} WHERE id = 2", [1, 3], None),
    "merge": (
        "MERGE INTO {t} t USING (VALUES 1, 4) s(id) ON t.id = s.id "
        "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *",
        [2, 3, 4],
        None,
    ),
    "restore": ("RESTORE {t} VERSION AS OF 0", [1, 2], None),
    "optimize": ("OPTIMIZE {t}", [1, 2, 3], None),
    "vacuum": ("VACUUM {t} RETAIN 0 HOURS", [1, 2, 3], None),
    "replace": ("REPLACE TABLE {t} USING DELTA AS SELECT 4 id", [4], None),
    "create": ("CREATE TABLE {new} USING DELTA AS SELECT 4 id", [1, 2, 3], [4]),
    "clone": ("CREATE TABLE {new} DEEP CLONE {t}", [1, 2, 3], [1, 2, 3]),
    "rename": ("ALTER TABLE {t} RENAME TO {new}", None, [1, 2, 3]),
    "drop": ("DROP TABLE {t}", None, None),
}
BEFORE = [[1, 2, 3], None]


class Outage:
    """Serves some requests. The next one lands too, but from its answer on, all fail."""

    def __init__(self, served: int):
        self.left, self.lock = served, threading.Lock()

    def __call__(self, request: Request, forward: Forward) -> Response:
        with self.lock:
            self.left = left = self.left - 1
        response = forward(request) if left >= -1 else None
        return response if response and left >= 0 else failure(503, "ServiceUnavailable")


def ids(spark: SparkSession, table: str) -> list[int] | None:
    try:
        return sorted(row.id for row in spark.table(table).collect())
    except AnalysisException as error:
        assert error.getCondition() == "TABLE_OR_VIEW_NOT_FOUND", error
        return None


def sweep(cloud: Folder, spark: SparkSession, kind: str) -> Counter[str]:
    text, *after = STATEMENTS[kind]
    tally = Counter[str]()
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    # Checksums are written after a statement ends, and would count as the next one's requests.
    spark.conf.set("spark.databricks.delta.writeChecksumFile.enabled", "false")
    for served in itertools.count():
        table, new = f"{kind}_{served}", f"{kind}_{served}_new"
        spark.sql(f"""CREATE TABLE {table} USING DELTA TBLPROPERTIES
            ('delta.enableDeletionVectors' = true) AS SELECT * FROM VALUES 1, 2 v(id)""")
        spark.sql(f"INSERT INTO {table} VALUES (3)")
        statement = partial(spark.sql, text.format(t=table, new=new))
        cloud.proxy.meddler = outage = Outage(served)
        outcome = attempt(statement)
        cloud.proxy.meddler = pass_on

        found = [ids(spark, table), ids(spark, new)]
        allowed = [after] * outcome.allows(True) + [BEFORE] * outcome.allows(False)
        assert found in allowed, f"{kind}, cut after {served}, was {outcome.value}: {found}"
        if found != after:
            statement()
            assert [ids(spark, table), ids(spark, new)] == after, f"{kind}, again after {served}"
        if outage.left >= 0:
            assert outcome is Outcome.DONE
            break
        tally[f"statements {outcome.value} in an outage"] += 1
    return tally


def run(cloud: Folder, kinds: list[str]) -> Counter[str]:
    with cloud.server(AWS_MAX_RETRIES="0") as server:
        spark = server.connect()
        return sum((sweep(cloud, spark, kind) for kind in kinds), Counter[str]())
