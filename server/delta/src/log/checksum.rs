//! Version checksums: a summary of each version, which readers may check or start from.

use deltawire_types::{Error, Result};
use serde::Serialize;

use super::listing::LOG_FOLDER;
use crate::Snapshot;
use crate::actions::{DomainMetadata, Metadata, Protocol, Txn};

/// Longer lists are left out, so that a commit's cost does not grow with them.
const LONGEST_LIST: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Checksum<'a> {
    txn_id: &'a str,
    table_size_bytes: i64,
    num_files: usize,
    num_metadata: u8,
    num_protocol: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    in_commit_timestamp_opt: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    set_transactions: Option<Vec<&'a Txn>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    domain_metadata: Option<Vec<&'a DomainMetadata>>,
    metadata: &'a Metadata,
    protocol: &'a Protocol,
}

pub(super) async fn write_checksum(
    snapshot: &Snapshot,
    txn_id: &str,
    in_commit_timestamp: Option<i64>,
) -> Result<()> {
    // Where they expire, the list depends on when it is read.
    let lists_txns = snapshot.txns.len() <= LONGEST_LIST
        && snapshot.properties().txn_retention_millis()?.is_none();
    let lists_domains = snapshot.domains.len() <= LONGEST_LIST;
    let checksum = Checksum {
        txn_id,
        table_size_bytes: snapshot.size_in_bytes(),
        num_files: snapshot.num_files(),
        num_metadata: 1,
        num_protocol: 1,
        in_commit_timestamp_opt: in_commit_timestamp,
        set_transactions: lists_txns.then(|| snapshot.txns().collect()),
        domain_metadata: lists_domains.then(|| snapshot.domains().collect()),
        metadata: snapshot.metadata(),
        protocol: snapshot.protocol(),
    };
    let mut line = serde_json::to_vec(&checksum)
        .map_err(|cause| Error::internal(format!("A checksum has no JSON form: {cause}")))?;
    line.push(b'\n');
    let (store, version) = (snapshot.store(), snapshot.version());
    store
        .put_expendable(&store.path(&format!("{LOG_FOLDER}/{version:020}.crc"))?, line.into())
        .await
}
