//! Spark's data types, and their names in SQL.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Collation, quote_if_needed, same_name};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Null,
    Boolean,
    Byte,
    Short,
    Integer,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    /// Compares by its bytes.
    String,
    /// A string that compares by a collation. It has the values and the Arrow form of a `String`.
    /// Only a declaration has `UTF8_BINARY` here, which overrides a table's default.
    Collated(Collation),
    /// Only in declarations: a value of this type is a `String`.
    Char(u32),
    /// Only in declarations: a value of this type is a `String`.
    Varchar(u32),
    Binary,
    Date,
    Timestamp,
    TimestampNtz,
    YearMonthInterval {
        start: YearMonthField,
        end: YearMonthField,
    },
    DayTimeInterval {
        start: DayTimeField,
        end: DayTimeField,
    },
    CalendarInterval,
    Array {
        element: Arc<DataType>,
        contains_null: bool,
    },
    Map {
        key: Arc<DataType>,
        value: Arc<DataType>,
        value_contains_null: bool,
    },
    Struct(StructType),
    Variant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum YearMonthField {
    Year,
    Month,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DayTimeField {
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StructType {
    pub fields: Arc<[StructField]>,
}

pub type FieldMetadata = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StructField {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub metadata: FieldMetadata,
}

impl DataType {
    pub const MAX_DECIMAL_PRECISION: u8 = 38;

    /// An array that may hold NULL.
    pub fn array(element: DataType) -> Self {
        Self::Array { element: Arc::new(element), contains_null: true }
    }

    /// A map whose values may be NULL.
    pub fn map(key: DataType, value: DataType) -> Self {
        Self::Map { key: Arc::new(key), value: Arc::new(value), value_contains_null: true }
    }

    pub fn is_integral(&self) -> bool {
        matches!(self, Self::Byte | Self::Short | Self::Integer | Self::Long)
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub fn is_numeric(&self) -> bool {
        self.is_integral() || self.is_floating() || matches!(self, Self::Decimal { .. })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array { .. } | Self::Map { .. } | Self::Struct(_))
    }

    /// Whether `test` holds for this type or any type inside it.
    pub fn contains(&self, test: &impl Fn(&DataType) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array { element, .. } => element.contains(test),
                Self::Map { key, value, .. } => key.contains(test) || value.contains(test),
                Self::Struct(fields) => fields.iter().any(|field| field.data_type.contains(test)),
                _ => false,
            }
    }

    /// Rebuilds the type from the inside out.
    pub fn transform(&self, change: &impl Fn(DataType) -> DataType) -> DataType {
        change(match self {
            Self::Array { element, contains_null } => Self::Array {
                element: Arc::new(element.transform(change)),
                contains_null: *contains_null,
            },
            Self::Map { key, value, value_contains_null } => Self::Map {
                key: Arc::new(key.transform(change)),
                value: Arc::new(value.transform(change)),
                value_contains_null: *value_contains_null,
            },
            Self::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|field| StructField {
                        data_type: field.data_type.transform(change),
                        ..field.clone()
                    })
                    .collect(),
            ),
            other => other.clone(),
        })
    }

    /// The same type with NULL allowed at every depth.
    pub fn as_nullable(&self) -> DataType {
        self.transform(&|data_type| match data_type {
            Self::Array { element, .. } => Self::Array { element, contains_null: true },
            Self::Map { key, value, .. } => Self::Map { key, value, value_contains_null: true },
            Self::Struct(fields) => Self::Struct(
                fields
                    .iter()
                    .map(|field| StructField { nullable: true, ..field.clone() })
                    .collect(),
            ),
            other => other,
        })
    }

    /// Whether there is a CHAR or VARCHAR at any depth.
    pub fn has_lengths(&self) -> bool {
        self.contains(&|part| matches!(part, Self::Char(_) | Self::Varchar(_)))
    }

    /// The type that values have: what only declarations can say becomes STRING at every depth.
    pub fn without_lengths(&self) -> DataType {
        self.transform(&|data_type| match data_type {
            Self::Char(_) | Self::Varchar(_) | Self::Collated(Collation::BINARY) => Self::String,
            other => other,
        })
    }

    /// The lower-case spelling of `DESCRIBE` and `typeof`, such as `struct<a:int>`.
    pub fn simple_name(&self) -> String {
        match self {
            Self::Array { element, .. } => format!("array<{}>", element.simple_name()),
            Self::Map { key, value, .. } => {
                format!("map<{},{}>", key.simple_name(), value.simple_name())
            }
            Self::Struct(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|field| format!("{}:{}", field.name, field.data_type.simple_name()))
                    .collect();
                format!("struct<{}>", fields.join(","))
            }
            Self::Collated(collation) => format!("string collate {collation}"),
            other => other.to_string().to_lowercase(),
        }
    }
}

/// The upper-case spelling of SQL and error messages, such as `STRUCT<a: INT>`.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("VOID"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Byte => f.write_str("TINYINT"),
            Self::Short => f.write_str("SMALLINT"),
            Self::Integer => f.write_str("INT"),
            Self::Long => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::String => f.write_str("STRING"),
            Self::Collated(collation) => write!(f, "STRING COLLATE {collation}"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::Varchar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary => f.write_str("BINARY"),
            Self::Date => f.write_str("DATE"),
            Self::Timestamp => f.write_str("TIMESTAMP"),
            Self::TimestampNtz => f.write_str("TIMESTAMP_NTZ"),
            Self::YearMonthInterval { start, end } => write_interval(f, start.name(), end.name()),
            Self::DayTimeInterval { start, end } => write_interval(f, start.name(), end.name()),
            Self::CalendarInterval => f.write_str("INTERVAL"),
            Self::Array { element, .. } => write!(f, "ARRAY<{element}>"),
            Self::Map { key, value, .. } => write!(f, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let describe = |field: &StructField| {
                    let constraint = if field.nullable { "" } else { " NOT NULL" };
                    format!("{}: {}{constraint}", quote_if_needed(&field.name), field.data_type)
                };
                write!(f, "STRUCT<{}>", fields.iter().map(describe).collect::<Vec<_>>().join(", "))
            }
            Self::Variant => f.write_str("VARIANT"),
        }
    }
}

fn write_interval(f: &mut fmt::Formatter<'_>, start: &str, end: &str) -> fmt::Result {
    if start == end {
        write!(f, "INTERVAL {start}")
    } else {
        write!(f, "INTERVAL {start} TO {end}")
    }
}

impl YearMonthField {
    pub const ALL: [Self; 2] = [Self::Year, Self::Month];

    pub fn name(self) -> &'static str {
        match self {
            Self::Year => "YEAR",
            Self::Month => "MONTH",
        }
    }
}

impl DayTimeField {
    pub const ALL: [Self; 4] = [Self::Day, Self::Hour, Self::Minute, Self::Second];

    pub fn name(self) -> &'static str {
        match self {
            Self::Day => "DAY",
            Self::Hour => "HOUR",
            Self::Minute => "MINUTE",
            Self::Second => "SECOND",
        }
    }
}

impl StructType {
    pub fn iter(&self) -> std::slice::Iter<'_, StructField> {
        self.fields.iter()
    }

    pub fn len(&self) -> usize {
        self.fields.len()
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// The first field of that name, without regard to case, and its position.
    pub fn find(&self, name: &str) -> Option<(usize, &StructField)> {
        self.iter().enumerate().find(|(_, field)| same_name(&field.name, name))
    }

    /// The same fields with NULL allowed at every depth.
    pub fn as_nullable(&self) -> StructType {
        self.iter()
            .map(|field| StructField {
                data_type: field.data_type.as_nullable(),
                nullable: true,
                ..field.clone()
            })
            .collect()
    }
}

impl FromIterator<StructField> for StructType {
    fn from_iter<I: IntoIterator<Item = StructField>>(fields: I) -> Self {
        Self { fields: fields.into_iter().collect() }
    }
}

impl StructField {
    pub fn new(name: impl Into<String>, data_type: DataType, nullable: bool) -> Self {
        Self { name: name.into(), data_type, nullable, metadata: FieldMetadata::new() }
    }
}

impl Hash for StructField {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.data_type, self.nullable).hash(state);
    }
}
