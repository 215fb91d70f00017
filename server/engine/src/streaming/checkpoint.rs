//! The folder in which a stream keeps its place. docs/streaming.md has the format.

use std::collections::HashSet;
use std::fmt::Display;

use bytes::Bytes;
use deltawire_storage::{Location, Put, Store};
use deltawire_types::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::source::Offset;
use super::state::Saved;
use crate::access::{Access, Need};

const FORMAT: u32 = 1;
const METADATA: &str = "metadata";
const RUN: &str = "run";
const START: &str = "start";
const PLANNED: &str = "offsets";
const COMMITTED: &str = "commits";
const STATE: &str = "state";
/// After this many batches, the files that only earlier ones needed are deleted.
const BATCHES_BETWEEN_SWEEPS: i64 = 20;

pub(crate) struct Checkpoint {
    store: Store,
    run_id: Uuid,
}

/// Spark's has the id alone.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    id: String,
    deltawire_format: Option<u32>,
}

/// All that decides the output of a batch, written before it runs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Planned {
    pub time_millis: i64,
    pub late_millis: i64,
    pub watermark_millis: i64,
    pub starts: Vec<Offset>,
    pub ends: Vec<Offset>,
}

/// Written once the sink has the batch.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Committed {
    /// That of the next batch.
    pub watermark_millis: i64,
    pub sources: Vec<Option<Saved>>,
    pub operators: Vec<Saved>,
}

/// The last batch that was planned.
pub(super) struct Last {
    pub batch: i64,
    pub planned: Planned,
    pub is_committed: bool,
    /// The newest commit, which is this batch's or that of the one before.
    pub committed: Option<Committed>,
}

impl Checkpoint {
    pub(super) fn open(access: &Access, location: &Location, run_id: Uuid) -> Result<Self> {
        Ok(Self { store: access.store(location, Need::Modify)?, run_id })
    }

    /// The query's id, which a new checkpoint is given now.
    pub(super) async fn query_id(&self) -> Result<Uuid> {
        let mut found: Option<Metadata> = self.read(METADATA).await?;
        if found.is_none() {
            if !self.batches(PLANNED).await?.is_empty() {
                return Err(self.damaged("it has offsets, but no metadata"));
            }
            let new = Metadata { id: Uuid::new_v4().to_string(), deltawire_format: Some(FORMAT) };
            let _ = self.store.put_if_absent(&self.store.path(METADATA)?, json(&new)?).await?;
            found = self.read(METADATA).await?;
        }
        let Metadata { id, deltawire_format } =
            found.ok_or_else(|| self.damaged("it has no metadata"))?;
        let location = self.store.location();
        let message = match deltawire_format {
            Some(FORMAT) => return id.parse().map_err(|_| self.damaged("its id is no UUID")),
            Some(format) => format!(
                "The checkpoint {location} has format {format}, and this release of deltawire reads \
                 format {FORMAT}."
            ),
            None => format!(
                "Spark wrote the checkpoint {location}, and deltawire cannot go on from it. Use a new \
                 checkpoint, and set the source's option startingVersion to the reservoirVersion in \
                 the last file of {location}/offsets, once Spark has committed that batch."
            ),
        };
        Err(Error::analysis("STREAM_CHECKPOINT_FOREIGN", "42K03", message))
    }

    /// Takes the checkpoint from any run on another server, which stops before its next batch.
    pub(super) async fn claim(&self) -> Result<()> {
        self.store.put(&self.store.path(RUN)?, json(&self.run_id.to_string())?).await
    }

    pub(super) async fn check_claim(&self) -> Result<()> {
        match self.read::<String>(RUN).await? {
            Some(run) if run == self.run_id.to_string() => Ok(()),
            Some(_) => Err(self.taken()),
            None => Err(self.damaged("it was deleted while the query ran")),
        }
    }

    /// Where the sources start that were told to start at the present moment.
    pub(super) async fn start(&self) -> Result<Vec<Option<Offset>>> {
        Ok(self.read(START).await?.unwrap_or_default())
    }

    pub(super) async fn set_start(&self, offsets: &[Option<Offset>]) -> Result<()> {
        self.store.put(&self.store.path(START)?, json(&offsets)?).await
    }

    pub(super) async fn last(&self) -> Result<Option<Last>> {
        let planned = self.batches(PLANNED).await?.into_iter().max();
        let committed = self.batches(COMMITTED).await?.into_iter().max();
        let batch = match (planned, committed) {
            (None, None) => return Ok(None),
            (Some(batch), _) if [batch - 1, batch].contains(&committed.unwrap_or(-1)) => batch,
            _ => return Err(self.damaged("its offsets and commits end at different batches")),
        };
        Ok(Some(Last {
            batch,
            planned: self.require(PLANNED, batch).await?,
            is_committed: committed == Some(batch),
            committed: match committed {
                Some(batch) => Some(self.require(COMMITTED, batch).await?),
                None => None,
            },
        }))
    }

    pub(super) async fn plan(&self, batch: i64, planned: &Planned) -> Result<()> {
        self.create(PLANNED, batch, planned).await
    }

    pub(super) async fn commit(&self, batch: i64, committed: &Committed) -> Result<()> {
        self.create(COMMITTED, batch, committed).await?;
        if (batch + 1) % BATCHES_BETWEEN_SWEEPS == 0
            && let Err(error) = self.sweep(batch, committed).await
        {
            tracing::warn!(checkpoint = %self.store.location(), %error, "cannot delete old batches");
        }
        Ok(())
    }

    /// Gives the file's name, which no other run takes.
    pub(super) async fn put_state(&self, batch: i64, content: Bytes) -> Result<String> {
        let name = format!("{batch}.{}.arrow", Uuid::new_v4().simple());
        self.store.put(&self.store.path(&format!("{STATE}/{name}"))?, content).await?;
        Ok(name)
    }

    pub(super) async fn state(&self, name: &str) -> Result<Bytes> {
        let content = match name.contains('/') {
            true => None,
            false => self.store.read(&self.store.path(&format!("{STATE}/{name}"))?).await?,
        };
        content.ok_or_else(|| self.damaged(format_args!("its state {name} is missing")))
    }

    pub(super) fn damaged(&self, why: impl Display) -> Error {
        let message = format!("The checkpoint {} is damaged: {why}.", self.store.location());
        Error::new(ErrorKind::IllegalState, "STREAM_CHECKPOINT_DAMAGED", "42K03", message)
    }

    fn taken(&self) -> Error {
        let message = format!(
            "Another run of the query has taken over the checkpoint {}, so this one has stopped.",
            self.store.location()
        );
        Error::new(ErrorKind::Execution, "CONCURRENT_STREAM_LOG_UPDATE", "40000", message)
    }

    /// The last batch before `newest` stays, so that a run which lost a race for it cannot win late.
    async fn sweep(&self, newest: i64, committed: &Committed) -> Result<()> {
        let states = committed.sources.iter().flatten().chain(&committed.operators);
        let in_use: HashSet<_> = states.flat_map(Saved::file_names).collect();
        for folder in [STATE, COMMITTED, PLANNED] {
            for (batch, name) in self.files(folder).await? {
                if batch < newest - 1 && !in_use.contains(name.as_str()) {
                    self.store.delete(&self.store.path(&format!("{folder}/{name}"))?).await?;
                }
            }
        }
        Ok(())
    }

    /// The run's id makes the content unique, by which a store that lost its answer tells whose it is.
    async fn create(&self, folder: &str, batch: i64, record: &impl Serialize) -> Result<()> {
        #[derive(Serialize)]
        struct Signed<T> {
            run: String,
            #[serde(flatten)]
            record: T,
        }
        let content = json(&Signed { run: self.run_id.to_string(), record })?;
        match self
            .store
            .put_if_absent(&self.store.path(&format!("{folder}/{batch}"))?, content)
            .await?
        {
            Put::Created => Ok(()),
            _ => Err(self.taken()),
        }
    }

    async fn batches(&self, folder: &str) -> Result<Vec<i64>> {
        Ok(self.files(folder).await?.into_iter().map(|(batch, _)| batch).collect())
    }

    /// Those whose names start with the number of a batch.
    async fn files(&self, folder: &str) -> Result<Vec<(i64, String)>> {
        let listed = self.store.list_children(&self.store.path(folder)?).await?.objects;
        let numbered = |name: &str| {
            let number = if folder == STATE {
                name.strip_suffix(".arrow")?.split('.').next()?
            } else {
                name
            };
            Some((
                number.parse::<u64>().ok().filter(|it| *it < 1 << 62)?.cast_signed(),
                name.to_owned(),
            ))
        };
        Ok(listed.iter().filter_map(|file| numbered(file.location.filename()?)).collect())
    }

    async fn require<T: DeserializeOwned>(&self, folder: &str, batch: i64) -> Result<T> {
        let name = format!("{folder}/{batch}");
        self.read(&name).await?.ok_or_else(|| self.damaged(format_args!("{name} is missing")))
    }

    async fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let content = self.store.read(&self.store.path(name)?).await?;
        let parsed = content.map(|content| serde_json::from_slice(&content)).transpose();
        parsed.map_err(|_| self.damaged(format_args!("{name} cannot be read")))
    }
}

fn json(value: &impl Serialize) -> Result<Bytes> {
    let text = serde_json::to_vec(value).map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(text.into())
}
