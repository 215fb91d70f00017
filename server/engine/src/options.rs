//! What the operator decides about an engine.

use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Default)]
pub struct Options {
    /// The location of the catalog and of managed tables.
    pub warehouse: String,
    /// The memory that the caches and checkpoints of all sessions may hold.
    pub cache_bytes: usize,
    /// The memory that all running statements may hold together.
    pub memory_bytes: Option<usize>,
    /// Where statements spill, in place of the system's temporary folder.
    pub spill_folder: Option<PathBuf>,
    /// Endpoints and credentials of object stores, by `object_store`'s names for them.
    pub storage: BTreeMap<String, String>,
    /// The settings of each catalog beside the embedded one, by its name.
    pub catalogs: BTreeMap<String, BTreeMap<String, String>>,
    /// Whether users are authenticated, and so may do only what they were granted.
    pub checks_privileges: bool,
    /// The server's own files, which no statement may read or write.
    pub private_files: Vec<PathBuf>,
    pub python: crate::python::Options,
}
