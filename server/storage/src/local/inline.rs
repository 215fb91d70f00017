//! Small file operations without a change of threads, which takes longer than they do.

use std::cell::Cell;
use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::path::Path;
use object_store::{Error, GetOptions, GetResult, GetResultPayload, ObjectMeta, Result};

/// The allocator keeps the room of a buffer up to this size for the thread that made it, so each
/// thread of a pool would come to hold some.
const SMALL_BYTES: u64 = 512 << 10;

thread_local! {
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, which has this thread to itself and so may wait for the disk on it.
pub fn on_own_thread<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OWN_THREAD.set(self.0);
        }
    }
    let _restore = Restore(IS_OWN_THREAD.replace(true));
    work()
}

pub(super) fn is_allowed() -> bool {
    IS_OWN_THREAD.get()
}

/// `None` for all but a file's absence, its metadata, or the whole of a small one.
pub(super) fn get(
    on_disk: &std::path::Path,
    path: &Path,
    options: &GetOptions,
) -> Option<Result<GetResult>> {
    let mut found = match fs::metadata(on_disk) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let path = on_disk.to_string_lossy().into_owned();
            return Some(Err(Error::NotFound { path, source: cause.into() }));
        }
        found => found.ok().filter(|found| found.is_file() && options.range.is_none())?,
    };
    let mut bytes = Vec::new();
    if !options.head {
        let mut file = (found.len() <= SMALL_BYTES).then(|| File::open(on_disk).ok())??;
        found = file.metadata().ok()?;
        file.read_to_end(&mut bytes).ok().filter(|read| *read as u64 == found.len())?;
    }
    let meta = describe(path, &found)?;
    options.check_preconditions(&meta).ok()?;
    let payload = GetResultPayload::Stream(stream::iter([Ok(Bytes::from(bytes))]).boxed());
    Some(Ok(GetResult { payload, range: 0..meta.size, meta, attributes: Default::default() }))
}

/// Just as `object_store` does, as a snapshot compares this with what a listing said.
fn describe(path: &Path, file: &Metadata) -> Option<ObjectMeta> {
    let modified = file.modified().ok()?;
    let micros = modified.duration_since(UNIX_EPOCH).ok()?.as_micros();
    Some(ObjectMeta {
        location: path.clone(),
        last_modified: modified.into(),
        size: file.len(),
        e_tag: Some(format!("{:x}-{micros:x}-{:x}", file.ino(), file.len())),
        version: None,
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use object_store::ObjectStoreExt;

    use super::*;
    use crate::local::DurableDisk;

    #[tokio::test]
    async fn an_own_thread_gets_the_same_answers_at_once() {
        let (folder, disk) = (tempfile::tempdir().unwrap(), DurableDisk::default());
        let root = Path::from_absolute_path(folder.path()).unwrap();
        let (file, missing) = (root.clone().join("file"), root.join("missing"));
        disk.put(&file, "text".into()).await.unwrap();
        let meta = disk.head(&file).await.unwrap();
        on_own_thread(|| {
            assert_eq!(disk.head(&file).now_or_never().unwrap().unwrap(), meta);
            let found = disk.get(&file).now_or_never().unwrap().unwrap();
            assert_eq!(found.meta, meta);
            assert_eq!(found.bytes().now_or_never().unwrap().unwrap(), "text");
            let absence = disk.get(&missing).now_or_never().unwrap();
            assert!(matches!(absence, Err(Error::NotFound { .. })));
        });
        assert!(!is_allowed());
    }
}
