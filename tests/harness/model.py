"""A Delta table beside a list of rows. Each operation is done to both, with random arguments."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path
from typing import Any

import pytest
from delta import DeltaTable
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession

from tests.harness.shape import Item, Shape, item

IDS = range(60)
PARTS = ["a", "x/y 50%", "q%41", None]

Condition = tuple[str, Callable[[Item], bool]]


def items(rows: Iterable[Any]) -> Counter[Item]:
    return Counter(map(item, rows))


def plus(left: int | None, right: int | None) -> int | None:
    return None if left is None or right is None else left + right


def untracked(rows: Counter[Item]) -> Counter[Item]:
    return Counter(row.untracked() for row in rows.elements())


def assert_same(found: Counter[Item], expected: Counter[Item], when: str) -> None:
    assert found == expected, f"{when}: lacks {expected - found}, adds {found - expected}"


class Model:
    """`spark` may be changed between operations, so that several engines share the table."""

    def __init__(
        self, spark: SparkSession, path: Path | str, seed: str, partitioned: bool, vectors: bool
    ):
        self.spark, self.path = spark, str(path)
        self.chance = random.Random(seed)
        self.partition, self.vectors = "part" if partitioned else None, vectors
        self.rows: list[Item] = []
        self.shape = Shape()
        self.create()
        # The rows and the shape of each version that VACUUM has left readable.
        self.versions: dict[int, Counter[Item]] = {0: Counter()}
        self.shapes = {0: self.shape}
        # The feed is read from here on. None while an operation changes the columns.
        self.feed_start: int | None = 0
        self.last_batch = -1

    def create(self, columns: str = "", layout: str = "", properties: str = "") -> None:
        layout = f"PARTITIONED BY ({self.partition})" if self.partition else layout
        self.sql(f"""CREATE TABLE {self.name} (id INT, part STRING, qty INT{columns}) USING DELTA
            {layout} TBLPROPERTIES ('delta.enableChangeDataFeed' = true,
            'delta.checkpointInterval' = 4, 'delta.enableDeletionVectors' = {self.vectors}
            {properties})""")

    def run(self, operation: str) -> None:
        """Does one of `OPERATIONS`, and checks the table's rows and version."""
        print(f"-- {operation}")
        if operation == "vacuum":
            self.check_past()
        getattr(self, operation)()
        before, after = max(self.versions), self.table.history(1).collect()[0].version
        found = self.read(self.table.toDF(), self.shape)
        self.learn(found, after)
        rows = Counter(self.rows)
        assert_same(found, rows, f"after {operation}")
        if untracked(rows) != untracked(self.versions[before]):
            assert after == before + 1, f"{operation} made {after - before} versions"
        self.versions[after], self.shapes[after] = rows, self.shape
        if operation == "vacuum":
            self.versions, self.feed_start = {after: rows}, None
        if self.feed_start is None:
            self.feed_start = after

    def learn(self, found: Counter[Item], version: int) -> None:
        """Takes over the values that the table chose, of which a plain table has none."""

    def read(self, frame: DataFrame, shape: Shape) -> Counter[Item]:
        return items(frame.selectExpr(*shape.selected(tracking=True)).collect())

    def check_past(self) -> None:
        """Each retained version matches, and the change feed leads from each to the next."""
        for version, rows in self.versions.items():
            past = self.spark.read.format("delta").option("versionAsOf", version).load(self.path)
            assert_same(self.read(past, self.shapes[version]), rows, f"at version {version}")
        self.check_feed()

    def check_feed(self) -> None:
        first, *later = (version for version in self.versions if version >= (self.feed_start or 0))
        changes = self.changes(self.spark, first + 1) if later else []
        rows = untracked(self.versions[first])
        for version in later:
            made = [change for change in changes if change._commit_version == version]
            gone = items(c for c in made if c._change_type in ("delete", "update_preimage"))
            assert gone <= rows, f"the feed of version {version} removes absent {gone - rows}"
            rows -= gone
            rows += items(c for c in made if c._change_type in ("insert", "update_postimage"))
            assert_same(rows, untracked(self.versions[version]), f"the feed at version {version}")

    def reshape(self, shape: Shape) -> None:
        """Comes before a change of the columns, as the feed cannot be read across one."""
        if shape != self.shape:
            self.check_feed()
            self.shape, self.feed_start = shape, None

    def changes(self, spark: SparkSession, start: int) -> list[Any]:
        reader = spark.read.format("delta").options(readChangeFeed=True, startingVersion=start)
        columns = [*self.shape.selected(tracking=False), "_change_type", "_commit_version"]
        return list(reader.load(self.path).selectExpr(*columns, "_commit_timestamp").collect())

    @property
    def name(self) -> str:
        return f"delta.`{self.path}`"

    @property
    def table(self) -> DeltaTable:
        return DeltaTable.forPath(self.spark, self.path)

    def sql(self, statement: str) -> None:
        print(statement)
        self.spark.sql(self.shape.spell(statement))

    def new_items(self, most: int = 20) -> list[Item]:
        parts = self.chance.sample(PARTS, self.chance.randint(1, len(PARTS)))
        amounts = [None, *range(9)] + ([] if self.shape.qty_type == "INT" else [2**40])
        made = [
            Item(id, self.chance.choice(parts), self.chance.choice(amounts), self.shape.default)
            for id in self.chance.sample(IDS, self.chance.randint(1, most))
        ]
        print([row[:3] for row in made])
        return made

    def frame(self, rows: list[Item]) -> DataFrame:
        plain = self.spark.createDataFrame(
            [row[:3] for row in rows], "id INT, part STRING, qty LONG"
        )
        return plain.selectExpr(*(f"{sql} AS `{name}`" for name, sql in self.shape.given().items()))

    def writer(self, rows: list[Item], mode: str) -> DataFrameWriter:
        writer = self.frame(rows).write.format("delta").mode(mode)
        return writer.option("maxRecordsPerFile", self.chance.choice([4, 1000]))

    def condition(self) -> Condition:
        """A predicate as SQL, and as a function that says where the SQL is true."""
        sql, holds = self.chance.choice(self.conditions())
        print(f"where {sql}")
        return sql, holds

    def conditions(self) -> list[Condition]:
        id, qty = self.chance.choice(IDS), self.chance.randrange(9)
        part = self.chance.choice([part for part in PARTS if part])
        return [
            (f"id % 4 = {id % 4}", lambda row: row.id % 4 == id % 4),
            (f"id BETWEEN {id} AND {id + 15}", lambda row: id <= row.id <= id + 15),
            (f"qty > {qty}", lambda row: row.qty is not None and row.qty > qty),
            (f"NOT (qty > {qty})", lambda row: row.qty is not None and row.qty <= qty),
            ("qty IS NULL", lambda row: row.qty is None),
            (f"part = '{part}'", lambda row: row.part == part),
            (f"part <> '{part}'", lambda row: row.part not in (None, part)),
            ("part IS NULL", lambda row: row.part is None),
            (f"part = '{part}' AND id < {id}", lambda row: row.part == part and row.id < id),
            (f"part = '{part}' OR qty = {qty}", lambda row: row.part == part or row.qty == qty),
        ]

    def append(self) -> None:
        new = self.new_items()
        self.writer(new, "append").save(self.path)
        self.rows += new

    def append_once(self) -> None:
        new, batch = self.new_items(), max(0, self.last_batch + self.chance.randint(-1, 2))
        self.writer(new, "append").options(txnAppId="model", txnVersion=batch).save(self.path)
        if batch > self.last_batch:
            self.rows, self.last_batch = self.rows + new, batch

    def overwrite(self) -> None:
        self.rows = self.new_items(40)
        self.writer(self.rows, "overwrite").save(self.path)

    def overwrite_partitions(self) -> None:
        new = self.new_items()
        self.writer(new, "overwrite").option("partitionOverwriteMode", "dynamic").save(self.path)
        key = attrgetter(self.partition) if self.partition else lambda row: None
        self.rows = [row for row in self.rows if key(row) not in set(map(key, new))] + new

    def replace_where(self) -> None:
        sql, holds = self.condition()
        new = list(filter(holds, self.new_items(40)))
        self.writer(new, "overwrite").option("replaceWhere", self.shape.spell(sql)).save(self.path)
        self.rows = [row for row in self.rows if not holds(row)] + new

    def truncate(self) -> None:
        self.sql(f"TRUNCATE TABLE {self.name}")
        self.rows = []

    def delete(self) -> None:
        sql, holds = self.condition()
        if self.chance.random() < 0.5:
            self.table.delete(self.shape.spell(sql))
        else:
            self.sql(f"DELETE FROM {self.name} WHERE {sql}")
        self.rows = [row for row in self.rows if not holds(row)]

    def update(self) -> None:
        sql, holds = self.condition()
        if self.chance.random() < 0.5:
            spell = self.shape.spell
            self.table.update(spell(sql), {spell("qty"): spell("qty + 1")})
            self.rows = [r.updated(qty=plus(r.qty, 1)) if holds(r) else r for r in self.rows]
        else:
            self.sql(f"UPDATE {self.name} SET part = 'a', qty = id % 9 WHERE {sql}")
            self.rows = [r.updated(part="a", qty=r.id % 9) if holds(r) else r for r in self.rows]

    def merge(self) -> None:
        source = {row.id: row for row in self.new_items()}
        copy, insert = "SET *", "*"
        if self.shape.extras - set(given := self.shape.given()):
            names = ["qty" if name == self.shape.qty_name else name for name in given]
            copy = "SET " + ", ".join(f"{name} = s.{name}" for name in names)
            insert = f"({', '.join(names)}) VALUES ({', '.join(f's.{name}' for name in names)})"
        clauses = {
            "drop": "WHEN MATCHED AND s.qty < 2 THEN DELETE",
            "add": "WHEN MATCHED AND t.qty > s.qty THEN UPDATE SET qty = t.qty + s.qty",
            "copy": f"WHEN MATCHED THEN UPDATE {copy}",
            "insert": f"WHEN NOT MATCHED AND s.id % 5 > 0 THEN INSERT {insert}",
            "expire": "WHEN NOT MATCHED BY SOURCE AND t.id % 7 = 0 THEN DELETE",
            "reset": "WHEN NOT MATCHED BY SOURCE AND t.qty IS NULL THEN UPDATE SET qty = 0",
        }
        chosen = self.chance.sample(list(clauses), self.chance.randint(1, 4))
        self.frame(list(source.values())).createOrReplaceTempView("source")
        self.sql(
            f"MERGE INTO {self.name} t USING source s ON t.id = s.id "
            + " ".join(text for name, text in clauses.items() if name in chosen)
        )

        def merged(old: Item) -> Item | None:
            if (new := source.get(old.id)) is None:
                if "expire" in chosen and old.id % 7 == 0:
                    return None
                return old.updated(qty=0) if "reset" in chosen and old.qty is None else old
            if "drop" in chosen and new.qty is not None and new.qty < 2:
                return None
            if "add" in chosen and new.qty is not None and (old.qty or 0) > new.qty:
                return old.updated(qty=plus(old.qty, new.qty))
            return old.updated(part=new.part, qty=new.qty) if "copy" in chosen else old

        known = {row.id for row in self.rows}
        self.rows = [row for row in map(merged, self.rows) if row]
        if "insert" in chosen:
            self.rows += [row for row in source.values() if row.id not in known and row.id % 5]

    def fail_half_way(self) -> None:
        if not self.rows:
            return
        victim = self.chance.choice(self.rows)
        if self.chance.random() < 0.5:
            with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
                self.sql(f"UPDATE {self.name} SET qty = 1 div (id - {victim.id})")
        else:
            merge = self.table.alias("t").merge(self.frame([victim] * 2).alias("s"), "t.id = s.id")
            with pytest.raises(PySparkException, match="DELTA_MULTIPLE_SOURCE_ROW_MATCHING"):
                merge.whenMatchedUpdate(set={"part": "s.part"}).execute()

    def restore(self) -> None:
        version = self.chance.choice(list(self.versions))
        self.reshape(self.shapes[version])
        self.sql(f"RESTORE TABLE {self.name} TO VERSION AS OF {version}")
        self.rows = list(self.versions[version].elements())

    def optimize(self) -> None:
        self.table.optimize().executeCompaction()

    def zorder(self) -> None:
        self.sql(f"OPTIMIZE {self.name} ZORDER BY (qty, id)")

    def purge(self) -> None:
        self.sql(f"REORG TABLE {self.name} APPLY (PURGE)")

    def switch_vectors(self) -> None:
        """On a table that has vectors, turns the writing of more on or off."""
        enabled = self.vectors and self.chance.random() < 0.7
        self.sql(
            f"ALTER TABLE {self.name} SET TBLPROPERTIES ('delta.enableDeletionVectors' = {enabled})"
        )

    def vacuum(self) -> None:
        self.spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
        self.sql(f"VACUUM {self.name} RETAIN 0 HOURS")


# Each with how often it is drawn.
OPERATIONS = {
    "append": 8,
    "delete": 8,
    "update": 8,
    "merge": 10,
    "append_once": 3,
    "replace_where": 4,
    "overwrite_partitions": 2,
    "fail_half_way": 2,
    "restore": 4,
    "purge": 2,
    "optimize": 2,
    "zorder": 2,
    "vacuum": 2,
    "switch_vectors": 1,
    "truncate": 1,
    "overwrite": 1,
}
