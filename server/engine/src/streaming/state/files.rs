//! State in a checkpoint: Arrow streams of the keys, the values and the expiry. A batch adds a file
//! of what it changed, until there are so many that writing everything anew costs less.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType as Arrow, Int64Type};
use arrow::ipc::writer::StreamWriter;
use deltawire_syntax::connect::read_arrow;
use deltawire_types::{Error, ErrorKind, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Entry, Key, State};
use crate::memory::batch_of;
use crate::streaming::checkpoint::Checkpoint;
use crate::streaming::operator::numbered;

const FILE_BYTES: usize = 32 << 20;
/// Beyond those that the entries would fill.
const MOST_EXTRA_FILES: usize = 100;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Saved {
    operator: String,
    functions: Vec<String>,
    evicted_until: Option<i64>,
    files: Vec<StateFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StateFile {
    name: String,
    rows: usize,
    crc32: u32,
}

impl Saved {
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.name.as_str())
    }
}

impl State {
    pub(in crate::streaming) async fn save(
        &mut self,
        checkpoint: Option<&Checkpoint>,
        batch: i64,
    ) -> Result<Saved> {
        self.account()?;
        let changed = std::mem::take(&mut self.changed);
        if let Some(checkpoint) = checkpoint {
            let logged =
                self.files.iter().map(|file| file.rows).fold(changed.len(), usize::saturating_add);
            let starts_anew = logged > 2 * self.len()
                || self.files.len() > MOST_EXTRA_FILES + self.bytes / FILE_BYTES;
            let entries = match starts_anew {
                true => self.entries.iter().collect_vec(),
                false => changed.iter().filter_map(|key| self.entries.get_key_value(key)).collect(),
            };
            let (mut rest, mut written) = (entries.as_slice(), Vec::new());
            while !rest.is_empty() {
                let mut bytes = 0;
                let has_room = |(key, entry): &&(&Key, &Entry)| {
                    let before = bytes;
                    bytes += key.len() + entry.value.len() + size_of::<i64>();
                    before < FILE_BYTES
                };
                let part;
                (part, rest) = rest.split_at(rest.iter().take_while(has_room).count());
                let content = self.encode(part)?;
                let crc32 = crc32fast::hash(&content);
                let name = checkpoint.put_state(batch, content.into()).await?;
                written.push(StateFile { name, rows: part.len(), crc32 });
            }
            if starts_anew {
                self.files.clear();
            }
            self.files.extend(written);
        }
        Ok(Saved {
            operator: self.layout.operator.to_owned(),
            functions: self.layout.functions.clone(),
            evicted_until: self.evicted_until,
            files: self.files.clone(),
        })
    }

    pub(in crate::streaming) async fn load(
        &mut self,
        checkpoint: &Checkpoint,
        saved: Saved,
    ) -> Result<()> {
        if saved.operator != self.layout.operator {
            return Err(other_operators());
        }
        if saved.functions != self.layout.functions {
            return Err(misfit(false));
        }
        for file in &saved.files {
            let content = checkpoint.state(&file.name).await?;
            let damaged =
                || checkpoint.damaged(format_args!("its state {} has changed", file.name));
            if crc32fast::hash(&content) != file.crc32 {
                return Err(damaged());
            }
            for batch in read_arrow(content).map_err(|_| damaged())? {
                self.decode(&batch, saved.evicted_until)?;
            }
            self.changed.clear();
            self.account()?;
        }
        (self.files, self.evicted_until) = (saved.files, saved.evicted_until);
        Ok(())
    }

    fn encode(&self, entries: &[(&Key, &Entry)]) -> Result<Vec<u8>> {
        let mut columns = self.keys.decode(entries.iter().map(|(key, _)| &***key))?;
        columns.extend(self.values.decode(entries.iter().map(|(_, entry)| &*entry.value))?);
        columns
            .push(Arc::new(entries.iter().map(|(_, entry)| entry.expiry).collect::<Int64Array>()));
        let schema = numbered(columns.iter().map(|column| column.data_type().clone()));
        let mut writer = StreamWriter::try_new(Vec::new(), &schema)?;
        writer.write(&batch_of(&schema, columns, entries.len())?)?;
        Ok(writer.into_inner()?)
    }

    /// What has expired is left out, so a key that comes again later gets its new expiry.
    fn decode(&mut self, batch: &RecordBatch, evicted_until: Option<i64>) -> Result<()> {
        let fits = |columns: &[Arc<dyn Array>], types: &[Arrow]| {
            columns.len() == types.len()
                && columns
                    .iter()
                    .zip(types)
                    .all(|(column, it)| column.data_type().equals_datatype(it))
        };
        let (expiries, columns) = batch.columns().split_last().ok_or_else(|| misfit(true))?;
        let width = columns.len().saturating_sub(self.layout.values.len());
        let (keys, values) = columns.split_at(width);
        if !fits(values, &self.layout.values) {
            return Err(misfit(false));
        }
        let expiries = expiries.as_primitive_opt::<Int64Type>();
        let expiries =
            expiries.filter(|_| fits(keys, &self.layout.keys)).ok_or_else(|| misfit(true))?;
        let keys = self.keys.encode(keys, batch.num_rows())?;
        let values = self.values.encode(values, batch.num_rows())?;
        for ((key, value), expiry) in keys.iter().zip(values.iter()).zip(expiries) {
            if expiry.zip(evicted_until).is_none_or(|(expiry, until)| expiry > until) {
                self.put(key, value, expiry);
            }
        }
        Ok(())
    }
}

pub(in crate::streaming) fn other_operators() -> Error {
    let message =
        "The checkpoint has the state of other operators than the query's. Use a new one.";
    let condition = "STREAMING_STATEFUL_OPERATOR_NOT_MATCH_IN_STATE_METADATA";
    Error::new(ErrorKind::Runtime, condition, "42K03", message)
}

fn misfit(of_keys: bool) -> Error {
    let (condition, what) = match of_keys {
        true => ("STATE_STORE_KEY_SCHEMA_NOT_COMPATIBLE", "keys"),
        false => ("STATE_STORE_VALUE_SCHEMA_NOT_COMPATIBLE", "aggregates"),
    };
    let message =
        format!("The checkpoint has state for other {what} than the query's. Use a new one.");
    Error::new(ErrorKind::Unsupported, condition, "XXKST", message)
}
