//! Spark's value rules and built-in functions.
//!
//! [`call`] finds a function in the `registry`. Its resolve step checks and casts the arguments
//! (`call`, `coercion`, `cast`) and yields either DataFusion's own expression nodes or a `udf`
//! around a kernel, which reads its arguments through `input`. Every expression has exactly the
//! Arrow form of its Spark type, so DataFusion never coerces anything.

mod aggregate;
mod call;
mod cast;
mod coercion;
mod collation;
mod csv;
mod decimal;
mod errors;
mod footprint;
mod generator;
mod guard;
mod input;
mod json;
mod names;
mod nested;
pub mod records;
mod registry;
mod scalar;
pub mod statement;
#[cfg(test)]
mod tests;
mod time;
mod typed;
mod udf;
mod variant;

pub use aggregate::{
    Edges, Modifiers, Over, PortableAggregate, PortableWindow, aggregate, in_order, window,
};
pub use call::call;
pub use cast::{assign, cast, cast_array, show_strings, try_cast};
pub use coercion::{comparable, wider_type};
pub use collation::Strength;
pub use footprint::{copied_bytes, written_bytes};
pub use generator::{Generator, generator};
pub use guard::{can_fail, guard_filter, guard_plan, guard_value};
pub use json::JsonFormat;
pub use names::{display_name, literal_name};
pub use registry::{FunctionKind, function_kind, function_names};
pub use scalar::access::{struct_field, subscript};
pub use scalar::comparison::normalize_key;
pub use scalar::higher_order::{PortableLambdas, lambda, lambda_variables, takes_lambdas};
pub use scalar::partition::{INCREASING_ID, Partition, ROW_NUMBER};
pub use scalar::session::require;
pub use scalar::sort_key::sort_key;
pub use scalar::struct_edit::{FieldSource, with_fields};
pub use time::pattern::DatePattern;
pub use time::zone::TimeZone;
pub use typed::{Context, PYTHON_PREFIX, Typed};
pub use udf::{Binding, Mode, Settings, locate, origin_of};
pub use variant::variant_part;
