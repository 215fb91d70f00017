//! Locations, scoped object stores and durable local writes.

mod cloud;
mod hdfs;
mod links;
mod local;
mod location;
mod origin;
mod portable;
mod scope;
mod store;

pub use cloud::{AwsAccount, OUTCOME_UNKNOWN};
pub use links::Links;
pub use local::{Syncs, on_own_thread};
pub use location::{Location, decode_uri_path, encode_uri_path};
pub use portable::PortableStore;
pub use scope::{Scope, Usage};
pub use store::{Put, Storage, Store};
