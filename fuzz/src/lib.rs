//! Runs a target's input as the server would run it.

mod words;

use std::path::Path;
use std::sync::LazyLock;
use std::thread;

use deltawire_storage::{Location, Storage, Store};
use tokio::runtime::{Builder, Runtime};

pub use self::words::replace_a_word;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// The parsers recurse as deep as the server's own stacks allow.
pub fn on_a_servers_stack(work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(deltawire_proto::STACK_BYTES);
        builder.spawn_scoped(scope, work).unwrap();
    });
}

pub fn in_an_empty_folder(work: impl AsyncFnOnce(&Path, Store)) {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::parse(folder.path().to_str().unwrap()).unwrap();
    RUNTIME.block_on(work(folder.path(), Storage::new().store(&location).unwrap()));
}
