//! A session's settings. Any key may be set; those below have a default and are checked.

use std::collections::BTreeMap;
use std::time::Duration;

use deltawire_functions::TimeZone;
use deltawire_storage::{Location, Storage};
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::RwLock;

const TIME_ZONE: &str = "spark.sql.session.timeZone";
const STALENESS_LIMIT: &str = "spark.databricks.delta.stalenessLimit";
const PROGRESS_INTERVAL: &str = "spark.connect.progress.reportInterval";
const POLLING_DELAY: &str = "spark.sql.streaming.pollingDelay";
const WAREHOUSE: &str = "spark.sql.warehouse.dir";
const MAX_SETTINGS: usize = 10_000;
const MAX_SETTING_BYTES: usize = 16 << 20;

/// What a setting may be set to.
enum Rule {
    Any,
    Flag,
    Count,
    Time,
    /// Bytes, perhaps with a unit.
    Size,
    /// From 0 to 1.
    Share,
    Zone,
    OneOf(&'static [&'static str]),
    /// Another value would change results in a way that we don't implement.
    OnlyDefault,
}

const KNOWN: &[(&str, &str, Rule)] = &[
    (TIME_ZONE, "UTC", Rule::Zone),
    (PROGRESS_INTERVAL, "500ms", Rule::Time),
    ("spark.deltawire.change.memoryBytes", "268435456", Rule::Count),
    ("spark.deltawire.change.patchFromBytes", "4194304", Rule::Count),
    ("spark.sql.ansi.enabled", "true", Rule::Flag),
    ("spark.sql.columnNameOfCorruptRecord", "_corrupt_record", Rule::Any),
    (crate::files::DETECTION, "true", Rule::Flag),
    ("spark.sql.csv.parser.columnPruning.enabled", "true", Rule::Flag),
    ("spark.sql.files.maxRecordsPerFile", "0", Rule::Count),
    (
        "spark.sql.parquet.compression.codec",
        "snappy",
        Rule::OneOf(&[
            "none",
            "uncompressed",
            "snappy",
            "gzip",
            "brotli",
            "lz4",
            "lz4_raw",
            "zstd",
        ]),
    ),
    ("spark.sql.parquet.mergeSchema", "false", Rule::Flag),
    ("spark.sql.shuffle.partitions", "200", Rule::Count),
    ("spark.sql.sources.default", "parquet", Rule::Any),
    ("spark.sql.sources.partitionOverwriteMode", "STATIC", Rule::OneOf(&["static", "dynamic"])),
    ("spark.databricks.delta.retentionDurationCheck.enabled", "true", Rule::Flag),
    ("spark.databricks.delta.vacuum.logging.enabled", "true", Rule::OnlyDefault),
    ("spark.databricks.delta.schema.autoMerge.enabled", "false", Rule::Flag),
    ("spark.databricks.delta.write.txnVersion.autoReset.enabled", "false", Rule::Flag),
    ("spark.databricks.delta.replaceWhere.constraintCheck.enabled", "true", Rule::Flag),
    (STALENESS_LIMIT, "0ms", Rule::Time),
    ("spark.databricks.delta.autoCompact.maxFileSize", "134217728", Rule::Size),
    ("spark.databricks.delta.autoCompact.minNumFiles", "50", Rule::Count),
    ("spark.databricks.delta.changeDataFeed.timestampOutOfRange.enabled", "false", Rule::Flag),
    ("spark.databricks.delta.optimize.maxDeletedRowsRatio", "0.05", Rule::Share),
    ("spark.databricks.delta.optimize.maxFileSize", "1073741824", Rule::Size),
    ("spark.databricks.delta.optimize.minFileSize", "1073741824", Rule::Size),
    ("spark.databricks.delta.optimize.zorder.checkStatsCollection.enabled", "true", Rule::Flag),
    ("spark.databricks.delta.optimizeWrite.binSize", "512", Rule::Size),
    ("spark.databricks.delta.writeChecksumFile.enabled", "true", Rule::Flag),
    ("spark.deltawire.optimize.memoryBytesPerCore", "1073741824", Rule::Size),
    (
        crate::write::evolution::AUTOMATIC_WIDENING,
        "ALWAYS",
        Rule::OneOf(&["always", "same_family_type", "never"]),
    ),
    (crate::rerun::MOST_RERUNS, "30", Rule::Count),
    ("spark.sql.streaming.multipleWatermarkPolicy", "min", Rule::OneOf(&["min", "max"])),
    ("spark.sql.streaming.noDataMicroBatches.enabled", "true", Rule::Flag),
    ("spark.sql.streaming.numRecentProgressUpdates", "100", Rule::Count),
    ("spark.sql.streaming.schemaInference", "false", Rule::Flag),
    ("spark.sql.streaming.statefulOperator.allowMultiple", "true", Rule::OnlyDefault),
    ("spark.sql.streaming.stopActiveRunOnRestart", "false", Rule::Flag),
    (POLLING_DELAY, "100ms", Rule::Time),
    ("spark.sql.ansi.doubleQuotedIdentifiers", "false", Rule::OnlyDefault),
    ("spark.sql.ansi.relationPrecedence", "false", Rule::OnlyDefault),
    ("spark.sql.caseSensitive", "false", Rule::OnlyDefault),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true", Rule::OnlyDefault),
    ("spark.sql.files.ignoreCorruptFiles", "false", Rule::Flag),
    ("spark.sql.files.ignoreMissingFiles", "false", Rule::Flag),
    ("spark.sql.groupByOrdinal", "true", Rule::OnlyDefault),
    ("spark.sql.jsonGenerator.ignoreNullFields", "true", Rule::Flag),
    ("spark.sql.legacy.timeParserPolicy", "CORRECTED", Rule::OnlyDefault),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION", Rule::OneOf(&["exception", "last_win"])),
    ("spark.sql.orderByOrdinal", "true", Rule::OnlyDefault),
    ("spark.sql.parquet.binaryAsString", "false", Rule::OnlyDefault),
    ("spark.sql.parser.escapedStringLiterals", "false", Rule::OnlyDefault),
    ("spark.sql.parser.quotedRegexColumnNames", "false", Rule::OnlyDefault),
    ("spark.sql.retainGroupColumns", "true", Rule::OnlyDefault),
    (crate::files::PARTITION_TYPES, "true", Rule::Flag),
    ("spark.sql.storeAssignmentPolicy", "ANSI", Rule::OnlyDefault),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ", Rule::OnlyDefault),
    ("spark.sql.variant.allowDuplicateKeys", "false", Rule::OnlyDefault),
];

/// Settings of SQL and of deltawire that bear only on writing or on speed.
const BESIDE_RESULTS: [&str; 8] = [
    "spark.deltawire.change.memoryBytes",
    "spark.deltawire.change.patchFromBytes",
    "spark.deltawire.optimize.memoryBytesPerCore",
    "spark.sql.files.maxRecordsPerFile",
    "spark.sql.parquet.compression.codec",
    "spark.sql.shuffle.partitions",
    "spark.sql.sources.partitionOverwriteMode",
    crate::rerun::MOST_RERUNS,
];

pub struct Settings {
    given: RwLock<BTreeMap<String, String>>,
    warehouse: String,
    storage: Storage,
}

impl Settings {
    pub(crate) fn new(warehouse: &Location, storage: Storage) -> Self {
        Self { given: RwLock::default(), warehouse: warehouse.to_string(), storage }
    }

    /// The value that was set, or else the default.
    pub fn get(&self, key: &str) -> Option<String> {
        if key == WAREHOUSE {
            return Some(self.warehouse.clone());
        }
        self.given
            .read()
            .get(key)
            .cloned()
            .or_else(|| known(key).map(|(default, _)| default.to_owned()))
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.storage.refuse_override(key)?;
        check(key, value)?;
        let mut given = self.given.write();
        let others = given.iter().filter(|(other, _)| *other != key);
        let (count, bytes) = others.fold((1, key.len() + value.len()), |(count, bytes), other| {
            (count + 1, bytes + other.0.len() + other.1.len())
        });
        if count > MAX_SETTINGS || bytes > MAX_SETTING_BYTES {
            let message = "A session holds at most 10,000 settings, of 16 MiB together.";
            return Err(Error::new(ErrorKind::Execution, "USER_LIMIT_EXCEEDED", "53400", message));
        }
        given.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Refuses a reader's or writer's options that are the operator's to set.
    pub(crate) fn refuse_overrides(&self, options: &deltawire_types::Options) -> Result<()> {
        options.iter().try_for_each(|(name, _)| self.storage.refuse_override(name))
    }

    pub fn unset(&self, key: &str) -> Result<()> {
        self.given.write().remove(key);
        Ok(())
    }

    /// The values that were set.
    pub fn all(&self) -> BTreeMap<String, String> {
        self.given.read().clone()
    }

    /// The settings that have a default, with their values.
    pub(crate) fn known(&self) -> impl Iterator<Item = (&'static str, String)> {
        KNOWN.iter().map(|(key, ..)| (*key, self.get(key).unwrap_or_default()))
    }

    /// The values that bear on the results of queries, as a view keeps them.
    pub(crate) fn for_results(&self) -> BTreeMap<String, String> {
        let kept = self.known().filter(|(key, _)| self.bears_on_results(key));
        kept.map(|(key, value)| (key.to_owned(), value)).collect()
    }

    /// A copy in which `kept` take the place of all that bears on results.
    pub(crate) fn with_results(&self, kept: &BTreeMap<String, String>) -> Self {
        let mut given = self.all();
        given.retain(|key, _| !self.bears_on_results(key));
        given.extend(kept.clone());
        self.with_given(given)
    }

    fn with_given(&self, given: BTreeMap<String, String>) -> Self {
        let (warehouse, storage) = (self.warehouse.clone(), self.storage.clone());
        Self { given: RwLock::new(given), warehouse, storage }
    }

    fn bears_on_results(&self, key: &str) -> bool {
        (key.starts_with("spark.sql.") || key.starts_with("spark.deltawire."))
            && !key.starts_with("spark.sql.streaming.")
            && self.is_modifiable(key)
            && !BESIDE_RESULTS.contains(&key)
    }

    pub fn is_modifiable(&self, key: &str) -> bool {
        known(key).is_some_and(|(_, rule)| !matches!(rule, Rule::OnlyDefault))
    }

    pub(crate) fn staleness_limit(&self) -> Duration {
        self.time(STALENESS_LIMIT)
    }

    pub fn progress_interval(&self) -> Duration {
        self.time(PROGRESS_INTERVAL)
    }

    pub fn polling_delay(&self) -> Duration {
        self.time(POLLING_DELAY)
    }

    fn time(&self, key: &str) -> Duration {
        self.get(key).and_then(|time| parse_time(&time)).unwrap_or_default()
    }

    pub fn time_zone_name(&self) -> String {
        self.get(TIME_ZONE).unwrap_or_default()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.get(key).map(|value| parse_flag(key, &value)).transpose()
    }

    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        self.get(key).map(|value| parse_size(key, &value)).transpose()
    }
}

impl Clone for Settings {
    fn clone(&self) -> Self {
        self.with_given(self.all())
    }
}

fn known(key: &str) -> Option<(&'static str, &'static Rule)> {
    KNOWN.iter().find(|(known, ..)| *known == key).map(|(_, default, rule)| (*default, rule))
}

fn check(key: &str, value: &str) -> Result<()> {
    let is = |word: &str| value.trim().eq_ignore_ascii_case(word);
    let refuse = || Error::unsupported(format_args!("the setting {key}={value}"));
    match known(key) {
        _ if key == WAREHOUSE => Err(Error::analysis(
            "CANNOT_MODIFY_STATIC_CONFIG",
            "46110",
            format!("{key} is fixed when the server starts, by --warehouse."),
        )
        .with("key", format!("\"{key}\""))),
        // Each of these switches an older behaviour back on.
        None if key.starts_with("spark.sql.legacy.") && (is("true") || is("legacy")) => {
            Err(refuse())
        }
        None | Some((_, Rule::Any)) => Ok(()),
        Some((_, Rule::Flag)) => parse_flag(key, value).map(drop),
        Some((_, Rule::Count)) => value
            .trim()
            .parse::<i64>()
            .map(drop)
            .map_err(|_| invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", key, value, "an integer")),
        Some((_, Rule::Time)) => parse_time(value).map(drop).ok_or_else(|| {
            invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", key, value, "a time such as 30s or 1h")
        }),
        Some((_, Rule::Size)) => parse_size(key, value).map(drop),
        Some((_, Rule::Share)) => match value.trim().parse() {
            Ok(0.0..=1.0) => Ok(()),
            _ => {
                Err(invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", key, value, "a number from 0 to 1"))
            }
        },
        Some((_, Rule::Zone)) => TimeZone::parse(value)
            .map(drop)
            .map_err(|_| invalid("INVALID_CONF_VALUE.TIME_ZONE", key, value, "a time zone")),
        Some((_, Rule::OneOf(words))) if words.iter().any(|word| is(word)) => Ok(()),
        Some((_, Rule::OneOf(words))) => Err(invalid(
            "INVALID_CONF_VALUE.OUT_OF_RANGE_OF_OPTIONS",
            key,
            value,
            &format!("one of {}", words.join(", ")),
        )),
        Some((default, Rule::OnlyDefault)) if is(default) => Ok(()),
        Some((_, Rule::OnlyDefault)) => Err(refuse()),
    }
}

/// A whole number and a unit. Without one it is milliseconds.
fn parse_time(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit_micros: u64 = match text.strip_prefix(digits)? {
        "us" => 1,
        "" | "ms" => 1000,
        "s" => 1_000_000,
        "m" | "min" => 60_000_000,
        "h" => 3_600_000_000,
        "d" => 86_400_000_000,
        _ => return None,
    };
    Some(Duration::from_micros(digits.parse::<u64>().ok()?.checked_mul(unit_micros)?))
}

fn parse_size(key: &str, value: &str) -> Result<u64> {
    deltawire_delta::properties::parse_size(value).ok_or_else(|| {
        invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", key, value, "a size such as 128mb")
    })
}

fn parse_flag(key: &str, value: &str) -> Result<bool> {
    value
        .trim()
        .to_lowercase()
        .parse()
        .map_err(|_| invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", key, value, "true or false"))
}

fn invalid(condition: &'static str, key: &str, value: &str, expected: &str) -> Error {
    Error::new(
        ErrorKind::IllegalArgument,
        condition,
        "22022",
        format!("The setting {key} must be {expected}, not '{value}'."),
    )
    .with("confName", key)
    .with("confValue", value)
}
