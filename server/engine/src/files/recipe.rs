//! All that the reader of a text format is made from, so that a worker can make the same.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use deltawire_delta::scan::{Format, ScanFile, TextFormat};
use deltawire_functions::TimeZone;
use deltawire_storage::Store;
use deltawire_types::{Error, Options, Result, StructType};
use futures::FutureExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::{Env, Kind, binary, csv, json, text};
use crate::secrets::{REDACTED, without_secrets};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextRecipe {
    kind: Kind,
    pub(super) zone: TimeZone,
    pub(super) detects: bool,
    options: Vec<(String, String)>,
    pub(super) declared: Option<StructType>,
    /// The columns inside the files, once they are known.
    pub(super) found: Option<StructType>,
}

#[derive(Debug)]
struct Reader {
    format: Arc<dyn TextFormat>,
    recipe: TextRecipe,
}

impl TextRecipe {
    pub(super) fn new(kind: Kind, env: &Env, declared: Option<StructType>, all: &Options) -> Self {
        // No format has an option whose name is that of a secret.
        let is_secret = |name: &str| without_secrets(&format!("{name}='.'")).contains(REDACTED);
        let options = all.iter().filter(|(name, _)| !is_secret(name));
        let options = options.map(|(name, value)| (name.into(), value.into())).collect();
        let (zone, detects) = (env.context.time_zone.clone(), env.detects());
        Self { kind, zone, detects, options, declared, found: None }
    }

    pub fn of(format: &Arc<dyn TextFormat>) -> Option<&Self> {
        (format.as_ref() as &dyn Any).downcast_ref::<Reader>().map(|reader| &reader.recipe)
    }

    /// The columns are known by now, so this reads nothing.
    pub fn reopen(self, store: &Store) -> Result<Format> {
        let opened = self.open(store, &[]).now_or_never();
        Ok(opened.ok_or_else(|| Error::internal("A format had to read its files again."))??.1)
    }

    pub(super) fn options(&self) -> Options {
        self.options.iter().cloned().collect()
    }

    /// The columns inside the files, and the way to read them.
    pub(super) async fn open(
        self,
        store: &Store,
        files: &[ScanFile],
    ) -> Result<(StructType, Format)> {
        let (schema, format) = match self.kind {
            Kind::Csv => csv::open(&self, store, files).await?,
            Kind::Json => json::open(&self, store, files).await?,
            Kind::Text => text::open(&self)?,
            Kind::Binary => binary::open(self.declared.clone())?,
            Kind::Parquet => return Err(Error::internal("Parquet is not text.")),
        };
        let recipe = Self { found: Some(schema.clone()), ..self };
        Ok((schema, Format::Text(Arc::new(Reader { format, recipe }))))
    }
}

impl TextFormat for Reader {
    fn name(&self) -> &'static str {
        self.format.name()
    }

    fn can_split(&self, file: &ScanFile) -> bool {
        self.format.can_split(file)
    }

    fn read(
        self: Arc<Self>,
        store: &Store,
        file: &ScanFile,
        bytes: Range<u64>,
        columns: Vec<usize>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        Arc::clone(&self.format).read(store, file, bytes, columns)
    }
}
