//! Deletion vectors: the rows of a data file that no longer belong to the table.
//!
//! A vector file is a version byte and then, for each vector, its size, its bitmap and a CRC-32.

use std::collections::BTreeMap;
use std::fmt::Display;

use deltawire_storage::Store;
use deltawire_types::{Error, ErrorKind, Result};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::value::{RawValue, to_raw_value};
use uuid::Uuid;

use crate::actions::{Add, DeletionVectorDescriptor};
use crate::scan::{damaged, read_failed};

const FILE_VERSION: u8 = 1;
const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// An older layout: a count, then each 32-bit bitmap with its size.
const NATIVE_MAGIC: u32 = 1_681_511_376;
const FRAME_BYTES: usize = 8;
const ENCODED_UUID_LENGTH: usize = 20;

/// The indexes of the deleted rows.
pub async fn read(table: &Store, vector: &DeletionVectorDescriptor) -> Result<RoaringTreemap> {
    let path = file_path(table, vector)?;
    let name = match &path {
        Some(path) => table.locate(path).to_string(),
        None => format!("{}/_delta_log", table.location()),
    };
    let size = usize::try_from(vector.size_in_bytes).map_err(|_| wrong_size(&name))?;
    let rows = match &path {
        Some(path) => {
            let start = u64::try_from(vector.offset.unwrap_or(1)).map_err(|_| wrong_size(&name))?;
            let framed =
                table.objects().get_range(path, start..start + (size + FRAME_BYTES) as u64).await;
            decode(unframe(&framed.map_err(|cause| read_failed(&name, cause))?, size, &name)?)
        }
        None => {
            let padded = decode_z85(&vector.path_or_inline_dv).unwrap_or_default();
            decode(padded.get(..size).ok_or_else(|| wrong_size(&name))?)
        }
    };
    let rows = rows.ok_or_else(|| damaged(&name, "a deletion vector in it is not a bitmap"))?;
    if i64::try_from(rows.len()) != Ok(vector.cardinality) {
        return Err(mismatch("DELTA_DELETION_VECTOR_CARDINALITY_MISMATCH", "row count", &name));
    }
    Ok(rows)
}

/// Writes the vectors into one new file beside the table's data, and describes each.
pub async fn write(
    table: &Store,
    vectors: impl IntoIterator<Item = RoaringTreemap>,
) -> Result<Vec<DeletionVectorDescriptor>> {
    let id = Uuid::new_v4();
    let mut file = vec![FILE_VERSION];
    let mut descriptors = Vec::new();
    for rows in vectors {
        let cardinality = i64::try_from(rows.len()).map_err(too_large)?;
        let vector = framed(rows)?;
        descriptors.push(DeletionVectorDescriptor {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(i32::try_from(file.len()).map_err(too_large)?),
            size_in_bytes: i32::try_from(vector.len() - FRAME_BYTES).map_err(too_large)?,
            cardinality,
        });
        file.extend(vector);
    }
    if !descriptors.is_empty() {
        table.put(&table.path(&file_name(id))?, file.into()).await?;
    }
    Ok(descriptors)
}

/// A vector's size, its bitmap and its checksum. Iceberg stores the same bytes.
pub(crate) fn framed(mut rows: RoaringTreemap) -> Result<Vec<u8>> {
    rows.optimize();
    let mut bitmap = PORTABLE_MAGIC.to_le_bytes().to_vec();
    rows.serialize_into(&mut bitmap).map_err(|cause| Error::internal(cause.to_string()))?;
    let size = i32::try_from(bitmap.len()).map_err(too_large)?;
    Ok([&size.to_be_bytes()[..], &bitmap, &crc32fast::hash(&bitmap).to_be_bytes()].concat())
}

/// The action that gives a file of `rows` rows, deleted ones included, another vector.
pub fn attach(file: Add, vector: DeletionVectorDescriptor, rows: u64) -> Add {
    // Raw values, as decimal bounds would lose digits in a parsed number.
    let known = file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
    let mut stats: BTreeMap<&str, Box<RawValue>> = known.unwrap_or_default();
    stats.extend(to_raw_value(&rows).map(|rows| ("numRecords", rows)));
    stats.extend(to_raw_value(&false).map(|is_tight| ("tightBounds", is_tight)));
    let stats = serde_json::to_string(&stats).ok();
    Add { stats, deletion_vector: Some(vector), data_change: true, ..file }
}

/// The file that holds the vector, unless the log itself does.
pub fn file_path(table: &Store, vector: &DeletionVectorDescriptor) -> Result<Option<Path>> {
    let text = &vector.path_or_inline_dv;
    let beside_the_table = || {
        let (folder, id) = text.split_at_checked(text.len().checked_sub(ENCODED_UUID_LENGTH)?)?;
        Some(format!("{folder}/{}", file_name(Uuid::from_slice(&decode_z85(id)?).ok()?)))
    };
    match vector.storage_type.as_str() {
        "i" => Ok(None),
        "p" => table.resolve(text).map(Some),
        "u" => {
            let relative = beside_the_table().ok_or_else(|| {
                let log = format!("{}/_delta_log", table.location());
                damaged(log, format_args!("'{text}' does not name a deletion vector"))
            })?;
            table.path(&relative).map(Some)
        }
        other => Err(Error::unsupported(format_args!("deletion vectors stored as '{other}'"))),
    }
}

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

/// The `z85` crate gives a last group that begins with `#` a meaning that the standard lacks.
fn decode_z85(text: &str) -> Option<Vec<u8>> {
    let (groups, rest) = text.as_bytes().as_chunks::<5>();
    let standard = rest.is_empty() && groups.iter().all(|[first, ..]| *first != b'#');
    standard.then(|| z85::decode(text).ok()).flatten()
}

fn unframe<'a>(framed: &'a [u8], size: usize, name: &str) -> Result<&'a [u8]> {
    let (bitmap, checksum) = framed
        .split_first_chunk()
        .filter(|(stated, _)| u32::from_be_bytes(**stated) as usize == size)
        .and_then(|(_, rest)| rest.split_at_checked(size))
        .ok_or_else(|| wrong_size(name))?;
    if checksum != crc32fast::hash(bitmap).to_be_bytes() {
        return Err(mismatch("DELTA_DELETION_VECTOR_CHECKSUM_MISMATCH", "checksum", name));
    }
    Ok(bitmap)
}

fn decode(mut bytes: &[u8]) -> Option<RoaringTreemap> {
    match take_u32(&mut bytes)? {
        PORTABLE_MAGIC => RoaringTreemap::deserialize_from(bytes).ok(),
        NATIVE_MAGIC => {
            let bitmaps = (0..take_u32(&mut bytes)?).map(|high| {
                let size = take_u32(&mut bytes)? as usize;
                Some((high, RoaringBitmap::deserialize_from(bytes.split_off(..size)?).ok()?))
            });
            Some(RoaringTreemap::from_bitmaps(bitmaps.collect::<Option<Vec<_>>>()?))
        }
        _ => None,
    }
}

fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn too_large(_: std::num::TryFromIntError) -> Error {
    Error::unsupported("a file of deletion vectors larger than 2 GB")
}

fn wrong_size(file: &str) -> Error {
    mismatch("DELTA_DELETION_VECTOR_SIZE_MISMATCH", "size", file)
}

fn mismatch(condition: &'static str, what: &str, file: impl Display) -> Error {
    let message = format!("A deletion vector in {file} is damaged: its {what} is wrong.");
    Error::new(ErrorKind::Execution, condition, "XXKDS", message)
}

#[cfg(test)]
mod tests {
    use deltawire_storage::{Location, Storage};

    use super::*;

    fn store(folder: &tempfile::TempDir) -> Store {
        Storage::new().store(&Location::parse(folder.path().to_str().unwrap()).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn vectors_are_read_from_every_kind_of_storage() {
        let folder = tempfile::tempdir().unwrap();
        let table = store(&folder);
        let rows: [RoaringTreemap; 2] = [(0..70_000).collect(), [3, 1 << 40].into()];
        let written = write(&table, rows.clone()).await.unwrap();
        assert_eq!(read(&table, &written[0]).await.unwrap(), rows[0]);

        let path = file_path(&table, &written[1]).unwrap().unwrap();
        let mut vector = written[1].clone();
        (vector.storage_type, vector.path_or_inline_dv) =
            ("p".into(), table.locate(&path).to_uri());
        assert_eq!(read(&table, &vector).await.unwrap(), rows[1]);

        let file = table.read(&path).await.unwrap().unwrap();
        let mut bitmap = file[vector.offset.take().unwrap() as usize + 4..file.len() - 4].to_vec();
        bitmap.resize(bitmap.len().next_multiple_of(4), 0);
        (vector.storage_type, vector.path_or_inline_dv) = ("i".into(), z85::encode(bitmap));
        assert_eq!(read(&table, &vector).await.unwrap(), rows[1]);
    }

    #[tokio::test]
    async fn damage_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let table = store(&folder);
        let good = write(&table, [[1, 5].into()]).await.unwrap().remove(0);
        let condition = async |vector| read(&table, &vector).await.unwrap_err().condition();
        for size_in_bytes in [-1, 3, i32::MAX] {
            let vector = DeletionVectorDescriptor { size_in_bytes, ..good.clone() };
            assert_eq!(condition(vector).await, "DELTA_DELETION_VECTOR_SIZE_MISMATCH");
        }
        let vector = DeletionVectorDescriptor { cardinality: 3, ..good.clone() };
        assert_eq!(condition(vector).await, "DELTA_DELETION_VECTOR_CARDINALITY_MISMATCH");

        let path = file_path(&table, &good).unwrap().unwrap();
        let mut file = table.read(&path).await.unwrap().unwrap().to_vec();
        file[20] ^= 1;
        table.put(&path, file.into()).await.unwrap();
        assert_eq!(condition(good.clone()).await, "DELTA_DELETION_VECTOR_CHECKSUM_MISMATCH");
        table.delete(&path).await.unwrap();
        assert_eq!(condition(good).await, "FAILED_READ_FILE.FILE_NOT_EXIST");
    }
}
