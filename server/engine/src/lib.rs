//! Resolves and runs plans against the catalog, files and Delta tables.
//!
//! [`Session::execute`] hands a query to the resolver, which yields a DataFusion plan for
//! `execution` to run, and a command to its file under `statements`.

mod access;
mod cache;
pub mod catalog;
pub mod cluster;
mod column_values;
mod ddl;
mod engine;
mod errors;
mod execution;
pub mod files;
mod held;
mod identity;
mod memory;
mod observation;
mod options;
mod outline;
pub mod python;
mod rerun;
mod resolve;
mod rows;
mod secrets;
mod session;
mod settings;
mod statements;
pub mod streaming;
mod tables;
mod trace;
mod tree;
mod variables;
mod views;
mod write;

pub use ddl::schema_ddl;
pub use deltawire_delta::scan::{Progress, StageProgress};
pub use deltawire_functions::function_names;
pub use engine::Engine;
pub use execution::{Output, interruptible, measured};
pub use identity::Identity;
pub use observation::{Observations, ObservedMetrics};
pub use options::Options;
pub use outline::{outline, outline_stream};
pub use secrets::{REDACTED, without_secrets};
pub use session::Session;
pub use settings::Settings;
pub use trace::Trace;
pub use tree::tree_string;
