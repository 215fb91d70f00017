//! UniForm: metadata of other table formats over the same Parquet files.
//!
//! `compat` holds the rules that keep a table fit for that. Each commit is followed by a conversion,
//! which brings the other metadata from wherever it stands to the newest version.

pub(crate) mod compat;
pub(crate) mod hudi;
pub(crate) mod iceberg;
pub(crate) mod nested_ids;

use std::time::Duration;

use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;

pub use self::compat::{Compat, UPGRADE_OPERATION};
pub use self::iceberg::Converted;
use crate::errors::task_failed;
use crate::log::read_commit_info;
use crate::{Definition, Properties, Snapshot, Table};

pub(crate) const FORMATS: &str = "delta.universalFormat.enabledFormats";
const ICEBERG: &str = "iceberg";
const HUDI: &str = "hudi";
const CONVERSION_FAILED: &str = "DELTA_UNIVERSAL_FORMAT_CONVERSION_FAILED";
/// The pause before each is twice the last, from one second on.
const RETRIES: u32 = 10;

/// What one server knows about the conversion of a table.
#[derive(Debug, Default)]
pub(crate) struct Conversions {
    /// Held while one runs.
    pub(crate) running: tokio::sync::Mutex<iceberg::Contents>,
    outcome: Mutex<Outcome>,
}

#[derive(Debug, Default)]
struct Outcome {
    /// The last version that [`Table::may_lag`] was asked about.
    examined: Option<i64>,
    failure: Option<Error>,
    is_retrying: bool,
}

impl<'a> Properties<'a> {
    fn other_formats(self) -> impl Iterator<Item = &'a str> {
        let listed = self.get(FORMATS).unwrap_or_default().split(',').map(str::trim);
        listed.filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case("false"))
    }

    fn has_format(self, format: &str) -> bool {
        self.other_formats().any(|name| name.eq_ignore_ascii_case(format))
    }

    /// The formats that the table asks each writer for, and that we don't write.
    pub(crate) fn unwritten_formats(self) -> impl Iterator<Item = &'a str> {
        let is_written =
            |name: &str| [ICEBERG, HUDI].iter().any(|it| it.eq_ignore_ascii_case(name));
        self.other_formats().filter(move |name| !is_written(name))
    }
}

impl Definition {
    /// Whether each commit is also written as Iceberg metadata.
    pub fn has_iceberg(&self) -> bool {
        self.properties().has_format(ICEBERG)
    }

    pub fn has_hudi(&self) -> bool {
        self.properties().has_format(HUDI)
    }

    pub(crate) fn has_uniform(&self) -> bool {
        self.properties().other_formats().next().is_some()
    }
}

impl Table {
    /// Brings the other formats up to the newest version. It ends even if nobody waits for it, and
    /// after a failure it is tried again in the background.
    pub async fn convert(&self) -> Result<()> {
        let table = self.clone();
        let work = async move {
            let outcome = table.convert_once().await;
            if outcome.is_err() {
                table.retry_later();
            }
            outcome
        };
        self.background().spawn(work).await.map_err(task_failed)?
    }

    /// Why this server's last conversion failed, if it did.
    pub fn conversion_failure(&self) -> Option<Error> {
        self.shared.conversions.outcome.lock().failure.clone()
    }

    /// Whether a crash or another writer may have left `latest` unconverted. True once a version.
    pub fn may_lag(&self, latest: &Snapshot) -> bool {
        let version = Some(latest.version);
        latest.definition.has_uniform()
            && std::mem::replace(&mut self.shared.conversions.outcome.lock().examined, version)
                != version
    }

    /// Converts in the background, unless the table's other formats are another engine's to keep,
    /// or it is a copy that nobody has written to.
    pub fn catch_up_later(self) {
        self.background().clone().spawn(async move {
            let latest = self.require_latest().await?;
            let info = read_commit_info(self.store(), latest.version).await?.unwrap_or_default();
            let is_ours = info.text("engineInfo").is_some_and(|it| it.starts_with("deltawire/"));
            let is_first = is_ours && !iceberg::has_metadata(self.store()).await?;
            if is_first || latest.iceberg().await?.is_some() {
                self.convert().await?;
            }
            Ok::<_, Error>(())
        });
    }

    async fn convert_once(&self) -> Result<()> {
        let conversions = &self.shared.conversions;
        let mut contents = conversions.running.lock().await;
        let work = async {
            match self.latest().await? {
                Some(latest) if latest.definition.has_hudi() => hudi::convert(&latest).await,
                Some(_) => iceberg::convert(self, &mut contents).await,
                None => Ok(()),
            }
        };
        let outcome = work.await.map_err(|cause| {
            let (table, cause) = (self.location(), cause.message());
            conversion_failed(format!("The UniForm metadata of {table} is out of date: {cause}"))
        });
        if let Err(error) = &outcome {
            tracing::error!(%error, "a UniForm conversion failed");
        }
        conversions.outcome.lock().failure = outcome.clone().err();
        outcome
    }

    fn retry_later(self) {
        if std::mem::replace(&mut self.shared.conversions.outcome.lock().is_retrying, true) {
            return;
        }
        tokio::spawn(async move {
            for retry in 0..RETRIES {
                tokio::time::sleep(Duration::from_secs(1 << retry)).await;
                if self.conversion_failure().is_none() || self.convert_once().await.is_ok() {
                    break;
                }
            }
            self.shared.conversions.outcome.lock().is_retrying = false;
        });
    }
}

fn conversion_failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, CONVERSION_FAILED, "KD00E", message)
}
