//! Streaming queries, which run on the server one batch after another.
//!
//! ```no_run
//! use deltawire_client::functions::{count, window};
//! use deltawire_client::streaming::Trigger;
//!
//! # async fn run(session: deltawire_client::Session) -> deltawire_client::Result<()> {
//! let query = session
//!     .read_stream()
//!     .table("events")
//!     .with_watermark("time", "10 minutes")
//!     .group_by([window("time", "1 hour")])
//!     .agg([count("*").alias("events")])
//!     .write_stream()
//!     .checkpoint("/data/checkpoints/hourly")
//!     .trigger(Trigger::AvailableNow)
//!     .to_table("hourly")
//!     .await?;
//! query.await_termination().await?;
//! # Ok(()) }
//! ```

mod manager;
mod progress;
mod query;
mod reader;
mod writer;

pub use self::manager::Streams;
pub use self::progress::BatchProgress;
pub use self::query::{Failure, Status, StreamingQuery};
pub use self::reader::StreamReader;
pub use self::writer::{OutputMode, StreamWriter, Trigger};

/// The protocol has no wait of zero.
fn timeout_millis(timeout: std::time::Duration) -> i64 {
    i64::try_from(timeout.as_millis()).unwrap_or(i64::MAX).max(1)
}
