//! What each change to the catalog needs of its maker.
//!
//! It is asked of the very state that the change would follow, so no other server can get between
//! the check and the change.

use deltawire_storage::{Links, Location};
use deltawire_types::Result;

use super::permissions::{Principal, Securable, Stamp};
use super::state::{Change, State};
use super::{DatabaseName, Need, Policy, denied};
use crate::Identity;

pub(super) struct Authority<'a> {
    pub who: &'a Identity,
    pub policy: &'a Policy,
    pub warehouse: &'a Location,
}

impl Authority<'_> {
    pub fn authorize(&self, state: &State, change: &Change) -> Result<Stamp> {
        let (Self { who, policy, .. }, subject) = (self, change.subject());
        let (is_new, places) = (!policy.exists(&subject), state.is_placed_by(change));
        let own = || policy.require(who, &subject, Need::Own);
        let create_in = |name: &String| policy.require_create(who, &Securable::database(name));
        let mut folder = None;
        match change {
            Change::CreateDatabase { name, entry } => {
                policy.require_create(who, &Securable::catalog())?;
                if entry.location != format!("{name}.db") {
                    folder = Some(self.place_database(&entry.location)?);
                }
            }
            Change::AlterDatabase { entry, .. } => {
                own()?;
                folder = places.then(|| self.place_database(&entry.location)).transpose()?;
            }
            Change::PutTable { database, entry, .. } if places => {
                if is_new { create_in(database) } else { own() }?;
                let location = self.warehouse.resolve(&entry.location)?;
                folder = Some(self.place_table(
                    &DatabaseName::new(database),
                    &location,
                    entry.managed,
                )?);
            }
            // Writing to plain files changes their partitions, columns and statistics.
            Change::PutTable { .. } | Change::AlterPartitions { .. } => {
                policy.require(who, &subject, Need::Modify)?;
            }
            Change::PutView { database, .. } if is_new => create_in(database)?,
            // A view lends its owner's tables, so owning the database around it is not enough.
            Change::PutView { .. } => self.act_for(policy.owner(&subject))?,
            Change::SetOwner { owner, .. } if policy.is_view(&subject) => {
                own()?;
                self.act_for(Some(owner))?;
            }
            Change::PutFunction { database, name, .. } => {
                let functions = state.databases.get(database).map(|it| &it.functions);
                let replaces = functions.is_some_and(|it| it.contains_key(name));
                if replaces { own() } else { create_in(database) }?;
            }
            Change::Grant { .. } | Change::SetOwner { .. } => {
                own()?;
                folder = policy.folder(&subject).cloned();
            }
            Change::Rename { database, .. } => own().and_then(|()| create_in(database))?,
            Change::DropDatabase { .. }
            | Change::DropTable { .. }
            | Change::DropView { .. }
            | Change::DropFunction { .. }
            | Change::Revoke { .. }
            | Change::Track { .. }
            | Change::Forget { .. } => own()?,
        }
        Ok(Stamp {
            owner: is_new.then(|| Principal::user(&who.user)),
            folder: folder.map(|folder| policy.stored(&folder)),
        })
    }

    /// Gives the real folder.
    pub fn place_external_table(&self, location: &Location) -> Result<Location> {
        let real = Links::default().real(location).ok();
        let real = real.filter(|real| {
            self.policy.may_occupy(self.who, real) && self.policy.owns_all_tables_in(self.who, real)
        });
        real.ok_or_else(|| self.cannot_occupy(location))
    }

    pub fn place_table(
        &self,
        database: &DatabaseName,
        location: &Location,
        managed: bool,
    ) -> Result<Location> {
        if !managed {
            return self.place_external_table(location);
        }
        let real = Links::default().real(location).ok();
        let real = real.filter(|real| self.policy.may_manage(self.who, database, real));
        real.ok_or_else(|| unfit_folder(self.who, location))
    }

    fn place_database(&self, stored: &str) -> Result<Location> {
        self.place_database_at(&self.warehouse.resolve(stored)?)
    }

    pub fn place_database_at(&self, location: &Location) -> Result<Location> {
        let real = Links::default().real(location).ok();
        let real = real.filter(|real| self.policy.may_occupy(self.who, real));
        real.ok_or_else(|| self.cannot_occupy(location))
    }

    fn act_for(&self, owner: Option<&Principal>) -> Result<()> {
        if self.who.is_administrator || owner.is_some_and(|owner| owner.includes(self.who)) {
            return Ok(());
        }
        Err(denied(self.who, "cannot define a view that someone else owns, or give them one"))
    }

    fn cannot_occupy(&self, location: &Location) -> deltawire_types::Error {
        let lack = format!("needs ALL PRIVILEGES on {location}, and must own every table there");
        denied(self.who, lack)
    }
}

pub fn unfit_folder(who: &Identity, folder: &Location) -> deltawire_types::Error {
    let lack = "which overlaps another table or lies outside its database";
    denied(who, format_args!("cannot make a managed table at {folder}, {lack}"))
}
