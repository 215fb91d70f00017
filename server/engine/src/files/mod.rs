//! Plain files as sources and sinks: Parquet, CSV, JSON and text.
//!
//! [`read`] finds the files (`listing`), the columns that their folders add (`partitions`) and
//! their schema, and hands them to the same scan that reads Delta tables.

mod binary;
mod charset;
mod compression;
mod csv;
mod encoder;
mod errors;
mod glob;
mod json;
mod lines;
pub(crate) mod listing;
mod parquet;
mod partitions;
mod recipe;
mod scan;
mod sink;
mod text;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use deltawire_delta::ColumnMapping;
use deltawire_delta::scan::{FileTable, Format, Hidden, ScanFile, ScanSpec, Tolerance};
use deltawire_functions::records::{Lacking, refuse};
use deltawire_storage::Store;
use deltawire_types::{DataType, Error, Options, Result, StructField, StructType};
pub(crate) use errors::check_columns;
use partitions::PartitionIndex;
pub use recipe::TextRecipe;
use serde::{Deserialize, Serialize};
pub use sink::{Sink, write};

/// Off, files are read as literally as Spark reads them.
pub(crate) const DETECTION: &str = "spark.deltawire.files.detect";
pub(crate) const PARTITION_TYPES: &str = "spark.sql.sources.partitionColumnTypeInference.enabled";

const LACKING: &Lacking = &[
    ("datetimeRebaseMode", Some("CORRECTED")),
    ("int96RebaseMode", Some("CORRECTED")),
    ("timestampAsOf", None),
    ("versionAsOf", None),
];

/// What reading and writing files needs of a session.
pub struct Env {
    pub(crate) access: crate::access::Access,
    pub context: deltawire_functions::Context,
    pub settings: BTreeMap<String, String>,
}

impl Env {
    fn detects(&self) -> bool {
        self.is_left_on(DETECTION)
    }

    fn is_left_on(&self, setting: &str) -> bool {
        self.settings.get(setting).is_none_or(|value| value.trim().eq_ignore_ascii_case("true"))
    }
}

/// Settings of the session that stand in for an option.
const RECORD_DEFAULTS: [(&str, &str); 2] = [
    ("columnNameOfCorruptRecord", "spark.sql.columnNameOfCorruptRecord"),
    ("ignoreNullFields", "spark.sql.jsonGenerator.ignoreNullFields"),
];
const FILE_DEFAULTS: [(&str, &str); 6] = [
    ("columnPruning", "spark.sql.csv.parser.columnPruning.enabled"),
    ("ignoreCorruptFiles", "spark.sql.files.ignoreCorruptFiles"),
    ("ignoreMissingFiles", "spark.sql.files.ignoreMissingFiles"),
    ("maxRecordsPerFile", "spark.sql.files.maxRecordsPerFile"),
    ("mergeSchema", "spark.sql.parquet.mergeSchema"),
    ("partitionOverwriteMode", "spark.sql.sources.partitionOverwriteMode"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    Parquet,
    Csv,
    Json,
    Text,
    Binary,
}

/// The table that some files, folders or patterns make up. All its columns allow NULL.
pub async fn read(
    env: &Env,
    format: &str,
    paths: &[String],
    declared: Option<StructType>,
    options: &Options,
) -> Result<(StructType, Arc<dyn TableProvider>)> {
    Kind::parse(format)?;
    refuse(options, LACKING)?;
    let paths: Vec<_> = paths.iter().cloned().chain(options.get("path").map(Into::into)).collect();
    let (store, mut listed) = listing::list(&env.access, &paths, options).await?;
    listing::keep_modified(&env.context, &mut listed, options)?;
    read_listed(env, format, store, listed, declared, options).await
}

pub(crate) async fn read_listed(
    env: &Env,
    format: &str,
    store: Option<Store>,
    mut listed: Vec<listing::Listed>,
    declared: Option<StructType>,
    options: &Options,
) -> Result<(StructType, Arc<dyn TableProvider>)> {
    let (kind, options) = (Kind::parse(format)?, &with_defaults(env, options));
    let tolerance = Tolerance {
        of_damage: options.flag("ignoreCorruptFiles")?.unwrap_or(false),
        of_absence: options.flag("ignoreMissingFiles")?.unwrap_or(false),
    };
    listed.iter_mut().for_each(|listed| listed.file.tolerance = tolerance);
    let store = store.ok_or_else(|| errors::no_schema(kind.name()))?;
    let declared = declared.map(|schema| as_read(&schema));
    let (partition_fields, mut files) = if options.flag("recursiveFileLookup")? == Some(true) {
        (Vec::new(), listed.into_iter().map(|listed| listed.file).collect())
    } else {
        partitions::discover(
            &env.context,
            listed,
            declared.as_ref(),
            env.is_left_on(PARTITION_TYPES),
        )?
    };
    let partition_fields = StructType::from_iter(partition_fields);
    let declared = declared.map(|schema| {
        schema
            .iter()
            .filter(|field| partition_fields.find(&field.name).is_none())
            .cloned()
            .collect()
    });
    if declared.is_none() && files.is_empty() && !matches!(kind, Kind::Text | Kind::Binary) {
        return Err(errors::no_schema(kind.name()));
    }
    files.retain(|file| file.size > 0 || kind == Kind::Parquet);
    let hidden = vec![metadata(format)];
    // Spark takes a Parquet schema from the first file by name, and all else in the order of reading.
    if kind != Kind::Parquet {
        largest_first(&mut files);
    }
    let (stored, format) = kind.open(env, &store, &mut files, declared, options).await?;
    largest_first(&mut files);

    // A column that both the files and their folders have takes its values from the folders.
    let from_folders = |field: &StructField| partition_fields.find(&field.name).map(|(_, f)| f);
    let only_in_folders = partition_fields.iter().filter(|f| stored.find(&f.name).is_none());
    let fields = stored.iter().map(|field| from_folders(field).unwrap_or(field));
    let schema: StructType = fields.chain(only_in_folders).cloned().collect();
    let partition_columns = partition_fields.iter().filter_map(|f| Some(schema.find(&f.name)?.0));
    let spec = ScanSpec {
        store,
        format,
        schema: schema.clone(),
        mapping: ColumnMapping::None,
        partition_columns: partition_columns.collect(),
        hidden,
    };
    Ok((schema, Arc::new(FileTable::new(spec, PartitionIndex(files)))))
}

/// The order in which Spark reads files, which `show` and `limit` make visible.
fn largest_first(files: &mut [ScanFile]) {
    const SPLIT_BYTES: u64 = 128 << 20;
    files.sort_by_key(|file| Reverse(file.size.min(SPLIT_BYTES)));
}

impl Kind {
    fn parse(format: &str) -> Result<Self> {
        match format.to_ascii_lowercase().as_str() {
            "parquet" => Ok(Self::Parquet),
            "csv" => Ok(Self::Csv),
            "json" => Ok(Self::Json),
            "text" => Ok(Self::Text),
            "binaryfile" => Ok(Self::Binary),
            "avro" | "jdbc" | "kafka" | "noop" | "orc" | "xml" => {
                Err(Error::unsupported(format_args!("the format '{format}'")))
            }
            _ => {
                let message = format!(
                    "There is no format '{format}'. Use delta, parquet, csv, json or text."
                );
                let kind = deltawire_types::ErrorKind::Execution;
                Err(Error::new(kind, "DATA_SOURCE_NOT_FOUND", "42K02", message)
                    .with("provider", format))
            }
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Text => "Text",
            Self::Binary => "BinaryFile",
        }
    }

    /// The columns inside the files, and the way to read them.
    async fn open(
        self,
        env: &Env,
        store: &Store,
        files: &mut [ScanFile],
        declared: Option<StructType>,
        options: &Options,
    ) -> Result<(StructType, Format)> {
        if self != Self::Parquet {
            return TextRecipe::new(self, env, declared, options).open(store, files).await;
        }
        let merges = options.flag("mergeSchema")?.unwrap_or(false);
        let schema = match declared {
            Some(schema) => schema,
            None => as_read(&parquet::schema(store, files, merges).await?),
        };
        errors::check_columns(self.name(), &schema, |t| *t == DataType::CalendarInterval)?;
        parquet::count_rows(store, files).await;
        Ok((schema, Format::Parquet))
    }
}

/// The column that the table of [`read`] has after those of its schema.
pub(crate) fn metadata(format: &str) -> Hidden {
    Hidden::plain_metadata(format.eq_ignore_ascii_case("parquet"))
}

pub(crate) fn as_read(schema: &StructType) -> StructType {
    let plain = |field: &StructField| StructField {
        data_type: field.data_type.without_lengths(),
        ..field.clone()
    };
    schema.as_nullable().iter().map(plain).collect()
}

/// The options that the session's settings give to CSV and JSON, in files and in functions.
pub(crate) fn record_defaults(settings: &BTreeMap<String, String>) -> Options {
    defaults(&RECORD_DEFAULTS, settings)
}

fn defaults(pairs: &[(&str, &str)], settings: &BTreeMap<String, String>) -> Options {
    pairs
        .iter()
        .filter_map(|(option, setting)| Some((*option, settings.get(*setting)?.trim())))
        .collect()
}

fn with_defaults(env: &Env, options: &Options) -> Options {
    let defaults = [defaults(&FILE_DEFAULTS, &env.settings), record_defaults(&env.settings)];
    defaults.iter().chain([options]).flat_map(Options::iter).collect()
}
