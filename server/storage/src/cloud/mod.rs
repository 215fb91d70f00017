//! Stores across a network: S3, Azure and Google Cloud Storage through the clients of
//! `object_store`, and HDFS.

mod account;
mod clients;
mod conditional;
mod failure;
mod objects;
mod settings;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;

use deltawire_types::Result;
use object_store::ObjectStore;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::account::AwsAccount;
pub use self::conditional::OUTCOME_UNKNOWN;
use self::failure::Censor;
pub(crate) use self::settings::{Settings, misconfigured};
use crate::hdfs::Hdfs;
use crate::origin::Bucket;

/// Users can name any number of buckets, and each client holds connections.
const MOST_IDLE_CLIENTS: usize = 256;

/// The buckets in use.
#[derive(Default)]
pub(crate) struct Clouds {
    pub settings: Arc<Settings>,
    stores: Mutex<HashMap<Arc<Bucket>, Arc<CloudStore>>>,
}

pub(crate) struct CloudStore {
    bucket: Arc<Bucket>,
    settings: Arc<Settings>,
    client: Arc<dyn ObjectStore>,
    /// The same client, if it is one that has real folders and exact times.
    hdfs: Option<Hdfs>,
    censor: Arc<Censor>,
    /// Set once a put-if-absent was seen to leave an existing file alone.
    keeps_existing: OnceCell<()>,
}

impl Clouds {
    pub fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), stores: Mutex::default() }
    }

    pub fn store(&self, bucket: &Arc<Bucket>) -> Result<Arc<CloudStore>> {
        self.settings.check_account(bucket)?;
        if let Some(known) = self.stores.lock().get(bucket) {
            return Ok(Arc::clone(known));
        }
        let censor = Arc::new(self.settings.censor());
        let (client, hdfs) = self.settings.client(bucket, &censor)?;
        let store = Arc::new(CloudStore {
            keeps_existing: OnceCell::new_with(hdfs.is_some().then_some(())),
            client,
            hdfs,
            bucket: Arc::clone(bucket),
            settings: Arc::clone(&self.settings),
            censor,
        });
        let mut stores = self.stores.lock();
        if stores.len() >= MOST_IDLE_CLIENTS {
            stores.retain(|_, store| Arc::strong_count(store) > 1);
        }
        Ok(Arc::clone(stores.entry(Arc::clone(bucket)).or_insert(store)))
    }
}

impl CloudStore {
    pub fn has_folders(&self) -> bool {
        self.hdfs.is_some()
    }

    /// Refuses a spelling of this bucket that names another account.
    pub fn check_account(&self, bucket: &Bucket) -> Result<()> {
        self.settings.check_account(bucket)
    }
}

impl std::fmt::Debug for Clouds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Clouds")
    }
}
