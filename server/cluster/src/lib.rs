//! Runs the engine's plans on Ballista's scheduler and workers.
//!
//! The engine hands a part of a plan to its [`Link`]. That packs it with `codec` and sends it to
//! the [`scheduler`], where Ballista cuts it into stages and gives their tasks to the free cores of
//! each [`worker`]. Tasks write Ballista's shuffle files and read each other's over Arrow Flight.
//! The link reads those of the last stage.

mod codec;
mod link;
mod metrics;
mod peers;
mod protocol;
pub mod scheduler;
mod security;
mod settings;
pub mod worker;

pub use link::Link;
pub use security::{Credentials, Security};

/// The processes of a cluster must agree on all of it.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));

/// Why a scheduler or a worker cannot start or go on.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;
