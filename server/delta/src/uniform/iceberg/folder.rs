//! The `metadata` folder of a table, and the names in it.

use bytes::Bytes;
use deltawire_storage::{Location, Put, Store};
use deltawire_types::{Error, Result};
use object_store::path::Path;
use uuid::Uuid;

use super::metadata::TableMetadata;
use crate::uniform::conversion_failed;

pub(crate) const FOLDER: &str = "metadata";
/// Names the newest metadata for readers that have no catalog.
const HINT: &str = "version-hint.text";
const MOST_ROUNDS: usize = 100;

pub(super) struct Folder {
    pub(super) store: Store,
    /// The table's place, spelt as its metadata has it.
    pub(super) root: Location,
}

/// The files besides the metadata itself. Their names hold the number that they were written for.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    List,
    Manifest,
    Vector,
}

impl Kind {
    const ALL: [Self; 3] = [Self::List, Self::Manifest, Self::Vector];

    fn affixes(self) -> (&'static str, &'static str) {
        match self {
            Self::List => ("list-", ".avro"),
            Self::Manifest => ("manifest-", ".avro"),
            Self::Vector => ("deletes-", ".puffin"),
        }
    }

    pub(super) fn new_name(self, number: i64) -> String {
        let (prefix, suffix) = self.affixes();
        format!("{prefix}{number}-{}{suffix}", Uuid::new_v4())
    }

    pub(super) fn number_in(name: &str) -> Option<i64> {
        Self::ALL.into_iter().map(Self::affixes).find_map(|(prefix, suffix)| {
            name.strip_prefix(prefix)?.strip_suffix(suffix)?.split_once('-')?.0.parse().ok()
        })
    }
}

pub(super) fn metadata_name(number: i64) -> String {
    format!("v{number}.metadata.json")
}

pub(super) fn metadata_number(name: &str) -> Option<i64> {
    name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok()
}

pub(super) fn name_in(uri: &str) -> &str {
    uri.rsplit('/').next().unwrap_or(uri)
}

impl Folder {
    pub(super) fn of(table: &Store) -> Self {
        Self { store: table.clone(), root: table.location().clone() }
    }

    /// False if `location` is another place, as it is in a table that was copied or moved.
    pub(super) fn adopt_spelling(&mut self, location: &str) -> bool {
        let same = Location::parse(location).ok().filter(|it| *it == self.root);
        same.map(|root| self.root = root).is_some()
    }

    pub(super) fn uri(&self, name: &str) -> String {
        format!("{}/{FOLDER}/{name}", self.root)
    }

    /// Only the last part of `uri` counts, so no metadata can lead outside this folder.
    pub(super) fn path(&self, uri: &str) -> Result<Path> {
        self.store.path(&format!("{FOLDER}/{}", name_in(uri)))
    }

    pub(super) async fn read(&self, uri: &str) -> Result<Bytes> {
        let content = self.store.read(&self.path(uri)?).await?;
        content.ok_or_else(|| conversion_failed(format!("{uri} is gone.")))
    }

    /// The highest number, or 0, and its metadata unless that is damaged.
    pub(super) async fn newest(&self) -> Result<(i64, Option<TableMetadata>)> {
        for _ in 0..MOST_ROUNDS {
            let Some(number) = self.numbers().await?.pop() else { return Ok((0, None)) };
            if let Some(json) = self.store.read(&self.path(&metadata_name(number))?).await? {
                return Ok((number, serde_json::from_slice(&json).ok()));
            }
        }
        Err(self.kept_changing())
    }

    pub(super) async fn claim(&self, number: i64, metadata: &TableMetadata) -> Result<Put> {
        let json = serde_json::to_vec(metadata).map_err(|it| Error::internal(it.to_string()))?;
        self.store.put_if_absent(&self.path(&metadata_name(number))?, json.into()).await
    }

    /// For a hint that a crash may have left behind.
    pub(super) async fn mend_hint(&self, newest: i64) -> Result<()> {
        if self.store.read(&self.path(HINT)?).await? == Some(newest.to_string().into()) {
            return Ok(());
        }
        self.hint_at(newest).await.map(drop)
    }

    /// Another server may have put a newer hint before ours, so this goes on until ours is the
    /// newest. Returns the numbers of all metadata files.
    pub(super) async fn hint_at(&self, mut number: i64) -> Result<Vec<i64>> {
        for _ in 0..MOST_ROUNDS {
            self.store.put(&self.path(HINT)?, number.to_string().into()).await?;
            let numbers = self.numbers().await?;
            match numbers.last() {
                Some(newest) if *newest > number => number = *newest,
                _ => return Ok(numbers),
            }
        }
        Err(self.kept_changing())
    }

    /// In ascending order.
    async fn numbers(&self) -> Result<Vec<i64>> {
        let files = self.store.list_after(&self.store.path(FOLDER)?, &self.path("v")?).await?;
        let numbers = files.iter().filter_map(|file| metadata_number(file.location.filename()?));
        let mut numbers: Vec<_> = numbers.collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn kept_changing(&self) -> Error {
        conversion_failed(format!("{} kept changing.", self.uri("")))
    }
}
