//! What the embedded catalog shows and allows its caller. Without one, that is everything.

use std::sync::Arc;

use deltawire_types::Result;

use super::Embedded;
use crate::Identity;
use crate::catalog::authorize::Authority;
use crate::catalog::permissions::Stamp;
use crate::catalog::state::{Change, Contents, State};
use crate::catalog::{
    DatabaseName, Need, Policy, Securable, TableName, database_not_found, table_not_found,
};

impl Embedded {
    pub fn policy_at(&self, state: &State) -> Result<Arc<Policy>> {
        let mut known = self.policy.lock();
        if let Some(policy) = known.as_ref().filter(|policy| policy.version == state.version) {
            return Ok(Arc::clone(policy));
        }
        Ok(Arc::clone(known.insert(Arc::new(Policy::of(state, &self.warehouse)?))))
    }

    /// `None` if nothing is checked.
    pub fn ask<T>(
        &self,
        state: &State,
        question: impl FnOnce(&Authority) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(who) = &self.caller else { return Ok(None) };
        let policy = self.policy_at(state)?;
        question(&Authority { who, policy: &policy, warehouse: &self.warehouse }).map(Some)
    }

    pub(super) fn allows(
        &self,
        state: &State,
        test: impl FnOnce(&Policy, &Identity) -> bool,
    ) -> bool {
        self.ask(state, |it| Ok(test(it.policy, it.who))).is_ok_and(|answer| answer != Some(false))
    }

    /// Comes before anything that would tell what `on` is, or whether it exists.
    pub(super) fn require(&self, state: &State, on: &Securable, need: Need) -> Result<()> {
        self.ask(state, |it| it.policy.require_or_absent(it.who, on, need)).map(drop)
    }

    pub(super) fn require_create(&self, state: &State, within: &Securable) -> Result<()> {
        self.ask(state, |it| it.policy.require_create(it.who, within)).map(drop)
    }

    pub(super) fn shows(&self, state: &State, name: &TableName) -> bool {
        self.allows(state, |policy, who| policy.level(who, &Securable::of(name)).is_some())
    }

    /// A database in which the caller has no privilege looks like a missing one.
    pub(super) fn visible<'a>(&self, state: &'a State, database: &str) -> Option<&'a Contents> {
        let is_visible = self
            .allows(state, |policy, who| policy.sees_database(who, &DatabaseName::new(database)));
        state.databases.get(database).filter(|_| is_visible)
    }

    pub(super) fn contents<'a>(
        &self,
        state: &'a State,
        name: &DatabaseName,
    ) -> Result<&'a Contents> {
        self.visible(state, &name.database).ok_or_else(|| database_not_found(name))
    }

    pub(super) fn find_securable(&self, state: &State, on: &Securable) -> Result<()> {
        match on {
            // Its own catalog has found it.
            _ if on.is_in_metastore() => Ok(()),
            Securable::Database(name) => self.contents(state, name).map(drop),
            Securable::Object(name) => {
                let found = self.find_object(state, name)?;
                found.map(drop).ok_or_else(|| table_not_found(&name.parts()))
            }
            Securable::Catalog(_) | Securable::Location(_) => Ok(()),
        }
    }

    /// Every change passes here.
    pub(super) async fn update<T>(
        &self,
        decide: impl Fn(&State) -> Result<(Option<Change>, T)>,
    ) -> Result<T> {
        let stamped = |state: &State, change: Change| -> Result<(Change, Stamp)> {
            let stamp = self.ask(state, |authority| authority.authorize(state, &change))?;
            Ok((change, stamp.unwrap_or_default()))
        };
        self.log
            .update(|state| {
                let (change, outcome) = decide(state)?;
                Ok((change.map(|change| stamped(state, change)).transpose()?, outcome))
            })
            .await
    }
}
