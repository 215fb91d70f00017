//! A store as data for another process, which opens it with credentials of its own.

use std::sync::Arc;

use deltawire_types::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};

use crate::{Links, Location, Scope, Storage, Store, Usage};

#[derive(Serialize, Deserialize)]
pub struct PortableStore {
    location: String,
    is_scoped: bool,
}

/// The other process knows no privileges. It reads the files that it is given, which the sender
/// must check, and writes only what really lies in this folder.
#[derive(Debug)]
struct WritesWithin(Location);

impl PortableStore {
    pub fn of(store: &Store) -> Self {
        Self { location: store.location().to_string(), is_scoped: store.is_scoped() }
    }

    pub fn open(&self, storage: &Storage) -> Result<Store> {
        let store = storage.store(&Location::parse(&self.location)?)?;
        if !self.is_scoped {
            return Ok(store);
        }
        let real =
            Links::default().real(store.location()).map_err(|_| outside(store.location()))?;
        Ok(store.scoped(Arc::new(WritesWithin(real))))
    }
}

impl Scope for WritesWithin {
    fn check(&self, named: &Location, real: Option<&Location>, usage: Usage) -> Result<()> {
        let is_allowed = usage == Usage::Read || real.is_some_and(|real| self.0.contains(real));
        if is_allowed { Ok(()) } else { Err(outside(named)) }
    }
}

fn outside(place: &Location) -> Error {
    let message = format!("{place} leads out of the table's folder.");
    Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
}
