"""A stream has its user's privileges, and they are checked for each batch."""

import pytest
from pyspark.errors import StreamingQueryException

READ = "py spark.readStream.table('hr.pay$N')"
WRITE = f"{READ}.writeStream.format('delta').trigger(availableNow=True)"


def test_source_sink_and_checkpoint_each_need_their_privilege(office):
    office.make_pay()
    for read in f"{READ}.schema", "py spark.readStream.format('delta').load('$HR/pay$N').schema":
        office.ann.is_denied(read)
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    own = f"{WRITE}.option('checkpointLocation', '$DIR/ann/place$N')"
    office.ann.is_denied(f"{own}.toTable('hr.pay$N')")
    office.ann.is_denied(f"{own}.toTable('hr.copy$N')")
    office.ann.is_denied(f"{own}.start('$DIR/bob/copy$N')")
    for place in "$DIR/bob/place$N", "$HR/pay$N/_place":
        office.ann.is_denied(f"{WRITE}.option('checkpointLocation', '{place}').toTable('copy$N')")
        assert not office.path(place).exists()
    assert office.ann(f"{own}.toTable('copy$N').awaitTermination()", "SELECT id FROM copy$N") == [
        (1,),
        (2,),
    ]
    writers = "py spark.sql('DESCRIBE HISTORY copy$N').select('userName').distinct()"
    assert office.ann(writers) == [("ann",)]


def test_a_revocation_stops_a_running_stream(office):
    office.make_pay()
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    query = office.ann(f"{READ}.writeStream.format('memory').queryName('seen$N').start()")
    query.processAllAvailable()
    office.olga("REVOKE SELECT ON hr.pay$N FROM ann", "INSERT INTO hr.pay$N VALUES (3, 'x', 'b')")
    with pytest.raises(StreamingQueryException, match="INSUFFICIENT_PERMISSIONS"):
        query.awaitTermination(30)
    office.ann.is_denied("TABLE seen$N")
    office.olga("GRANT SELECT ON hr.pay$N TO ann")
    assert office.ann("SELECT id FROM seen$N") == [(1,), (2,)]


def test_foreach_batch_calls_back_as_its_user(office):
    office.make_pay()
    office.ann("CREATE TABLE own$N USING DELTA AS SELECT 1 AS n")
    who, pay = office.fill("who$N"), office.fill("hr.pay$N")

    def snoop(batch, _):
        batch.selectExpr("current_user() AS name").write.format("delta").saveAsTable(who)
        batch.sparkSession.table(pay).collect()

    writer = office.ann("py spark.readStream.table('own$N').writeStream").foreachBatch(snoop)
    with pytest.raises(Exception, match="needs PYTHON"):
        writer.start()
    office.root("GRANT PYTHON ON CATALOG TO ann")
    try:
        with pytest.raises(StreamingQueryException, match="INSUFFICIENT_PERMISSIONS"):
            writer.start().awaitTermination(60)
    finally:
        office.root("REVOKE PYTHON ON CATALOG FROM ann")
    assert office.ann("TABLE who$N") == [("ann",)]
