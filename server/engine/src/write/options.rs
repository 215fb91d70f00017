//! The options of a write to a Delta table, completed from the session's settings.

use deltawire_delta::actions::Configuration;
use deltawire_delta::schema::Widening;
use deltawire_delta::write::Codec;
use deltawire_delta::{Properties, Transaction, properties};
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{Error, ErrorKind, Options, Result};

use serde_json::Value;

use super::Condition;
use super::commit::USER_METADATA;
use super::idempotence::WriteNumber;
use crate::Settings;

const OPTIMIZE_WRITE: &str = "spark.databricks.delta.optimizeWrite.enabled";
const BIN_SIZE: &str = "spark.databricks.delta.optimizeWrite.binSize";
const PROPERTY_DEFAULTS: &str = "spark.databricks.delta.properties.defaults.";
const REFUSED_OPTIONS: [&str; 2] = ["replaceOn", "replaceUsing"];

#[derive(Clone, Debug)]
pub(crate) struct WriteOptions {
    pub(crate) merge_schema: bool,
    /// What the session lets schema evolution widen, in a table that allows it.
    pub(super) widening: Widening,
    pub(crate) overwrite_schema: bool,
    /// Whether an overwrite is to replace only the partitions that it writes to.
    pub(crate) dynamic_overwrite: bool,
    pub(crate) replace_where: Option<Condition>,
    pub(crate) user_metadata: Option<String>,
    pub(crate) codec: Codec,
    pub(crate) max_file_rows: Option<usize>,
    /// For a new table.
    pub(crate) properties: Configuration,
    number: Option<WriteNumber>,
    /// Whether the write merges its small files. If neither it nor the session says, the table does.
    optimize: Option<bool>,
    bin_size: u64,
}

impl WriteOptions {
    pub(crate) fn new(options: &Options, settings: &Settings) -> Result<Self> {
        if let Some(name) = REFUSED_OPTIONS.iter().find(|name| options.get(name).is_some()) {
            return Err(Error::unsupported(format_args!("the write option '{name}'")));
        }

        let given = |option: &str, setting: &str| {
            options.get(option).map(str::to_owned).or_else(|| settings.get(setting))
        };
        if !flag("dataChange", options.get("dataChange"))?.unwrap_or(true) {
            return Err(Error::unsupported("the write option 'dataChange'"));
        }
        let merge_schema = given("mergeSchema", "spark.databricks.delta.schema.autoMerge.enabled");
        let overwrite = given("partitionOverwriteMode", "spark.sql.sources.partitionOverwriteMode");
        let codec = given("compression", "spark.sql.parquet.compression.codec");
        let max_rows = given("maxRecordsPerFile", "spark.sql.files.maxRecordsPerFile");
        let is_property = |(key, _): &(&str, &str)| key.to_lowercase().starts_with("delta.");
        Ok(Self {
            merge_schema: flag("mergeSchema", merge_schema.as_deref())?.unwrap_or(false),
            widening: super::evolution::allowed_widening(settings),
            overwrite_schema: flag("overwriteSchema", options.get("overwriteSchema"))?
                .unwrap_or(false),
            dynamic_overwrite: is_dynamic(overwrite.as_deref().unwrap_or("static"))?,
            replace_where: replace_where(options)?,
            user_metadata: given("userMetadata", USER_METADATA),
            codec: codec.map_or(Ok(Codec::SNAPPY), |name| Codec::parse(&name))?,
            max_file_rows: max_rows.as_deref().map_or(Ok(None), row_limit)?,
            properties: properties::validate(options.iter().filter(is_property))?,
            number: WriteNumber::find(options, settings)?,
            optimize: flag("optimizeWrite", given("optimizeWrite", OPTIMIZE_WRITE).as_deref())?,
            bin_size: bin_size(settings)?,
        })
    }

    /// Whether the table has this write's `txnAppId` and `txnVersion` already, so that the statement
    /// must do nothing. Otherwise the transaction will record them.
    pub(crate) fn already_written(&self, transaction: &mut Transaction) -> bool {
        self.number.as_ref().is_some_and(|number| !number.claim(transaction))
    }

    /// The size to merge files up to, if this is an optimized write.
    pub(crate) fn optimized_file_size(&self, table: Properties) -> Option<u64> {
        let asked =
            || table.flag("delta.autoOptimize.optimizeWrite") || table.flag("delta.autoOptimize");
        self.optimize
            .unwrap_or_else(asked)
            .then(|| table.target_file_size().unwrap_or(self.bin_size))
    }

    /// What history shows of the options that let a write change the schema.
    pub(crate) fn history_parameters(&self, overwrite: bool) -> Vec<(&'static str, Value)> {
        let flags = [
            ("canMergeSchema", self.merge_schema),
            ("canOverwriteSchema", overwrite && self.overwrite_schema),
        ];
        flags.into_iter().filter(|(_, set)| *set).map(|(name, set)| (name, set.into())).collect()
    }
}

/// The properties that this session gives every new table.
pub(crate) fn default_properties(settings: &Settings) -> Result<Configuration> {
    let defaults = settings.all().into_iter().filter_map(|(key, value)| {
        Some((format!("delta.{}", key.strip_prefix(PROPERTY_DEFAULTS)?), value))
    });
    let defaults: Vec<_> = defaults.collect();
    properties::validate(defaults.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

fn flag(name: &str, value: Option<&str>) -> Result<Option<bool>> {
    let parse = |value: &str| {
        value.to_lowercase().parse().map_err(|_| illegal_option(name, value, "true or false"))
    };
    value.map(parse).transpose()
}

fn replace_where(options: &Options) -> Result<Option<Condition>> {
    let Some(text) = options.get("replaceWhere") else { return Ok(None) };
    if options
        .get("partitionOverwriteMode")
        .is_some_and(|mode| mode.eq_ignore_ascii_case("dynamic"))
    {
        return Err(Error::new(
            ErrorKind::IllegalArgument,
            "DELTA_REPLACE_WHERE_WITH_DYNAMIC_PARTITION_OVERWRITE",
            "42613",
            "replaceWhere cannot be combined with dynamic partition overwrite.",
        ));
    }
    Ok(Some(Condition { expr: parse_expression(text)?, text: Some(text.to_owned()) }))
}

/// A number without a unit counts mebibytes here.
fn bin_size(settings: &Settings) -> Result<u64> {
    let text = settings.get(BIN_SIZE).unwrap_or_default();
    let size = properties::parse_size(&format!("{}m", text.trim()))
        .or_else(|| properties::parse_size(&text));
    size.ok_or_else(|| illegal_option(BIN_SIZE, &text, "a size"))
}

fn is_dynamic(mode: &str) -> Result<bool> {
    match mode.to_lowercase().as_str() {
        "static" => Ok(false),
        "dynamic" => Ok(true),
        _ => Err(illegal_option("partitionOverwriteMode", mode, "static or dynamic")),
    }
}

/// Zero or less means no limit.
fn row_limit(text: &str) -> Result<Option<usize>> {
    let rows: i64 =
        text.parse().map_err(|_| illegal_option("maxRecordsPerFile", text, "a number"))?;
    Ok(usize::try_from(rows).ok().filter(|rows| *rows > 0))
}

pub(crate) fn illegal_option(name: &str, value: &str, wanted: &str) -> Error {
    let message = format!("The option '{name}' must be {wanted}, not '{value}'.");
    Error::new(ErrorKind::IllegalArgument, "DELTA_ILLEGAL_OPTION", "42616", message)
        .with("input", value)
        .with("name", name)
}
