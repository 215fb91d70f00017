//! Spark's data types, their Arrow form, and the one error type.

mod arrow_form;
mod collation;
mod data_type;
mod error;
mod json;
mod literal;
mod names;
mod origin;
mod portable;
pub mod variant;

pub use arrow_form::{UTC, conform};
pub use collation::{Collation, CollationRules};
pub use data_type::{
    DataType, DayTimeField, FieldMetadata, StructField, StructType, YearMonthField,
};
pub use datafusion_common::ScalarValue;
pub use error::{Error, ErrorKind, Result};
pub use json::COLLATIONS_KEY;
pub use literal::Literal;
pub use names::{Options, quote_if_needed, quote_name, quote_path, same_name};
pub use origin::{Origin, Place, SqlFragment};
