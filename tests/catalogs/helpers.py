from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

only_glue = pytest.mark.parametrize("lake", ["glue"], indirect=True)
only_hive = pytest.mark.parametrize("lake", ["hive"], indirect=True)


def folder_of(record):
    return Path(record.location.removeprefix("file:"))


def write_ids(folder, *ids):
    """Gives the folder's location."""
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": pa.array(ids, pa.int32())}), folder / "000000_0")
    return f"file:{folder}"
