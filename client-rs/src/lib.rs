//! An async client for deltawire, and for any server of Spark Connect with Delta Connect.
//!
//! A [`DataFrame`] is a plan. Building one sends nothing; an action such as
//! [`collect`](DataFrame::collect) has the server resolve and run it.
//!
//! ```no_run
//! use deltawire_client::functions::{col, sum};
//! use deltawire_client::{DeltaTable, Session};
//!
//! #[derive(serde::Deserialize)]
//! struct Revenue {
//!     brand: Option<String>,
//!     total: f64,
//! }
//!
//! # async fn run() -> deltawire_client::Result<()> {
//! let session = Session::connect("sc://localhost:15002").await?;
//! let events = DeltaTable::for_name(&session, "demo.events");
//! events.delete(col("price").lt(0)).await?;
//!
//! let revenue: Vec<Revenue> = events
//!     .to_df()
//!     .filter(col("event_type").eq("purchase"))
//!     .group_by(["brand"])
//!     .agg([sum("price").alias("total")])
//!     .collect_as()
//!     .await?;
//! # Ok(()) }
//! ```
//!
//! # What text means
//!
//! | Parameter | A `&str` is | As in |
//! |---|---|---|
//! | `impl Into<Column>` | a value | `col("brand").eq("acme")` |
//! | [`impl IntoColumn`](IntoColumn) | a column's name | `sum("price")` |
//! | [`impl IntoExpr`](IntoExpr) | SQL | `filter("price > 10")` |
//!
//! # Lost connections
//!
//! A call whose connection breaks goes on where it was, with no row lost or repeated. A write is
//! never run twice: if its outcome cannot be learned, the call fails with
//! [`Error::ConnectionLost`], and the table's history shows whether it committed.

#![warn(missing_docs)]

mod arrow_types;
mod catalog;
mod column;
mod data_type;
mod dataframe;
pub mod delta;
mod error;
pub mod functions;
mod literal;
mod reader;
mod results;
mod session;
mod settings;
mod sql;
pub mod streaming;
mod transport;
mod tree;
mod upload;
mod window;
mod writer;

pub use catalog::{Catalog, ColumnInfo, DatabaseInfo, TableInfo};
pub use column::{Column, IntoColumn, IntoExpr, SortKey, When};
pub use data_type::{DataType, Field};
pub use dataframe::{DataFrame, Grouped, JoinType};
pub use delta::DeltaTable;
pub use error::{Error, ErrorKind, Result, ServerError};
pub use reader::Reader;
pub use results::{BatchStream, Progress};
pub use session::{Session, SessionBuilder};
pub use settings::Settings;
pub use sql::Sql;
pub use window::{Bound, Window};
pub use writer::{SaveMode, TableWriter, Writer};
pub use {arrow_array, arrow_schema};
