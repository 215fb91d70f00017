import pytest

from tests.harness.iceberg import assert_iceberg_agrees


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "two words"


@pytest.fixture
def run(spark, folder):
    """Runs statements on the table `$T` in `folder`. After each, pyiceberg must read our rows."""
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")

    def run(*statements, check=True):
        for statement in statements:
            spark.sql(statement.replace("$T", f"delta.`{folder}`")).collect()
            if check:
                assert_iceberg_agrees(spark, folder, statement)

    return run
