//! What both services keep of a database, a table and a partition.

use std::collections::BTreeMap;

const LONGEST_COMMENT: usize = 255;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Database {
    pub name: String,
    pub location: Option<String>,
    pub comment: Option<String>,
    pub parameters: BTreeMap<String, String>,
    pub original: Original<hive_metastore::Database>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub database: String,
    pub name: String,
    pub kind: TableKind,
    /// In seconds. It tells a table from an earlier one of its name.
    pub created: Option<i64>,
    pub location: Option<String>,
    pub format: Format,
    /// Without the partition keys.
    pub columns: Vec<Column>,
    pub partition_keys: Vec<Column>,
    /// It is only read.
    pub has_buckets: bool,
    pub parameters: BTreeMap<String, String>,
    pub original: Original<hive_metastore::Table>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TableKind {
    Managed,
    #[default]
    External,
    /// Such as `VIRTUAL_VIEW`.
    Other(String),
}

/// The Java classes by which Hive would read and write the files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Format {
    pub input: String,
    pub output: String,
    pub serde: String,
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub name: String,
    pub data_type: String,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    pub values: Vec<String>,
    pub location: String,
    pub serde: String,
}

/// A record as the service gave it, so that an update keeps what we have no field for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Original<H> {
    pub(crate) hive: H,
    pub(crate) glue: serde_json::Value,
}

impl TableKind {
    pub(crate) fn of(name: &str) -> Self {
        match name {
            "MANAGED_TABLE" => Self::Managed,
            // Glue does not ask for one.
            "EXTERNAL_TABLE" | "" => Self::External,
            other => Self::Other(other.to_owned()),
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Managed => "MANAGED_TABLE",
            Self::External => "EXTERNAL_TABLE",
            Self::Other(name) => name,
        }
    }
}

impl Column {
    /// As it is read back: both services fold the name's case, and take one short line of comment.
    pub fn new(name: &str, data_type: String, comment: Option<&str>) -> Self {
        let line = |text: &str| format!("{text:.LONGEST_COMMENT$}").replace(char::is_control, " ");
        let comment = comment.filter(|text| !text.is_empty()).map(line);
        Self { name: name.to_lowercase(), data_type, comment }
    }
}

impl Table {
    /// Hive goes by the parameter, whatever the kind says.
    pub fn set_managed(&mut self, managed: bool) {
        if managed {
            self.kind = TableKind::Managed;
            self.parameters.remove("EXTERNAL");
        } else {
            self.kind = TableKind::External;
            self.parameters.insert("EXTERNAL".to_owned(), "TRUE".to_owned());
        }
    }

    pub fn is_managed(&self) -> bool {
        self.kind == TableKind::Managed && !self.is_on("EXTERNAL")
    }

    pub fn is_on(&self, parameter: &str) -> bool {
        self.parameters.get(parameter).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}
