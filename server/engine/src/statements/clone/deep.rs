//! A deep clone's own copies of its source's files.
//!
//! Each copy gets a fresh name, so it never overwrites a file of an older version, and a tag that
//! names its original, by which a later clone knows that it is there.

use std::collections::HashMap;

use deltawire_delta::actions::{Action, Add};
use deltawire_delta::scan::{blame_vacuum, read_failed};
use deltawire_delta::{Snapshot, Transaction, deletion_vector};
use deltawire_storage::{Store, encode_uri_path};
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use uuid::Uuid;

const ORIGINAL_TAG: &str = "deltawire.clonedFrom.v1";
const PARALLEL_COPIES: usize = 8;
const VECTORS_PER_FILE: usize = 1024;

#[derive(Default)]
pub(super) struct Changes {
    pub copied: Amount,
    pub removed: Amount,
}

#[derive(Default)]
pub(super) struct Amount {
    pub files: u64,
    pub bytes: u64,
}

/// An original's URI, size and time of modification.
type Original = (String, i64, i64);

/// Makes the transaction's table hold what `source` holds.
pub(super) async fn copy_new_files(
    source: &Snapshot,
    transaction: &mut Transaction,
) -> Result<Changes> {
    let (from, to) = (source.store(), &transaction.table().store().clone());
    let mut removed = Vec::new();
    let mut copies: HashMap<Original, Add> = HashMap::new();
    for add in transaction.snapshot().into_iter().flat_map(|old| old.files()) {
        let tag = add.tags.as_ref().and_then(|tags| tags.get(ORIGINAL_TAG)?.clone());
        // A shallow clone of a deep clone has its tags, but not its files.
        match tag.filter(|_| is_inside(to, &add)) {
            Some(uri) => removed.extend(copies.insert((uri, add.size, add.modification_time), add)),
            None => removed.push(add),
        }
    }

    // Their vectors are still the source's.
    let mut added = Vec::new();
    let mut to_copy = Vec::new();
    for mut add in source.files() {
        let uri = from.location().resolve(&add.path)?.to_uri();
        let path = match copies.remove(&(uri.clone(), add.size, add.modification_time)) {
            Some(copy) if same_rows_deleted((from, &add), (to, &copy)).await? => continue,
            Some(copy) => {
                let path = copy.path.clone();
                removed.push(copy);
                path
            }
            None => {
                let path = fresh_path(from, &add)?;
                transaction.own_file(&path);
                to_copy.push((from.resolve(&add.path)?, to.resolve(&path)?, add.size));
                path
            }
        };
        add.tags.get_or_insert_default().insert(ORIGINAL_TAG.into(), Some(uri));
        added.push(Add { path, data_change: true, ..add });
    }
    removed.extend(copies.into_values());

    let changes = Changes {
        copied: Amount {
            files: to_copy.len() as u64,
            bytes: to_copy.iter().map(|(_, _, size)| size.unsigned_abs()).sum(),
        },
        removed: Amount { files: removed.len() as u64, bytes: Add::total_size(&removed) },
    };
    transaction.remove_files(removed, true)?;
    let copy = |(original, copy, _)| async move { copy_file(from, &original, to, &copy).await };
    // Every copy ends before an error is returned, so that none appears after the clean-up.
    let outcomes: Vec<_> =
        stream::iter(to_copy).map(copy).buffered(PARALLEL_COPIES).collect().await;
    outcomes.into_iter().collect::<Result<()>>()?;
    copy_vectors(from, &mut added, transaction).await?;
    added.into_iter().try_for_each(|add| transaction.push(Action::Add(add)))?;
    Ok(changes)
}

fn is_inside(table: &Store, add: &Add) -> bool {
    table.resolve(&add.path).is_ok_and(|path| path.prefix_matches(table.root()))
}

/// In the same partition folder, unless the original lies outside the source's folder.
fn fresh_path(source: &Store, add: &Add) -> Result<String> {
    let folder = source.resolve(&add.path)?.parent().unwrap_or_default();
    let parts = folder.prefix_match(source.root()).into_iter().flatten();
    let folder: String = parts.map(|part| format!("{}/", part.as_ref())).collect();
    Ok(encode_uri_path(&format!("{folder}part-{}.parquet", Uuid::new_v4())))
}

async fn same_rows_deleted(left: (&Store, &Add), right: (&Store, &Add)) -> Result<bool> {
    Ok(match (&left.1.deletion_vector, &right.1.deletion_vector) {
        (None, None) => true,
        (Some(one), Some(other)) if one.cardinality == other.cardinality => {
            deletion_vector::read(left.0, one).await?
                == deletion_vector::read(right.0, other).await?
        }
        _ => false,
    })
}

async fn copy_vectors(
    from: &Store,
    files: &mut [Add],
    transaction: &mut Transaction,
) -> Result<()> {
    let to = transaction.table().store().clone();
    let mut vectors: Vec<_> =
        files.iter_mut().filter_map(|it| it.deletion_vector.as_mut()).collect();
    for group in vectors.chunks_mut(VECTORS_PER_FILE) {
        let reads: Vec<_> =
            group.iter().map(|vector| deletion_vector::read(from, vector)).collect();
        let rows: Vec<_> = stream::iter(reads).buffered(PARALLEL_COPIES).try_collect().await?;
        let written = deletion_vector::write(&to, rows).await?;
        if let Some(first) = written.first()
            && let Some(file) = deletion_vector::file_path(&to, first)?
        {
            transaction.own_file(&to.locate(&file).to_uri());
        }
        group.iter_mut().zip(written).for_each(|(vector, copy)| **vector = copy);
    }
    Ok(())
}

async fn copy_file(from: &Store, original: &Path, to: &Store, copy: &Path) -> Result<()> {
    let Err(cause) = to.copy_from(from, original, copy).await else { return Ok(()) };
    // The copy's error does not say which of the two files is at fault.
    Err(match from.objects().head(original).await {
        Ok(_) => cause,
        Err(cause) => blame_vacuum(from, read_failed(from.locate(original), cause)),
    })
}
