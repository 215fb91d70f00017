//! Writes the manifests of one snapshot, and keeps those of the last that nothing touched.
//!
//! A commit writes a list of all manifests, and one manifest again for each file that it removes. So
//! both are kept near the square root of the number of files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use deltawire_types::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::avro::FileSchema;
use super::changes::Changes;
use super::entry::{self, Content, Described, Entry, Status};
use super::folder::{Folder, Kind};
use super::manifest::{Manifest, Origin, list_schema, read_entries, read_list};
use super::metadata::{SnapshotEntry, TableMetadata};
use super::schema::Layout;
use super::{puffin, statistics};
use crate::actions::Add;
use crate::transaction::stored_rows;
use crate::uniform::{Compat, conversion_failed};
use crate::{Snapshot, deletion_vector};

const MANIFEST_ENTRIES: (usize, usize) = (128, 4096);
/// So many manifests that are less than half full are merged.
const MOST_SMALL_MANIFESTS: usize = 12;
const PARALLEL_REQUESTS: usize = 8;

/// For each manifest that was seen, the sorted digests of its data files.
#[derive(Debug, Default)]
pub(crate) struct Contents(HashMap<String, Vec<u64>>);

pub(super) struct Draft<'a> {
    pub(super) folder: &'a Folder,
    pub(super) layout: &'a Layout,
    pub(super) target: &'a Snapshot,
    pub(super) number: i64,
    contents: &'a mut Contents,
    snapshot_id: i64,
    /// The most entries in a manifest.
    capacity: usize,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    manifests: Vec<Manifest>,
    /// The entries of the next manifest, by [`Content`].
    pending: [Vec<Entry>; 2],
    unsent: Vec<(Path, Bytes)>,
    written: Vec<Path>,
    /// When the data files that stay, but are described again, were added.
    restated: HashMap<String, (i64, i64)>,
    /// The counts of the snapshot's summary.
    counts: BTreeMap<&'static str, i64>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        folder: &'a Folder,
        layout: &'a Layout,
        target: &'a Snapshot,
        number: i64,
        contents: &'a mut Contents,
    ) -> Self {
        let (least, most) = MANIFEST_ENTRIES;
        let capacity = (3 * target.num_files().isqrt() / 2).clamp(least, most);
        let (snapshot_id, progress) = (rand::random_range(1..i64::MAX), Progress::default());
        Self { folder, layout, target, number, contents, snapshot_id, capacity, progress }
    }

    /// A path of the Delta log as Iceberg spells it, which escapes nothing.
    pub(super) fn data_uri(&self, path: &str) -> Result<String> {
        Ok(self.folder.root.resolve(path)?.to_string())
    }

    /// Describes every file.
    pub(super) async fn rebuild(&mut self, has_parent: bool) -> Result<SnapshotEntry> {
        let schema = entry::schema(self.layout)?;
        self.add(self.target.files(), &schema).await?;
        let operation = if has_parent { "overwrite" } else { "append" };
        self.finish(operation, &schema, &list_schema(self.layout.compat)?).await
    }

    pub(super) async fn update(
        &mut self,
        base: &TableMetadata,
        changes: Changes,
    ) -> Result<SnapshotEntry> {
        let (schema, of_list) = (entry::schema(self.layout)?, list_schema(self.layout.compat)?);
        let list = &base.current()?.manifest_list;
        let mut manifests = read_list(self.folder, list, Some(&of_list)).await?;
        manifests.retain(|manifest| manifest.files > 0);
        let mut chosen = self.small_ones(&manifests);
        if changes.touches_old_files {
            chosen.extend(self.holders(&manifests, &changes).await?);
        }
        let (rewritten, kept): (Vec<_>, _) =
            manifests.into_iter().partition(|it| chosen.contains(&it.uri));
        self.progress.manifests = kept;

        let (folder, schema) = (self.folder, &schema);
        let read = |it: Manifest| async move {
            read_entries(folder, &it.uri, Some(schema)).await.map(|entries| (it.content, entries))
        };
        let mut reads = stream::iter(rewritten).map(read).buffered(PARALLEL_REQUESTS).boxed();
        while let Some((content, entries)) = reads.try_next().await? {
            let entries = entries.into_iter().filter_map(|it| self.carry(it, content, &changes));
            let entries = entries.collect();
            self.push(content, entries, schema).await?;
        }
        self.add(changes.files.into_values().flatten(), schema).await?;

        let has = |key| self.progress.counts.contains_key(key);
        let takes_away = changes.touches_old_files && changes.changes_rows;
        let operation = match (has("added-data-files"), has("deleted-data-files")) {
            (true, _) | (_, true) if !changes.changes_rows => "replace",
            _ if !takes_away => "append",
            (false, _) if !has("removed-dvs") || has("added-dvs") => "delete",
            _ => "overwrite",
        };
        self.finish(operation, schema, &of_list).await
    }

    /// Deletes what was written, as far as it can, and starts again.
    pub(super) async fn discard(&mut self) {
        for path in std::mem::take(&mut self.progress).written {
            if self.folder.store.delete(&path).await.is_err() {
                break;
            }
        }
    }

    fn small_ones(&self, manifests: &[Manifest]) -> HashSet<String> {
        let of = |content| {
            let is_small = |it: &&Manifest| it.content == content && it.files < self.capacity / 2;
            let small: Vec<_> = manifests.iter().filter(is_small).map(|it| &it.uri).collect();
            if small.len() < MOST_SMALL_MANIFESTS { Vec::new() } else { small }
        };
        [Content::Data, Content::Deletes].into_iter().flat_map(of).cloned().collect()
    }

    /// The manifests that may speak of a changed file.
    async fn holders(&mut self, manifests: &[Manifest], changes: &Changes) -> Result<Vec<String>> {
        let (folder, known) = (self.folder, &mut self.contents.0);
        let uris = || manifests.iter().map(|it| it.uri.clone());
        let unknown: Vec<_> = uris().filter(|uri| !known.contains_key(uri)).collect();
        let read = |uri: String| async move {
            read_entries(folder, &uri, None).await.map(|entries| (uri, digests(&entries)))
        };
        let reads = stream::iter(unknown).map(read).buffer_unordered(PARALLEL_REQUESTS).boxed();
        known.extend(reads.try_collect::<Vec<_>>().await?);

        let changed: HashSet<_> = changes.files.keys().map(|uri| digest(uri)).collect();
        let overlaps = |held: &Vec<u64>| match changed.len() < held.len() {
            true => changed.iter().any(|file| held.binary_search(file).is_ok()),
            false => held.iter().any(|file| changed.contains(file)),
        };
        Ok(uris().filter(|uri| known.get(uri).is_some_and(overlaps)).collect())
    }

    /// What becomes of an entry of the last snapshot.
    fn carry(&mut self, entry: Entry, content: Content, changes: &Changes) -> Option<Entry> {
        match (changes.files.get(entry.data_uri()), content) {
            (None, _) => return Some(Entry { status: Status::Existing, ..entry }),
            (Some(Some(_)), Content::Data) => {
                let since = (entry.snapshot_id, entry.sequence_number);
                self.progress.restated.insert(entry.uri().to_owned(), since);
                return None;
            }
            (_, Content::Data) => self.count(["deleted-data-files", "deleted-records"], &entry),
            (_, Content::Deletes) => {
                self.count(["removed-dvs", "removed-position-deletes"], &entry);
            }
        }
        Some(Entry { status: Status::Deleted, snapshot_id: self.snapshot_id, ..entry })
    }

    async fn add(
        &mut self,
        mut files: impl Iterator<Item = Add> + Send,
        schema: &FileSchema,
    ) -> Result<()> {
        loop {
            let batch: Vec<_> = files.by_ref().take(self.capacity).collect();
            if batch.is_empty() {
                return Ok(());
            }
            let (mut data, mut vectors) = (Vec::new(), Vec::new());
            for (add, metrics) in batch.iter().zip(statistics::of(&batch, self.target.schema())?) {
                let uri = self.data_uri(&add.path)?;
                let described = Described { uri: &uri, add, layout: self.layout };
                let rows = match add.num_records() {
                    Some(rows) => rows,
                    None => stored_rows(self.target.store(), add).await?,
                };
                let file = described.data_file(rows.try_into().unwrap_or(i64::MAX), metrics)?;
                data.push(self.data_entry(self.new_entry(file), add));
                vectors.extend(self.vector_entry(&described).await?);
            }
            self.push(Content::Data, data, schema).await?;
            self.push(Content::Deletes, vectors, schema).await?;
        }
    }

    fn new_entry(&self, file: apache_avro::types::Value) -> Entry {
        let (snapshot_id, sequence_number) = (self.snapshot_id, self.target.version);
        Entry { status: Status::Added, snapshot_id, sequence_number, file }
    }

    fn data_entry(&mut self, mut entry: Entry, add: &Add) -> Entry {
        match self.progress.restated.remove(entry.uri()) {
            Some((snapshot_id, sequence_number)) => {
                entry = Entry { status: Status::Existing, snapshot_id, sequence_number, ..entry };
            }
            None => self.count(["added-data-files", "added-records"], &entry),
        }
        // Iceberg's row lineage takes this for the version that last changed a row.
        let version = add.default_row_commit_version.filter(|_| self.layout.compat == Compat::V3);
        let sequence_number = version.unwrap_or(entry.sequence_number).min(self.target.version);
        Entry { sequence_number, ..entry }
    }

    async fn vector_entry(&mut self, file: &Described<'_>) -> Result<Option<Entry>> {
        let Some(vector) = &file.add.deletion_vector else { return Ok(None) };
        if self.layout.compat != Compat::V3 {
            let message = "Only V3 has deletion vectors. Run REORG TABLE .. APPLY (PURGE).";
            return Err(conversion_failed(message));
        }
        let rows = deletion_vector::read(self.target.store(), vector).await?;
        let (puffin, uri) = (puffin::encode(file.uri, rows)?, self.new_uri(Kind::Vector));
        let entry = self.new_entry(file.vector(&uri, &puffin, vector.cardinality)?);
        self.count(["added-dvs", "added-position-deletes"], &entry);
        self.put(&uri, puffin.file).await?;
        Ok(Some(entry))
    }

    fn count(&mut self, keys: [&'static str; 2], entry: &Entry) {
        for (key, more) in keys.into_iter().zip([1, entry.rows()]) {
            let count = self.progress.counts.entry(key).or_default();
            *count = count.saturating_add(more);
        }
    }

    async fn push(
        &mut self,
        content: Content,
        more: Vec<Entry>,
        schema: &FileSchema,
    ) -> Result<()> {
        if self.progress.pending[content as usize].len() + more.len() > self.capacity {
            self.close(content, schema).await?;
        }
        self.progress.pending[content as usize].extend(more);
        Ok(())
    }

    /// Makes a manifest of the pending entries.
    async fn close(&mut self, content: Content, schema: &FileSchema) -> Result<()> {
        let entries = std::mem::take(&mut self.progress.pending[content as usize]);
        if entries.is_empty() {
            return Ok(());
        }
        let (uri, layout) = (self.new_uri(Kind::Manifest), self.layout);
        let origin = Origin {
            snapshot_id: self.snapshot_id,
            sequence_number: self.target.version,
            partition_fields: layout.partitions.len(),
        };
        let mut manifest = Manifest::of(uri.clone(), content, &entries, &origin);
        self.contents.0.insert(uri.clone(), digests(&entries));
        let properties = [
            ("schema", layout.schema(0).to_string()),
            ("partition-spec", layout.partition_fields().to_string()),
            ("partition-spec-id", "0".to_owned()),
            ("format-version", (layout.compat as i32).to_string()),
            ("content", if content == Content::Data { "data" } else { "deletes" }.to_owned()),
        ];
        let rows: Vec<_> = entries.into_iter().map(Entry::into_avro).collect();
        let file = schema.encode(&properties, &rows)?;
        manifest.set_length(file.len());
        self.progress.manifests.push(manifest);
        self.put(&uri, file).await
    }

    async fn finish(
        &mut self,
        operation: &str,
        schema: &FileSchema,
        of_list: &FileSchema,
    ) -> Result<SnapshotEntry> {
        self.close(Content::Data, schema).await?;
        self.close(Content::Deletes, schema).await?;
        let manifests = std::mem::take(&mut self.progress.manifests);
        let total = |content| {
            let of = || manifests.iter().filter(move |it| it.content == content);
            let files = of().map(|it| it.files).fold(0, usize::saturating_add);
            (files as i64, of().map(|it| it.rows).fold(0, i64::saturating_add))
        };
        let ((files, rows), (vectors, deleted)) = (total(Content::Data), total(Content::Deletes));
        let expected = self.target.num_files();
        if files != expected as i64 {
            return Err(conversion_failed(format!("It has {files} files, not {expected}.")));
        }
        let listed: HashSet<_> = manifests.iter().map(|it| &it.uri).collect();
        self.contents.0.retain(|uri, _| listed.contains(uri));

        let (uri, version) = (self.new_uri(Kind::List), self.target.version);
        let properties = [
            ("snapshot-id", self.snapshot_id.to_string()),
            ("sequence-number", version.to_string()),
            ("format-version", (self.layout.compat as i32).to_string()),
        ];
        let list = of_list.encode(&properties, manifests.iter().map(|it| &it.row))?;
        self.put(&uri, list).await?;
        self.send().await?;

        let totals = [
            ("total-data-files", files),
            ("total-records", rows),
            ("total-files-size", self.target.size_in_bytes()),
            ("total-delete-files", vectors),
            ("total-position-deletes", deleted),
            ("total-equality-deletes", 0),
            ("delta-version", version),
        ];
        let counts = std::mem::take(&mut self.progress.counts).into_iter().chain(totals);
        let counts = counts.map(|(key, count)| (key.to_owned(), count.to_string()));
        Ok(SnapshotEntry {
            snapshot_id: self.snapshot_id,
            sequence_number: version,
            manifest_list: uri,
            summary: counts.chain([("operation".to_owned(), operation.to_owned())]).collect(),
            ..SnapshotEntry::default()
        })
    }

    fn new_uri(&self, kind: Kind) -> String {
        self.folder.uri(&kind.new_name(self.number))
    }

    async fn put(&mut self, uri: &str, file: Bytes) -> Result<()> {
        self.progress.unsent.push((self.folder.path(uri)?, file));
        if self.progress.unsent.len() < PARALLEL_REQUESTS { Ok(()) } else { self.send().await }
    }

    async fn send(&mut self) -> Result<()> {
        let (store, unsent) = (&self.folder.store, std::mem::take(&mut self.progress.unsent));
        self.progress.written.extend(unsent.iter().map(|(path, _)| path.clone()));
        let puts = unsent.iter().map(|(path, file)| store.put(path, file.clone()));
        futures::future::join_all(puts).await.into_iter().collect()
    }
}

fn digest(uri: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    uri.hash(&mut hasher);
    hasher.finish()
}

fn digests(entries: &[Entry]) -> Vec<u64> {
    let live = entries.iter().filter(|entry| entry.is_live());
    let mut digests: Vec<_> = live.map(|entry| digest(entry.data_uri())).collect();
    digests.sort_unstable();
    digests
}
