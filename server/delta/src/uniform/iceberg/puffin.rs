//! A deletion vector in Iceberg's Puffin format.
//!
//! Delta's own files of vectors lack Puffin's footer, which pyiceberg goes by. It also applies every
//! vector in a file, superseded ones too, so each file holds one.

use bytes::Bytes;
use deltawire_types::Result;
use roaring::RoaringTreemap;
use serde_json::json;

use crate::deletion_vector;

const MAGIC: &[u8] = b"PFA1";
const NO_FLAGS: [u8; 4] = [0; 4];
/// The id of the column `_pos`.
const POSITION_ID: i32 = 2_147_483_645;

pub(super) struct Puffin {
    pub(super) file: Bytes,
    /// Where the vector lies.
    pub(super) offset: usize,
    pub(super) length: usize,
}

pub(super) fn encode(data_file: &str, rows: RoaringTreemap) -> Result<Puffin> {
    let cardinality = rows.len().to_string();
    let blob = deletion_vector::framed(rows)?;
    let (offset, length) = (MAGIC.len(), blob.len());
    let footer = json!({"blobs": [{
        "type": "deletion-vector-v1",
        "fields": [POSITION_ID],
        "snapshot-id": -1,
        "sequence-number": -1,
        "offset": offset,
        "length": length,
        "properties": {"referenced-data-file": data_file, "cardinality": cardinality},
    }]});
    let footer = footer.to_string();
    let size = (footer.len() as u32).to_le_bytes();
    let file = [MAGIC, &blob, MAGIC, footer.as_bytes(), &size, &NO_FLAGS, MAGIC].concat();
    Ok(Puffin { file: file.into(), offset, length })
}
