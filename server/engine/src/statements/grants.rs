//! `GRANT`, `REVOKE`, `SHOW GRANTS` and `ALTER .. OWNER TO`.

use deltawire_storage::{Links, Location};
use deltawire_syntax::plan::{self, Grant, GrantCommand};
use deltawire_types::{Error, Result};

use super::database;
use super::listing::{listing, text};
use crate::catalog::{Need, Policy, Principal, RightsChange, Securable};
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::{Identity, Session};

pub(super) async fn run(resolver: &Resolver, command: &GrantCommand) -> Result<Rows> {
    let Some((who, policy)) = resolver.access().policy()? else {
        return Err(Error::unsupported("privileges on a server that authenticates nobody"));
    };
    let session = resolver.session();
    let parts = |grant: &Grant| {
        (grant.privileges.clone(), grant.principals.iter().map(Principal::from).collect())
    };
    let (on, change) = match command {
        GrantCommand::Grant(grant) => {
            let (privileges, to) = parts(grant);
            (&grant.on, RightsChange::Grant { privileges, to })
        }
        GrantCommand::Revoke(grant) => {
            let (privileges, from) = parts(grant);
            (&grant.on, RightsChange::Revoke { privileges, from })
        }
        GrantCommand::SetOwner { on, owner } => (on, RightsChange::SetOwner(owner.into())),
        GrantCommand::Show { of, on } => {
            let on = on.as_ref().map(|on| securable(session, who, &policy, on)).transpose()?;
            if let Some(on) = &on {
                session.catalog().check_visible(on).await?;
            }
            return show(who, &policy, of.as_ref().map(Principal::from), on.as_ref());
        }
    };
    session.catalog().change_rights(&securable(session, who, &policy, on)?, change).await?;
    Ok(Rows::default())
}

fn securable(
    session: &Session,
    who: &Identity,
    policy: &Policy,
    on: &plan::Securable,
) -> Result<Securable> {
    Ok(match on {
        plan::Securable::Catalog(None) => Securable::catalog(),
        plan::Securable::Catalog(Some(name)) => {
            Securable::Catalog(database::catalog_named(session, name)?)
        }
        plan::Securable::Database(name) => Securable::Database(session.database_name(name)?),
        plan::Securable::Table(name) if delta_path(name).is_some() => {
            return Err(Error::unsupported("privileges on a table's path. Grant on its LOCATION"));
        }
        plan::Securable::Table(name) if session.temporary_view(name).is_some() => {
            return Err(Error::unsupported("privileges on a temporary view"));
        }
        plan::Securable::Table(name) => Securable::of(&session.table_name(name)?),
        plan::Securable::Location(path) => {
            let location = Location::parse(path)?;
            let written = policy.securable_at(&location);
            // A grant stays within reach by the name that it is shown under, whatever that is now.
            let is_granted = policy.rights(None).iter().any(|(on, _)| **on == written);
            match is_granted || !who.is_administrator {
                true => written,
                false => policy.securable_at(&Links::default().real(&location)?),
            }
        }
    })
}

/// Owners see all that is granted on their objects, and others what is granted to them.
fn show(
    who: &Identity,
    policy: &Policy,
    of: Option<Principal>,
    on: Option<&Securable>,
) -> Result<Rows> {
    let mut rows = Vec::new();
    for (holder, rights) in policy.rights(on) {
        let sees_all = policy.level(who, on.unwrap_or(holder)) == Some(Need::Own);
        let owner = rights.owner.iter().map(|owner| (owner, "OWN"));
        let grants = rights.grants.iter();
        let grants = grants.flat_map(|(to, given)| given.iter().map(move |it| (to, it.as_str())));
        for (principal, action) in owner.chain(grants) {
            let is_visible = sees_all
                || principal.includes(who)
                || action == "OWN" && policy.level(who, holder).is_some();
            if is_visible && of.as_ref().is_none_or(|of| of == principal) {
                let ((kind, name), (object_type, key)) =
                    (principal.kind_and_name(), shown(policy, holder));
                rows.push([
                    name.into(),
                    kind.to_uppercase(),
                    action.into(),
                    object_type.into(),
                    key,
                ]);
            }
        }
    }
    listing(["Principal", "PrincipalType", "ActionType", "ObjectType", "ObjectKey"].map(text), rows)
}

fn shown(policy: &Policy, on: &Securable) -> (&'static str, String) {
    match on {
        Securable::Catalog(name) => ("CATALOG", name.clone()),
        Securable::Database(_) => ("DATABASE", on.short_name().join(".")),
        Securable::Object(_) => {
            (if policy.is_view(on) { "VIEW" } else { "TABLE" }, on.short_name().join("."))
        }
        Securable::Location(uri) => {
            ("LOCATION", policy.place_of(on).map_or_else(|| uri.clone(), |it| it.to_string()))
        }
    }
}
