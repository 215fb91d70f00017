//! Owners and grants of a metastore's objects, which the embedded catalog keeps by name.
//!
//! A table's files follow its privileges, so its folder is noted there before it is first used.

use std::sync::Arc;

use deltawire_metastores::Table;
use deltawire_storage::{Links, Location};
use deltawire_types::Result;

use super::External;
use crate::Identity;
use crate::catalog::authorize::Authority;
use crate::catalog::permissions::{Seen, Stamp};
use crate::catalog::state::{Change, State};
use crate::catalog::{Need, Policy, Principal, Securable, TableEntry, TableName};

/// What becomes of the owner and the grants that are kept under a name.
#[derive(Clone, Copy)]
pub(super) enum Lineage<'a> {
    /// They were of an earlier object. The caller owns this one.
    New,
    /// They are those kept under this name, which may be its own.
    Of(&'a Securable),
}

impl External {
    /// `None` if nothing is checked.
    pub(super) async fn ask<T>(
        &self,
        question: impl FnOnce(&Authority) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.home.caller.is_none() {
            return Ok(None);
        }
        self.home.log.read(|state| self.home.ask(state, question)).await
    }

    pub(super) async fn require(&self, on: &Securable, need: Need) -> Result<()> {
        self.ask(|it| it.policy.require(it.who, on, need)).await.map(drop)
    }

    pub(super) async fn require_create(&self, within: &Securable) -> Result<()> {
        self.ask(|it| it.policy.require_create(it.who, within)).await.map(drop)
    }

    /// Refuses a caller who may not even learn whether `on` exists.
    pub(super) async fn require_to_look(&self, on: &Securable, need: Need) -> Result<()> {
        let check = |Authority { who, policy, .. }: &Authority| {
            let knows = on.lineage().nth(1).is_some_and(|around| policy.knows_names(who, &around));
            if knows { Ok(()) } else { policy.require(who, on, need) }
        };
        self.ask(check).await.map(drop)
    }

    /// Keeps the items that pass the test.
    pub(super) async fn filter<T>(
        &self,
        mut items: Vec<T>,
        test: impl Fn(&Policy, &Identity, &T) -> bool,
    ) -> Result<Vec<T>> {
        let keep = |it: &Authority| {
            items.retain(|item| test(it.policy, it.who, item));
            Ok(())
        };
        self.ask(keep).await?;
        Ok(items)
    }

    /// What was last noted of a table.
    pub(super) fn noted(&self, on: &Securable) -> Option<Seen> {
        self.home.log.peek(|state| noted(state, on).cloned())
    }

    /// Notes a table that was just read, as others may have made, moved or replaced it. `before` is
    /// what was noted until then. False if that has changed, as the record may then be the older.
    pub(super) async fn note_found(
        &self,
        record: &Table,
        entry: &TableEntry,
        before: Option<Seen>,
    ) -> Result<bool> {
        let (on, seen) = (Securable::of(&entry.name), seen(record, &entry.location));
        if self.home.caller.is_none() || before.as_ref() == Some(&seen) {
            return Ok(true);
        }
        let is_same = before.as_ref().is_some_and(|before| before.created == seen.created);
        let real = Links::default().real(&entry.location)?;
        let decide = |state: &State| {
            if noted(state, &on) != before.as_ref() {
                return Ok((None, noted(state, &on) == Some(&seen)));
            }
            let policy = self.home.policy_at(state)?;
            let (seen, rights_of) = (Some(seen.clone()), is_same.then(|| on.clone()));
            let stamp = Stamp { owner: None, folder: Some(policy.stored(&real)) };
            Ok((Some((Change::Track { on: on.clone(), seen, rights_of }, stamp)), true))
        };
        self.home.log.update(decide).await
    }

    /// Notes a table that this statement has made or changed. `folder` is real, if it is new.
    pub(super) async fn note_table(
        &self,
        name: &TableName,
        record: &Table,
        location: &Location,
        folder: Option<Location>,
        lineage: Lineage<'_>,
    ) -> Result<()> {
        self.note(&Securable::of(name), Some(seen(record, location)), folder, lineage).await
    }

    pub(super) async fn note(
        &self,
        on: &Securable,
        seen: Option<Seen>,
        folder: Option<Location>,
        lineage: Lineage<'_>,
    ) -> Result<()> {
        let stamped = |state: &State, who: &Arc<Identity>| {
            let (owner, rights_of) = match lineage {
                Lineage::New => (Some(Principal::user(&who.user)), None),
                Lineage::Of(old) => (None, Some(old.clone())),
            };
            let policy = self.home.policy_at(state)?;
            let stamp = Stamp { owner, folder: folder.as_ref().map(|real| policy.stored(real)) };
            Ok(Some((Change::Track { on: on.clone(), seen: seen.clone(), rights_of }, stamp)))
        };
        let noted = self.record(stamped).await;
        noted
            .map_err(|error| error.adding("The change is made, but its privileges are not stored."))
    }

    /// Ends the grants on something that is gone.
    pub(super) async fn forget(&self, on: &Securable) -> Result<()> {
        self.record(|state, _| {
            let is_kept = state.permissions.0.keys().any(|kept| kept.lineage().any(|it| it == *on));
            Ok(is_kept.then(|| (Change::Forget { on: on.clone() }, Stamp::default())))
        })
        .await
    }

    async fn record(
        &self,
        decide: impl Fn(&State, &Arc<Identity>) -> Result<Option<(Change, Stamp)>>,
    ) -> Result<()> {
        let Some(who) = &self.home.caller else { return Ok(()) };
        self.home.log.update(|state| Ok((decide(state, who)?, ()))).await?;
        self.home.log.read(|_| Ok(())).await
    }
}

fn noted<'a>(state: &'a State, on: &Securable) -> Option<&'a Seen> {
    state.permissions.0.get(on)?.seen.as_ref()
}

fn seen(record: &Table, location: &Location) -> Seen {
    Seen { created: record.created, location: location.to_uri() }
}
