"""Tables and right answers, made once and kept in the user's cache."""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather

from bench.servers import deltawire_session
from tests.harness import tpcds, tpch
from tests.harness.copying import link_or_copy
from tests.harness.paths import CACHE


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A folder that `make` fills, unless it has done so before."""
    folder = CACHE / "bench" / name
    if not folder.exists():
        unfinished = folder.with_name(f"{name}.partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def tpch_files(scale: float) -> list[Path]:
    return [tpch.parquet_folder(scale) / f"{name}.parquet" for name in tpch.TABLES]


def tpch_tables(scale: float) -> Path:
    """`deltalake` writes them, so that their layout favours neither us nor a server beside us."""
    return cached(f"tpch-{scale:g}", lambda folder: write_tables(tpch_files(scale), folder))


def tpcds_tables(scale: float) -> Path:
    return cached(f"tpcds-{scale:g}", lambda it: write_tables(tpcds.parquet_files(scale), it))


def write_tables(files: Iterable[Path], folder: Path) -> None:
    for file in files:
        rows = pyarrow.dataset.dataset(file).scanner().to_reader()
        deltalake.write_deltalake(folder / file.stem, rows)


def converted_tpch_tables(scale: float) -> Path:
    """The generator's own files under a Delta log, which is far quicker than writing them again."""

    def convert(folder: Path) -> None:
        with deltawire_session() as spark:
            for file in tpch_files(scale):
                (folder / file.stem).mkdir()
                link_or_copy(str(file), str(folder / file.stem / file.name))
                spark.sql(f"CONVERT TO DELTA parquet.`{folder / file.stem}`")

    return cached(f"tpch-converted-{scale:g}", convert)


def duckdb_over(tables: Path) -> duckdb.DuckDBPyConnection:
    """Views of the tables' data files, as DuckDB must download an extension to read a Delta log."""
    duck = duckdb.connect()
    duck.execute("SET parquet_metadata_cache = true")
    duck.execute("SET default_null_order = 'nulls_first_on_asc_last_on_desc'")
    for table in tables.iterdir():
        duck.read_parquet(str(table / "*.parquet")).create_view(table.name)
    return duck


def right_answer(tables: Path, sql: str) -> pa.Table:
    """DuckDB's answer on the tables of one cached folder."""

    def ask(folder: Path) -> None:
        answer = pa.table(duckdb_over(tables).sql(sql))
        pyarrow.feather.write_feather(answer, folder / "answer")

    digest = hashlib.sha256(sql.encode()).hexdigest()[:16]
    return pyarrow.feather.read_table(cached(f"{tables.name}-answer-{digest}", ask) / "answer")
