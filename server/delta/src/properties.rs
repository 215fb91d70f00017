//! Table properties: which `delta.` keys there are, what they accept, and their typed values.

use deltawire_types::{Error, ErrorKind, Result};

use crate::actions::Configuration;
use crate::{ColumnMapping, row_tracking};

pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";
pub(crate) const FEATURE_PREFIX: &str = "delta.feature.";
pub(crate) const MIN_READER_VERSION: &str = "delta.minReaderVersion";
pub(crate) const MIN_WRITER_VERSION: &str = "delta.minWriterVersion";
pub(crate) const APPEND_ONLY: &str = "delta.appendOnly";
pub(crate) const KEEP_MANIFESTS: &str = "delta.compatibility.symlinkFormatManifest.enabled";
pub(crate) const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
pub const STAMPED_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub const STAMPED_SINCE_TIME: &str = "delta.inCommitTimestampEnablementTimestamp";
const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
const DELETED_FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
const LOG_RETENTION: &str = "delta.logRetentionDuration";
const TARGET_FILE_SIZE: &str = "delta.targetFileSize";
const TRUNCATION_RETENTION: &str = "delta.dropFeatureTruncateHistory.retentionDuration";
const TXN_RETENTION: &str = "delta.setTransactionRetentionDuration";

const HOUR_MILLIS: i64 = 3_600_000;
const DAY_MILLIS: i64 = 24 * HOUR_MILLIS;

#[derive(Clone, Copy)]
enum Accepts {
    Flag,
    Number(i64, i64),
    Duration,
    Size,
    OneOf(&'static [&'static str]),
    Text,
    /// The server keeps it.
    Nothing,
}

const POSITIVE: Accepts = Accepts::Number(1, i32::MAX as i64);

const KNOWN: &[(&str, Accepts)] = &[
    (APPEND_ONLY, Accepts::Flag),
    ("delta.autoOptimize", Accepts::Flag),
    ("delta.autoOptimize.autoCompact", Accepts::OneOf(&["true", "false", "auto", "legacy"])),
    ("delta.autoOptimize.optimizeWrite", Accepts::Flag),
    ("delta.checkpoint.writeStatsAsJson", Accepts::Flag),
    ("delta.checkpoint.writeStatsAsStruct", Accepts::Flag),
    (CHECKPOINT_INTERVAL, POSITIVE),
    ("delta.checkpointPolicy", Accepts::OneOf(&["classic", "v2"])),
    ("delta.checkpointRetentionDuration", Accepts::Duration),
    (MAX_COLUMN_ID, Accepts::Nothing),
    (COLUMN_MAPPING, Accepts::OneOf(&["none", "name", "id"])),
    (KEEP_MANIFESTS, Accepts::Flag),
    (INDEXED_COLUMNS, Accepts::Number(-1, i32::MAX as i64)),
    (STATS_COLUMNS, Accepts::Text),
    ("delta.dataSkippingStringPrefixLength", Accepts::Number(0, i32::MAX as i64)),
    (DELETED_FILE_RETENTION, Accepts::Duration),
    (TRUNCATION_RETENTION, Accepts::Duration),
    ("delta.enableChangeDataCapture", Accepts::Flag),
    ("delta.enableChangeDataFeed", Accepts::Flag),
    ("delta.enableDeletionVectors", Accepts::Flag),
    ("delta.enableExpiredLogCleanup", Accepts::Flag),
    ("delta.enableFullRetentionRollback", Accepts::Flag),
    ("delta.enableIcebergCompatV1", Accepts::Flag),
    ("delta.enableIcebergCompatV2", Accepts::Flag),
    ("delta.enableIcebergCompatV3", Accepts::Flag),
    ("delta.enableInCommitTimestamps", Accepts::Flag),
    (row_tracking::ENABLED, Accepts::Flag),
    (crate::schema::ENABLE_TYPE_WIDENING, Accepts::Flag),
    ("delta.enableVariantShredding", Accepts::Flag),
    (STAMPED_SINCE_TIME, Accepts::Nothing),
    (STAMPED_SINCE_VERSION, Accepts::Nothing),
    ("delta.isolationLevel", Accepts::OneOf(&["Serializable"])),
    (LOG_RETENTION, Accepts::Duration),
    (MIN_READER_VERSION, Accepts::Number(1, 3)),
    (MIN_WRITER_VERSION, Accepts::Number(1, 7)),
    ("delta.randomPrefixLength", POSITIVE),
    ("delta.randomizeFilePrefixes", Accepts::Flag),
    (PROTECTED_BEFORE, Accepts::Nothing),
    (row_tracking::ID_COLUMN, Accepts::Nothing),
    (row_tracking::VERSION_COLUMN, Accepts::Nothing),
    (row_tracking::SUSPENDED, Accepts::Flag),
    ("delta.sampleRetentionDuration", Accepts::Duration),
    (TXN_RETENTION, Accepts::Duration),
    (TARGET_FILE_SIZE, Accepts::Size),
    (crate::uniform::FORMATS, Accepts::Text),
];

/// The typed view of a table's configuration. A flag or number that another writer left
/// unreadable counts as unset.
#[derive(Clone, Copy, Debug)]
pub struct Properties<'a>(&'a Configuration);

/// Checks properties that a user sets, and gives `delta.` keys their proper case.
pub fn validate<'a>(given: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Configuration> {
    let checked = |(key, value): (&str, &str)| Ok((checked_key(key, value)?, value.to_owned()));
    given.into_iter().map(checked).collect()
}

/// False for the keys that the server keeps, and those that only ask for a protocol.
pub fn is_users_own(key: &str) -> bool {
    let managed = [
        MAX_COLUMN_ID,
        PROTECTED_BEFORE,
        row_tracking::ID_COLUMN,
        row_tracking::VERSION_COLUMN,
        STAMPED_SINCE_TIME,
        STAMPED_SINCE_VERSION,
        MIN_READER_VERSION,
        MIN_WRITER_VERSION,
    ];
    !managed.contains(&key) && !key.starts_with(FEATURE_PREFIX)
}

pub(crate) fn is_known(key: &str) -> bool {
    KNOWN.iter().any(|(known, _)| known.eq_ignore_ascii_case(key))
}

/// A `delta.` key in its proper case, and any other key as it is.
pub fn proper_key(key: &str) -> &str {
    KNOWN
        .iter()
        .map(|(known, _)| *known)
        .find(|known| known.eq_ignore_ascii_case(key))
        .unwrap_or(key)
}

impl<'a> Properties<'a> {
    pub fn new(configuration: &'a Configuration) -> Self {
        Self(configuration)
    }

    pub fn get(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn flag(self, key: &str) -> bool {
        self.is(key, "true")
    }

    pub fn append_only(self) -> bool {
        self.flag(APPEND_ONLY)
    }

    pub fn change_data_feed(self) -> bool {
        self.flag("delta.enableChangeDataFeed") || self.flag("delta.enableChangeDataCapture")
    }

    pub fn deletion_vectors(self) -> bool {
        self.flag("delta.enableDeletionVectors")
    }

    pub fn variant_shredding(&self) -> bool {
        self.flag("delta.enableVariantShredding")
    }

    pub fn target_file_size(self) -> Option<u64> {
        parse_size(self.get(TARGET_FILE_SIZE)?)
    }

    pub fn checkpoint_interval(self) -> i64 {
        self.number(CHECKPOINT_INTERVAL).filter(|commits| *commits > 0).unwrap_or(10)
    }

    /// Under `checkpointProtection`, the log before this version may only go all at once.
    pub fn protected_before(self) -> i64 {
        self.number(PROTECTED_BEFORE).unwrap_or(0)
    }

    /// The first version with an in-commit timestamp, if the table has them.
    pub fn in_commit_timestamps_since(self) -> Option<i64> {
        let enabled = self.flag("delta.enableInCommitTimestamps");
        enabled.then(|| self.number(STAMPED_SINCE_VERSION).unwrap_or(0))
    }

    pub fn deleted_file_retention_millis(self) -> Result<i64> {
        Ok(self.duration(DELETED_FILE_RETENTION)?.unwrap_or(7 * DAY_MILLIS))
    }

    pub fn log_retention_millis(self) -> Result<i64> {
        Ok(self.duration(LOG_RETENTION)?.unwrap_or(30 * DAY_MILLIS))
    }

    /// How old the versions must be that `DROP FEATURE .. TRUNCATE HISTORY` deletes.
    pub fn truncation_retention_millis(self) -> Result<i64> {
        Ok(self.duration(TRUNCATION_RETENTION)?.unwrap_or(DAY_MILLIS))
    }

    /// The name and SQL text of each CHECK constraint.
    pub fn constraints(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let entries = self.0.iter();
        entries.filter_map(|(key, sql)| Some((after_prefix(key, CONSTRAINT_PREFIX)?, sql.as_str())))
    }

    pub(crate) fn is(self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub(crate) fn txn_retention_millis(self) -> Result<Option<i64>> {
        self.duration(TXN_RETENTION)
    }

    pub(crate) fn max_column_id(self) -> i64 {
        self.number(MAX_COLUMN_ID).unwrap_or(0)
    }

    pub(crate) fn indexed_columns(self) -> usize {
        self.number(INDEXED_COLUMNS).unwrap_or(32).try_into().unwrap_or(usize::MAX)
    }

    pub(crate) fn stats_columns(self) -> Option<Vec<Vec<String>>> {
        self.get(STATS_COLUMNS).map(column_list)
    }

    pub(crate) fn column_mapping(self) -> Result<ColumnMapping> {
        match self.get(COLUMN_MAPPING).unwrap_or("none").to_lowercase().as_str() {
            "none" => Ok(ColumnMapping::None),
            "name" => Ok(ColumnMapping::Name),
            "id" => Ok(ColumnMapping::Id),
            other => Err(Error::unsupported(format_args!("the column mapping mode '{other}'"))),
        }
    }

    fn number(self, key: &str) -> Option<i64> {
        self.get(key)?.parse().ok()
    }

    fn duration(self, key: &str) -> Result<Option<i64>> {
        let parse =
            |text| duration_millis(text).ok_or_else(|| bad_value(key, text, Accepts::Duration));
        self.get(key).map(parse).transpose()
    }
}

/// A positive number of bytes, or of `k`, `m`, `g` or `t`, with or without a `b`.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (count, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start();
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|it| *it == unit.strip_suffix('b').unwrap_or(unit))?;
    count.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|bytes| *bytes > 0)
}

fn checked_key(key: &str, value: &str) -> Result<String> {
    if after_prefix(key, "delta.").is_none() {
        return Ok(key.to_owned());
    }
    for prefix in [CONSTRAINT_PREFIX, FEATURE_PREFIX] {
        if let Some(name) = after_prefix(key, prefix) {
            return Ok(format!("{prefix}{name}"));
        }
    }
    let Some((key, accepts)) = KNOWN.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))
    else {
        let message = format!("'{key}' is not a table property of Delta Lake.");
        let error = Error::analysis("DELTA_UNKNOWN_CONFIGURATION", "F0000", message);
        return Err(error.with("config", key));
    };
    let valid = match accepts {
        Accepts::Flag => ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(value)),
        Accepts::OneOf(words) => words.iter().any(|word| word.eq_ignore_ascii_case(value)),
        Accepts::Number(low, high) => value.parse().is_ok_and(|n| (*low..=*high).contains(&n)),
        Accepts::Duration => duration_millis(value).is_some(),
        Accepts::Size => parse_size(value).is_some(),
        Accepts::Text => true,
        Accepts::Nothing => false,
    };
    if valid { Ok((*key).to_owned()) } else { Err(bad_value(key, value, *accepts)) }
}

fn bad_value(key: &str, value: &str, accepts: Accepts) -> Error {
    let wanted = match accepts {
        Accepts::Flag => "true or false".to_owned(),
        Accepts::OneOf(words) => format!("one of {}", words.join(", ")),
        Accepts::Number(low, high) => format!("a whole number from {low} to {high}"),
        Accepts::Size => "a size such as '128mb'".to_owned(),
        Accepts::Duration => "a time such as 'interval 7 days', in weeks or less".to_owned(),
        Accepts::Text | Accepts::Nothing => {
            let message = format!("The table property '{key}' cannot be set by hand.");
            let kind = ErrorKind::Unsupported;
            return Error::new(kind, "DELTA_CANNOT_MODIFY_TABLE_PROPERTY", "42939", message)
                .with("prop", key);
        }
    };
    let message = format!("The table property '{key}' must be {wanted}, not '{value}'.");
    Error::new(ErrorKind::IllegalArgument, "INVALID_PROPERTY_VALUE", "42602", message)
        .with("value", value)
}

fn after_prefix<'k>(key: &'k str, prefix: &str) -> Option<&'k str> {
    let (start, rest) = key.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Reads `[interval] 1 week 2 days`. Months and years have no fixed length, and are refused.
fn duration_millis(text: &str) -> Option<i64> {
    let text = text.to_lowercase();
    let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let terms = words.chunks(2).map(|term| {
        let [amount, unit] = term else { return None };
        let unit_millis = match unit.strip_suffix('s').unwrap_or(unit) {
            "week" => 7.0 * DAY_MILLIS as f64,
            "day" => DAY_MILLIS as f64,
            "hour" => HOUR_MILLIS as f64,
            "minute" => 60_000.0,
            "second" => 1000.0,
            "millisecond" => 1.0,
            "microsecond" => 0.001,
            _ => return None,
        };
        Some(amount.parse::<f64>().ok()? * unit_millis)
    });
    let millis: f64 = terms.sum::<Option<_>>()?;
    (!words.is_empty() && millis.is_finite() && millis >= 0.0).then_some(millis as i64)
}

/// Reads ``a, b.c, `d,e` ``.
fn column_list(text: &str) -> Vec<Vec<String>> {
    let (mut columns, mut path, mut name) = (Vec::new(), Vec::new(), String::new());
    let (mut quoted, mut characters) = (false, text.chars().chain([',']).peekable());
    while let Some(character) = characters.next() {
        match character {
            '`' if quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => quoted = !quoted,
            _ if quoted => name.push(character),
            '.' => path.push(std::mem::take(&mut name)),
            ',' if !name.is_empty() => {
                path.push(std::mem::take(&mut name));
                columns.push(std::mem::take(&mut path));
            }
            _ if character == ',' || character.is_whitespace() => {}
            _ => name.push(character),
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        assert_eq!(duration_millis("INTERVAL 1 week 2 hours"), Some(170 * HOUR_MILLIS));
        assert_eq!(duration_millis("0 days"), Some(0));
        for text in ["", "interval", "7", "1 month", "-1 day", "inf days"] {
            assert_eq!(duration_millis(text), None, "{text}");
        }
    }

    #[test]
    fn column_lists() {
        assert_eq!(column_list(" a, b.`c, ``d`"), [vec!["a"], vec!["b", "c, `d"]]);
    }
}
