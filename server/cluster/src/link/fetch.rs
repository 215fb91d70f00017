//! Reads the files of a job's last stage from the workers.

use ballista_core::serde::protobuf::PartitionLocation as Located;
use ballista_core::serde::scheduler::PartitionLocation;
use deltawire_engine::cluster::Results;
use deltawire_types::Error;
use futures::{StreamExt, TryStreamExt, stream};

use super::Setback;
use crate::peers::Peers;

const FILES_AT_ONCE: usize = 8;

pub async fn all(peers: &Peers, files: Vec<Located>, results: &dyn Results) -> Result<(), Setback> {
    let files = stream::iter(files).map(Ok);
    files.try_for_each_concurrent(FILES_AT_ONCE, |file| one(peers, file, results)).await
}

async fn one(peers: &Peers, file: Located, results: &dyn Results) -> Result<(), Setback> {
    let written_rows = file.partition_stats.as_ref().map(|stats| stats.num_rows);
    let file: PartitionLocation =
        file.try_into().map_err(|cause| Error::internal(format!("A result: {cause}.")))?;
    let (worker, partition) = (&file.executor_meta, &file.partition_id);
    if written_rows == Some(0) {
        return Ok(());
    }
    let lost = |cause: String| {
        let (host, port) = (&worker.host, worker.port);
        Setback::Spoilt(format!("a result could not be read from {host}:{port} ({cause})"))
    };
    let open = async {
        let mut client = peers.client(&worker.host, worker.port).await?;
        client.fetch_partition(&worker.id, partition, file.file_id, file.layout(), false).await
    };
    let mut batches = open.await.map_err(|cause| lost(cause.to_string()))?;
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await.map_err(|cause| lost(cause.to_string()))? {
        rows += batch.num_rows() as i64;
        results.push(partition.partition_id, batch)?;
    }
    // Ballista's reader takes a file that ends early for a whole one.
    if written_rows != Some(rows) {
        return Err(lost("rows are missing".into()));
    }
    Ok(())
}
