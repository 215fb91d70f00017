//! Table features: which a protocol supports, which a table needs, and which we honour.

use std::collections::BTreeSet;

use deltawire_storage::Location;
use deltawire_types::{DataType, Error, ErrorKind, Result};

use crate::actions::{Configuration, Protocol};
use crate::properties::{FEATURE_PREFIX, MIN_READER_VERSION, MIN_WRITER_VERSION};
use crate::schema::{INVARIANT_KEY, all_fields};
use crate::uniform::FORMATS;
use crate::{ColumnMapping, Definition};

/// From these versions on, a protocol lists its features.
const LISTING_READER: i32 = 3;
const LISTING_WRITER: i32 = 7;

struct Feature {
    name: &'static str,
    /// The lowest reader and writer versions that can support it.
    versions: (i32, i32),
    /// Whether a table's schema or properties use it.
    used: fn(&Definition) -> bool,
    writes: Writes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writes {
    Honoured,
    /// It asks nothing of writers while it is not used.
    WhileUnused,
}

const fn feature(
    name: &'static str,
    versions: (i32, i32),
    writes: Writes,
    used: fn(&Definition) -> bool,
) -> Feature {
    Feature { name, versions, used, writes }
}

/// Every reader feature here is one that we read.
const FEATURES: &[Feature] = {
    use Writes::{Honoured, WhileUnused};
    const WRITER: (i32, i32) = (1, LISTING_WRITER);
    const READER: (i32, i32) = (LISTING_READER, LISTING_WRITER);
    &[
        feature("appendOnly", (1, 2), Honoured, |it| it.properties().append_only()),
        feature("invariants", (1, 2), Honoured, |it| {
            it.has_field_metadata(&[INVARIANT_KEY])
                || all_fields(it.schema()).iter().any(|(_, field)| !field.nullable)
        }),
        feature("checkConstraints", (1, 3), Honoured, |it| {
            it.properties().constraints().next().is_some()
        }),
        feature("changeDataFeed", (1, 4), Honoured, |it| it.properties().change_data_feed()),
        feature("generatedColumns", (1, 4), Honoured, |it| {
            it.has_field_metadata(&["delta.generationExpression"])
        }),
        feature("columnMapping", (2, 5), Honoured, |it| it.column_mapping() != ColumnMapping::None),
        feature("identityColumns", (1, 6), Honoured, |it| {
            it.has_field_metadata(&["delta.identity.start", "delta.identity.step"])
        }),
        feature("allowColumnDefaults", WRITER, Honoured, |it| {
            it.has_field_metadata(&["CURRENT_DEFAULT"])
        }),
        feature("checkpointProtection", WRITER, Honoured, |_| false),
        feature("clustering", WRITER, Honoured, |_| false),
        feature("collations", WRITER, Honoured, |it| {
            it.schema().iter().any(|field| field.data_type.is_collated())
        }),
        feature("collations-preview", WRITER, Honoured, |_| false),
        feature("deletionVectors", READER, Honoured, |it| it.properties().deletion_vectors()),
        feature("domainMetadata", WRITER, Honoured, |_| false),
        feature("icebergCompatV1", WRITER, WhileUnused, |it| {
            it.properties().flag("delta.enableIcebergCompatV1")
        }),
        feature("icebergCompatV2", WRITER, Honoured, |it| {
            it.properties().flag("delta.enableIcebergCompatV2")
        }),
        feature("icebergCompatV3", WRITER, Honoured, |it| {
            it.properties().flag("delta.enableIcebergCompatV3")
        }),
        feature("inCommitTimestamp", WRITER, Honoured, |it| {
            it.properties().in_commit_timestamps_since().is_some()
        }),
        feature("rowTracking", WRITER, Honoured, |it| {
            it.properties().flag(crate::row_tracking::ENABLED)
        }),
        feature("timestampNtz", READER, Honoured, |it| it.has_type(&DataType::TimestampNtz)),
        feature("typeWidening", READER, Honoured, |it| {
            it.properties().flag("delta.enableTypeWidening")
        }),
        feature("typeWidening-preview", READER, Honoured, |_| false),
        feature("v2Checkpoint", READER, Honoured, |it| {
            it.properties().is("delta.checkpointPolicy", "v2")
        }),
        feature("vacuumProtocolCheck", READER, Honoured, |_| false),
        feature("variantShredding", READER, Honoured, |_| false),
        feature("variantShredding-preview", READER, Honoured, |it| {
            it.properties().variant_shredding()
        }),
        feature("variantType", READER, Honoured, |it| it.has_type(&DataType::Variant)),
        feature("variantType-preview", READER, Honoured, |_| false),
    ]
};

/// Features, each with one that it cannot be without.
const DEPENDENCIES: [(&str, &str); 7] = [
    ("clustering", "domainMetadata"),
    ("collations", "domainMetadata"),
    ("collations-preview", "domainMetadata"),
    ("icebergCompatV2", "columnMapping"),
    ("icebergCompatV3", "columnMapping"),
    ("icebergCompatV3", "rowTracking"),
    ("rowTracking", "domainMetadata"),
];

impl Protocol {
    /// What a new table starts from.
    pub(crate) const DEFAULT: Self = Self::of_versions(1, 2);

    /// Every supported feature, whether listed or implied by the versions.
    pub fn features(&self) -> BTreeSet<&str> {
        let listed = self.reader_features.iter().chain(&self.writer_features).flatten();
        let implied = FEATURES.iter().filter(|feature| {
            let (reader, writer) = feature.versions;
            self.min_writer_version < LISTING_WRITER
                && reader <= self.min_reader_version
                && writer <= self.min_writer_version
        });
        listed.map(String::as_str).chain(implied.map(|feature| feature.name)).collect()
    }

    pub fn supports(&self, feature: &str) -> bool {
        self.features().contains(feature)
    }

    pub(crate) fn check_readable(&self, table: &Location) -> Result<()> {
        if !(1..=LISTING_READER).contains(&self.min_reader_version) {
            return Err(self.unknown_version(table));
        }
        let listed = self.reader_features.iter().flatten().map(String::as_str);
        refuse_reading(table, listed.filter(|name| find(name).is_none()).collect())
    }

    pub(crate) fn check_writable(&self, definition: &Definition, table: &Location) -> Result<()> {
        if !(1..=LISTING_WRITER).contains(&self.min_writer_version) {
            return Err(self.unknown_version(table));
        }
        definition.schema().check_collations_storable()?;
        let mut refused = self.features();
        refused.retain(|name| find(name).is_none());
        let used =
            FEATURES.iter().filter(|it| it.writes != Writes::Honoured && (it.used)(definition));
        refused.extend(used.map(|feature| feature.name));
        let formats = definition.properties().unwritten_formats();
        let formats: Vec<_> = formats.map(|name| format!("{FORMATS} = {name}")).collect();
        refused.extend(formats.iter().map(String::as_str));
        if refused.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(refused).join(", ");
        let message =
            format!("deltawire cannot write to {table}, as it does not support: {names}.");
        let kind = ErrorKind::IllegalState;
        Err(Error::new(kind, "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE", "56038", message)
            .with("tableNameOrPath", table)
            .with("unsupported", names))
    }

    /// The lowest protocol with this one's features, those that `definition` uses, and `asked`.
    pub(crate) fn raised_for(&self, definition: &Definition, asked: &Request) -> Self {
        let current = self.features();
        let by_version = asked.by_versions(self);
        let mut wanted: BTreeSet<_> = current.union(&by_version.features()).copied().collect();
        wanted.extend(&asked.features);
        let used = FEATURES.iter().filter(|feature| (feature.used)(definition));
        // A feature's stable and preview names stand in for each other.
        let stable = |name: &str| name.trim_end_matches("-preview").to_owned();
        let given: BTreeSet<_> = wanted.iter().map(|name| stable(name)).collect();
        wanted.extend(used.map(|it| it.name).filter(|name| !given.contains(&stable(name))));
        for (feature, needed) in DEPENDENCIES {
            if wanted.contains(feature) && !current.contains(feature) {
                wanted.insert(needed);
            }
        }
        if wanted == current { self.clone() } else { Self::of_features(&wanted) }
    }

    /// The lowest protocol with this one's other features, and with `gained`.
    pub(crate) fn without(&self, lost: &str, gained: Option<&str>) -> Self {
        Self::of_features(
            &self.features().into_iter().filter(|it| *it != lost).chain(gained).collect(),
        )
    }

    /// The supported features that cannot be without this one.
    pub(crate) fn dependents_of(&self, name: &str) -> Vec<&'static str> {
        let pairs = DEPENDENCIES.into_iter();
        pairs.filter(|(it, needed)| *needed == name && self.supports(it)).map(|it| it.0).collect()
    }

    const fn of_versions(min_reader_version: i32, min_writer_version: i32) -> Self {
        Self {
            min_reader_version,
            min_writer_version,
            reader_features: None,
            writer_features: None,
        }
    }

    /// Plain versions where some imply exactly these features, and otherwise a list.
    fn of_features(names: &BTreeSet<&str>) -> Self {
        let versions = |name: &str| find(name).map_or((1, LISTING_WRITER), |it| it.versions);
        let reader = names.iter().map(|name| versions(name).0).max().unwrap_or(1);
        let writer = names.iter().map(|name| versions(name).1).max().unwrap_or(1);
        let plain = Self::of_versions(reader, writer);
        if plain.features() == *names {
            return plain;
        }
        let listed = || names.iter().map(|name| (*name).to_owned());
        let for_readers = || listed().filter(|name| versions(name).0 > 1).collect();
        Self {
            reader_features: (reader == LISTING_READER).then(for_readers),
            writer_features: Some(listed().collect()),
            ..Self::of_versions(reader, LISTING_WRITER)
        }
    }

    fn unknown_version(&self, table: &Location) -> Error {
        let (reader, writer) = (self.min_reader_version, self.min_writer_version);
        let message = format!(
            "{table} needs reader version {reader} and writer version {writer}. deltawire knows \
             them up to {LISTING_READER} and {LISTING_WRITER}."
        );
        Error::new(ErrorKind::IllegalState, "DELTA_INVALID_PROTOCOL_VERSION", "KD004", message)
            .with("tableNameOrPath", table)
            .with("readerRequired", reader)
            .with("writerRequired", writer)
    }
}

/// The properties that ask for a protocol. They are not stored.
#[derive(Debug, Default)]
pub(crate) struct Request {
    reader: Option<i32>,
    writer: Option<i32>,
    features: Vec<&'static str>,
}

impl Request {
    pub(crate) fn take_from(configuration: &mut Configuration) -> Result<Self> {
        let mut version = |key| configuration.remove(key).and_then(|text| text.parse().ok());
        let (reader, writer) = (version(MIN_READER_VERSION), version(MIN_WRITER_VERSION));
        let asked = configuration.extract_if(.., |key, _| key.starts_with(FEATURE_PREFIX));
        let features = asked.map(|(key, status)| asked_feature(&key, &status));
        Ok(Self { reader, writer, features: features.collect::<Result<_>>()? })
    }

    /// What a new table starts from: the default, unless a writer version is asked for.
    pub(crate) fn new_table_protocol(&self) -> Protocol {
        if self.writer.is_some() { Protocol::of_versions(1, 1) } else { Protocol::DEFAULT }
    }

    fn by_versions(&self, current: &Protocol) -> Protocol {
        let reader = self.reader.unwrap_or(current.min_reader_version);
        Protocol::of_versions(reader, self.writer.unwrap_or(1))
    }
}

fn asked_feature(key: &str, status: &str) -> Result<&'static str> {
    let name = key.trim_start_matches(FEATURE_PREFIX);
    let Some(feature) = find(name) else {
        let message = format!("deltawire knows no table feature '{name}'.");
        let kind = ErrorKind::IllegalState;
        return Err(Error::new(kind, "DELTA_UNSUPPORTED_FEATURES_IN_CONFIG", "56038", message)
            .with("configs", key));
    };
    if !["supported", "enabled"].iter().any(|word| word.eq_ignore_ascii_case(status)) {
        let message = format!("'{key}' can only be set to 'supported', not '{status}'.");
        let kind = ErrorKind::IllegalState;
        return Err(Error::new(kind, "DELTA_UNSUPPORTED_FEATURE_STATUS", "0AKDE", message)
            .with("feature", name)
            .with("status", status));
    }
    Ok(feature.name)
}

pub(crate) fn proper_name(name: &str) -> Option<&'static str> {
    find(name).map(|feature| feature.name)
}

pub(crate) fn binds_readers(name: &str) -> bool {
    find(name).is_some_and(|feature| feature.versions.0 > 1)
}

fn find(name: &str) -> Option<&'static Feature> {
    FEATURES.iter().find(|feature| feature.name.eq_ignore_ascii_case(name))
}

fn refuse_reading(table: &Location, features: Vec<&str>) -> Result<()> {
    if features.is_empty() {
        return Ok(());
    }
    let names = features.join(", ");
    let message = format!("deltawire cannot read {table}, as it does not support: {names}.");
    Err(Error::new(
        ErrorKind::IllegalState,
        "DELTA_UNSUPPORTED_FEATURES_FOR_READ",
        "56038",
        message,
    )
    .with("tableNameOrPath", table)
    .with("unsupported", names))
}
