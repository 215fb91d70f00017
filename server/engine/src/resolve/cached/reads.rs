//! Notes what a plan reads, and tells later whether any of it has changed.

use std::sync::Arc;

use deltawire_delta::{AsOf, Snapshot};
use deltawire_storage::Location;
use deltawire_types::Result;
use object_store::ObjectMeta;

use crate::access::Need;
use crate::cache::{Environment, Read};
use crate::resolve::{Resolver, wait};
use crate::views::View;

impl Resolver {
    pub(in crate::resolve) fn note_read(&mut self, read: impl FnOnce() -> Read) {
        if self.caching.tracks {
            self.caching.reads.push(read());
        }
    }

    pub(in crate::resolve) fn note_snapshot(&mut self, snapshot: &Snapshot, as_of: AsOf) {
        if as_of == AsOf::Latest {
            self.note_read(|| read_of(snapshot));
        }
    }

    /// Call this before the files are listed. A path may name a file, a pattern or a partition
    /// inside the folder that is written.
    pub(in crate::resolve) fn note_folders<'a>(
        &mut self,
        paths: impl IntoIterator<Item = &'a str>,
    ) -> Result<()> {
        if !self.caching.tracks {
            return Ok(());
        }
        let is_inner = |location: &Location| {
            location.path().filename().is_some_and(|name| name.contains(['=', '*', '?', '[', '{']))
        };
        for path in paths {
            let mut location = Location::parse(path)?;
            let store = self.access.store(&location, Need::Read)?;
            let mut goes_up = wait(store.head(store.root())).is_ok_and(|file| file.is_some());
            loop {
                let marker = self.marker(&location);
                self.caching.reads.push(Read::Folder { location: location.clone(), marker });
                match location.parent() {
                    Some(parent) if goes_up || is_inner(&location) => location = parent,
                    _ => break,
                }
                goes_up = false;
            }
        }
        Ok(())
    }

    pub(in crate::resolve) fn environment(&self) -> Environment {
        let settings = match &self.bindings.view {
            Some(view) => view.settings.clone(),
            None => self.session.settings().for_results(),
        };
        Environment { database: self.database(), settings }
    }

    /// As a cache keeps them, which may be used from inside another view.
    pub(super) fn reads_since(&self, first: usize) -> Vec<Read> {
        let mut reads: Vec<_> = self.caching.reads.iter().skip(first).cloned().collect();
        for read in &mut reads {
            if let Read::Temporary { within, .. } = read
                && same_view(within.as_ref(), self.bindings.view.as_ref())
            {
                *within = None;
            }
        }
        reads
    }

    /// Notes a cache's reads as this request's own.
    pub(super) fn repeat_reads(&mut self, reads: &[Read]) {
        for mut read in reads.iter().cloned() {
            if let Read::Temporary { within: within @ None, .. } = &mut read {
                within.clone_from(&self.bindings.view);
            }
            self.caching.reads.push(read);
        }
    }

    pub(super) fn are_current(&mut self, reads: &[Read]) -> bool {
        let means_the_same = |read: &Read| match read {
            Read::Temporary { name, within, found } => {
                let now =
                    self.session.view_within(within.as_ref().or(self.bindings.view.as_ref()), name);
                same_view(now.as_ref(), found.as_ref())
            }
            Read::Stored(_, found) => wait(self.access.is_unchanged(found)),
            Read::Delta { .. } | Read::Folder { .. } => true,
        };
        reads.iter().all(means_the_same) && self.has_same_data(reads)
    }

    /// As on Spark, files that were merely deleted leave their cached rows standing.
    pub(super) fn has_same_data(&mut self, reads: &[Read]) -> bool {
        reads.iter().all(|read| match read {
            Read::Delta { location, id, version } => self
                .latest(location)
                .is_ok_and(|now| now.version() == *version && now.metadata().id == *id),
            Read::Folder { location, marker } => {
                self.marker(location).is_none_or(|now| Some(&now) == marker.as_ref())
            }
            Read::Temporary { .. } | Read::Stored(..) => true,
        })
    }

    pub(super) fn with_current_data(&mut self, reads: &[Read]) -> Result<Vec<Read>> {
        let current = |read: &Read| {
            Ok(match read {
                Read::Delta { location, .. } => read_of(self.latest(location)?.as_ref()),
                Read::Folder { location, .. } => {
                    Read::Folder { location: location.clone(), marker: self.marker(location) }
                }
                other => other.clone(),
            })
        };
        reads.iter().map(current).collect()
    }

    /// Pins it for the request, without noting a read.
    fn latest(&mut self, location: &Location) -> Result<Arc<Snapshot>> {
        let access = self.access.for_upkeep(location, Need::Read);
        let (table, noted) = (access.delta_table(location, Need::Read)?, self.caching.reads.len());
        let snapshot = self.snapshot(&table, AsOf::Latest);
        self.caching.reads.truncate(noted);
        snapshot
    }

    /// As the request first found it.
    fn marker(&mut self, folder: &Location) -> Option<ObjectMeta> {
        let read = || {
            let store =
                self.access.for_upkeep(folder, Need::Read).store(folder, Need::Read).ok()?;
            wait(store.head(&store.path("_SUCCESS").ok()?)).ok()?
        };
        self.caching.markers.entry(folder.clone()).or_insert_with(read).clone()
    }
}

fn read_of(snapshot: &Snapshot) -> Read {
    let (location, id) = (snapshot.store().location().clone(), snapshot.metadata().id.clone());
    Read::Delta { location, id, version: snapshot.version() }
}

fn same_view(left: Option<&Arc<View>>, right: Option<&Arc<View>>) -> bool {
    left.map(Arc::as_ptr) == right.map(Arc::as_ptr)
}
