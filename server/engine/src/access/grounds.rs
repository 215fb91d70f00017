//! The privileges by which rows were read, so that a cache or checkpoint lasts no longer than they do.

use std::collections::HashSet;
use std::sync::Arc;

use deltawire_storage::Location;
use parking_lot::Mutex;

use crate::Identity;
use crate::catalog::{Policy, Securable};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Ground {
    Administrator,
    /// By its folder, which a rename does not change.
    Table(Location),
    Files(Location),
    /// A view, or whatever the view `lender` lent.
    Named {
        on: Securable,
        lender: Option<Securable>,
    },
}

/// Empty unless privileges are checked. Clones share what they note.
#[derive(Clone, Default)]
pub(crate) struct Grounds(Option<Arc<Noted>>);

struct Noted {
    /// `None` for a checkpoint, which has run its query, and outlasts the tables that it read.
    reader: Option<Arc<Identity>>,
    own: Mutex<HashSet<Ground>>,
    included: Mutex<Vec<Arc<Noted>>>,
}

impl Grounds {
    pub(super) fn new(reader: &Arc<Identity>) -> Self {
        Self::of(Some(Arc::clone(reader)), Vec::new())
    }

    pub fn of_checkpoint(self) -> Self {
        self.0.map_or_else(Self::default, |noted| Self::of(None, vec![noted]))
    }

    fn of(reader: Option<Arc<Identity>>, included: Vec<Arc<Noted>>) -> Self {
        Self(Some(Arc::new(Noted { reader, own: Mutex::default(), included: included.into() })))
    }

    pub(super) fn note(&self, ground: Ground) {
        if let Some(noted) = &self.0 {
            noted.own.lock().insert(ground);
        }
    }

    pub fn include(&self, other: &Self) {
        if let (Some(own), Some(other)) = (&self.0, &other.0) {
            // A cache that this statement made may have these very grounds. A cycle would leak.
            if !other.walk().iter().any(|(noted, _)| Arc::ptr_eq(noted, own)) {
                own.included.lock().push(Arc::clone(other));
            }
        }
    }

    pub(super) fn has_loans(&self) -> bool {
        let is_loan = |ground: &Ground| matches!(ground, Ground::Named { lender: Some(_), .. });
        self.0.iter().flat_map(Noted::walk).any(|(noted, _)| noted.own.lock().iter().any(is_loan))
    }

    pub(super) fn hold(&self, who: &Identity, policy: &Policy) -> bool {
        self.0.iter().flat_map(Noted::walk).all(|(noted, outlasts)| {
            // A cache that is not filled yet would read as the user was, with their former groups.
            (outlasts || noted.reader.as_deref() == Some(who))
                && noted.own.lock().iter().all(|ground| ground.holds(who, policy, outlasts))
        })
    }
}

impl Noted {
    /// Itself and all that it includes, each with whether it lies under a checkpoint.
    fn walk(self: &Arc<Self>) -> Vec<(Arc<Self>, bool)> {
        let (mut pending, mut seen) = (vec![(Arc::clone(self), false)], HashSet::new());
        let mut found = Vec::new();
        while let Some((noted, outlasts)) = pending.pop() {
            let outlasts = outlasts || noted.reader.is_none();
            if seen.insert((Arc::as_ptr(&noted), outlasts)) {
                pending.extend(noted.included.lock().iter().map(|it| (Arc::clone(it), outlasts)));
                found.push((noted, outlasts));
            }
        }
        found
    }
}

impl Ground {
    fn holds(&self, who: &Identity, policy: &Policy, outlasts: bool) -> bool {
        match self {
            _ if who.is_administrator => true,
            Self::Administrator => false,
            Self::Table(folder) if outlasts && policy.table_around(folder).is_none() => true,
            Self::Table(folder) | Self::Files(folder) => policy.level_at(who, folder).is_some(),
            Self::Named { on, .. } if !policy.exists(on) => outlasts,
            Self::Named { on, .. } if policy.level(who, on).is_some() => true,
            Self::Named { on, lender } => lender.as_ref().is_some_and(|view| {
                if policy.exists(view) { policy.lends(view, on) } else { outlasts }
            }),
        }
    }
}
