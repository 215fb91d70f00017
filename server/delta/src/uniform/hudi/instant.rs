//! Instants, which are times in milliseconds that no two writes share, and the names that hold them.

use chrono::{TimeDelta, Utc};
use deltawire_storage::{Put, Store};
use deltawire_types::{Result, StructType};
use object_store::path::Path;
use uuid::Uuid;

/// Marks the first field of a write's schema. It never goes to the log.
const INSTANT_KEY: &str = "delta.hudiInstant";
const WRITE_TOKEN: &str = "_0-0-0_";
const EXTENSION: &str = ".parquet";

/// Dropping it frees the instant, unless a commit has made use of that.
#[derive(Debug)]
pub(crate) struct Reservation {
    store: Store,
    instant: String,
    pub(crate) is_used: bool,
}

impl Reservation {
    pub(crate) async fn new(store: &Store) -> Result<Self> {
        let mut time = Utc::now();
        loop {
            let instant = time.format("%Y%m%d%H%M%S%3f").to_string();
            let owner = Uuid::new_v4().to_string().into();
            if store.put_if_absent(&marker(store, &instant)?, owner).await? == Put::Created {
                let reserved = Self { store: store.clone(), instant, is_used: false };
                if store.head(&completed(store, &reserved.instant)?).await?.is_none() {
                    return Ok(reserved);
                }
            }
            time += TimeDelta::milliseconds(1);
        }
    }

    pub(crate) fn instant(&self) -> &str {
        &self.instant
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if !self.is_used
            && let Ok(path) = marker(&self.store, &self.instant)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let store = self.store.clone();
            runtime.spawn(async move { store.delete(&path).await });
        }
    }
}

pub(super) fn marker(store: &Store, instant: &str) -> Result<Path> {
    store.path(&format!(".hoodie/.delta/{instant}.reserved"))
}

pub(super) fn completed(store: &Store, instant: &str) -> Result<Path> {
    store.path(&format!(".hoodie/{instant}.replacecommit"))
}

/// A schema whose files get their names from [`file_name`].
pub(crate) fn with_instant(schema: &StructType, instant: &str) -> StructType {
    let mut fields = schema.fields.to_vec();
    if let Some(first) = fields.first_mut() {
        first.metadata.insert(INSTANT_KEY.into(), instant.into());
    }
    fields.into_iter().collect()
}

/// `None` unless the schema is from [`with_instant`].
pub(crate) fn file_name(schema: &StructType, stem: &str) -> Option<String> {
    let instant = schema.fields.first()?.metadata.get(INSTANT_KEY)?.as_str()?;
    Some(format!("{stem}{WRITE_TOKEN}{instant}{EXTENSION}"))
}

pub(crate) fn instant_in(path: &str) -> Option<&str> {
    let (_, instant) = path.strip_suffix(EXTENSION)?.rsplit_once(WRITE_TOKEN)?;
    instant.bytes().all(|it| it.is_ascii_digit()).then_some(instant)
}
