//! `DESCRIBE DETAIL` and `DeltaTable.isDeltaTable`.

use deltawire_delta::clustering::key_name;
use deltawire_storage::Location;
use deltawire_syntax::plan::TableRef;
use deltawire_types::Result;
use serde_json::json;

use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;

const COLUMNS: &str = "format STRING, id STRING, name STRING, description STRING, location STRING,
    createdAt TIMESTAMP, lastModified TIMESTAMP, partitionColumns ARRAY<STRING>,
    clusteringColumns ARRAY<STRING>, numFiles BIGINT, sizeInBytes BIGINT,
    properties MAP<STRING, STRING>, minReaderVersion INT, minWriterVersion INT,
    tableFeatures ARRAY<STRING>";

pub(super) async fn run(resolver: &Resolver, table: &TableRef) -> Result<Rows> {
    let target = resolver.session().delta_target(table, Need::Read).await?;
    let snapshot = target.table.require_latest().await?;
    let (metadata, protocol) = (snapshot.metadata(), snapshot.protocol());
    let micros = |millis: i64| millis.saturating_mul(1000);
    let row = json!({
        "format": "delta",
        "id": metadata.id,
        "name": target.entry.map(|entry| entry.name.parts().join(".")).or(metadata.name.clone()),
        "description": metadata.description,
        "location": target.table.location().to_string(),
        "createdAt": metadata.created_time.map(micros),
        "lastModified": micros(target.table.commit_time(&snapshot).await?),
        "partitionColumns": snapshot.partition_columns(),
        "clusteringColumns": Vec::from_iter(snapshot.clustering_keys()?.iter().map(key_name)),
        "numFiles": snapshot.num_files(),
        "sizeInBytes": snapshot.size_in_bytes(),
        "properties": metadata.configuration,
        "minReaderVersion": protocol.min_reader_version,
        "minWriterVersion": protocol.min_writer_version,
        "tableFeatures": protocol.features(),
    });
    Rows::from_json(COLUMNS, &[row])
}

pub(super) async fn is_delta_table(resolver: &Resolver, path: &str) -> Result<Rows> {
    let exists =
        resolver.access().delta_table(&Location::parse(path)?, Need::Read)?.exists().await?;
    Rows::from_json("value BOOLEAN NOT NULL", &[json!({"value": exists})])
}
