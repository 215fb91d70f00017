//! The client against a real server: the binary in `DELTAWIRE_BIN`, or the running server in
//! `DELTAWIRE_TEST_REMOTE`, which may be Spark.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod connection;
mod dataframes;
mod delta;
mod fixture;
mod proxy;
mod streaming;
mod values;
