//! What was asked, before any name is looked up. SQL text and protobuf both become this.

mod command;
mod expr;
mod origin;
mod python;
mod query;
mod sql;
mod stream;
mod table;
mod transform;

pub use command::*;
pub use expr::*;
pub use python::*;
pub use query::*;
pub use sql::*;
pub use stream::*;
pub use table::*;
pub use transform::*;

/// A dotted name, already split and without its backticks.
pub type Name = Vec<String>;

/// The number that a client gave a DataFrame, by which its columns refer to it.
pub type PlanId = i64;
