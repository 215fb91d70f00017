//! Decides each request that a caller's store makes.

use std::fmt;
use std::sync::Arc;

use deltawire_storage::{Links, Location, Scope, Usage};
use deltawire_types::{Error, Result};

use super::grounds::Ground;
use super::{Caller, Gate, Need};
use crate::catalog::{Policy, denied, lacks};

pub(super) struct Permit {
    gate: Arc<Gate>,
    caller: Caller,
    /// The real folder below which it writes, if it does.
    writable: Option<Location>,
}

impl Permit {
    /// Refuses at once what the caller may not do at `location`, before any cache is asked.
    pub fn ask(
        gate: &Arc<Gate>,
        caller: &Caller,
        policy: &Policy,
        location: &Location,
        need: Need,
    ) -> Result<Self> {
        let mut permit = Self { gate: Arc::clone(gate), caller: caller.clone(), writable: None };
        let real = Links::default().real(location).map_err(|_| permit.refusal(location, need))?;
        permit.require(policy, location, &real, need)?;
        if need > Need::Read {
            // Any other folder is no table's root, and may be overwritten with all that it holds.
            if policy.table_around(&real).is_none_or(|(folder, _)| *folder != real) {
                permit.require_whole(policy, location, &real, Need::Own)?;
            }
            permit.writable = Some(real);
        }
        Ok(permit)
    }

    fn require(
        &self,
        policy: &Policy,
        named: &Location,
        real: &Location,
        need: Need,
    ) -> Result<()> {
        let Caller { identity: who, grounds, loan, .. } = &self.caller;
        if self.gate.private.iter().any(|private| private.holds(named) || private.holds(real)) {
            return Err(self.refusal(named, need));
        }
        if who.is_administrator {
            grounds.note(Ground::Administrator);
            return Ok(());
        }
        let table = policy.table_around(real);
        if let Some((lent, level)) = loan
            && *level >= need
            && lent.contains(real)
            && table.is_none_or(|(folder, _)| folder.contains(lent))
        {
            return Ok(());
        }
        match (policy.level_at(who, real), table) {
            (Some((level, folder)), _) if level >= need => {
                let ground = if table.is_some() { Ground::Table } else { Ground::Files };
                grounds.note(ground(folder.clone()));
                Ok(())
            }
            // Only a table that the caller may read is named.
            (Some(_), Some((_, [name]))) => Err(lacks(who, need, name)),
            _ => Err(self.refusal(named, need)),
        }
    }

    fn require_whole(
        &self,
        policy: &Policy,
        named: &Location,
        real: &Location,
        need: Need,
    ) -> Result<()> {
        self.require(policy, named, real, need)?;
        let who = &self.caller.identity;
        if self.gate.private.iter().any(|private| private.lie_in(real))
            || !policy.owns_all_tables_in(who, real)
        {
            return Err(denied(who, format_args!("may not change all that lies in {named}")));
        }
        Ok(())
    }

    /// It says nothing of what is there, if anything is.
    fn refusal(&self, named: &Location, need: Need) -> Error {
        let verb = if need == Need::Read { "read" } else { "write" };
        denied(&self.caller.identity, format_args!("may not {verb} {named}"))
    }
}

impl Scope for Permit {
    fn check(&self, named: &Location, real: Option<&Location>, usage: Usage) -> Result<()> {
        let need = if usage == Usage::Read { Need::Read } else { Need::Modify };
        let is_within = |real: &&Location| {
            usage == Usage::Read || self.writable.as_ref().is_some_and(|it| it.contains(real))
        };
        let real = real.filter(is_within).ok_or_else(|| self.refusal(named, need))?;
        let policy = self.caller.policy(&self.gate)?;
        match usage {
            Usage::Read | Usage::Write => self.require(&policy, named, real, need),
            Usage::DeleteFolder => self.require_whole(&policy, named, real, need),
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Permit")
    }
}
