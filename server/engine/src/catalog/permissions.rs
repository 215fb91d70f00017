//! Owners and grants, in the form that is stored.
//!
//! These types are the file format that `docs/catalog.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use deltawire_syntax::plan::{self, Privilege};
use serde::{Deserialize, Serialize};

use super::TableName;
use super::state::Change;
use crate::Identity;

/// Something that privileges are granted on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Securable {
    Catalog,
    Database(String),
    /// A table or view, after its database.
    Object(String, String),
    /// A URI: relative to the warehouse, or absolute.
    Location(String),
}

/// `user:NAME`, `group:NAME` or `public`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Principal(String);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rights {
    pub owner: Option<Principal>,
    pub grants: BTreeMap<Principal, BTreeSet<String>>,
    /// See [`Stamp::folder`].
    pub(super) folder: Option<String>,
}

/// What a server that checks privileges adds to a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// Of the object that the change creates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Principal>,
    /// Where the object's location led when that was checked. Its privileges reach that folder,
    /// and so a symbolic link that is put in its place later gains nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Permissions(pub BTreeMap<Securable, Rights>);

impl Securable {
    pub fn of(name: &TableName) -> Self {
        Self::Object(name.database.clone(), name.table.clone())
    }

    /// Itself, and then those whose privileges it inherits by name.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |own| match own {
            Self::Object(database, _) => Some(Self::Database(database.clone())),
            Self::Database(_) => Some(Self::Catalog),
            Self::Catalog | Self::Location(_) => None,
        })
    }
}

impl From<Securable> for String {
    fn from(securable: Securable) -> Self {
        match securable {
            Securable::Catalog => "catalog".to_owned(),
            Securable::Database(name) => format!("database:{name}"),
            Securable::Object(database, name) => format!("table:{database}.{name}"),
            Securable::Location(uri) => format!("location:{uri}"),
        }
    }
}

impl TryFrom<String> for Securable {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = match text.split_once(':') {
            None if text == "catalog" => Some(Self::Catalog),
            Some(("database", name)) => Some(Self::Database(name.into())),
            Some(("table", name)) => name
                .split_once('.')
                .map(|(database, name)| Self::Object(database.into(), name.into())),
            Some(("location", uri)) => Some(Self::Location(uri.into())),
            _ => None,
        };
        parsed.ok_or_else(|| format!("privileges on {text:?} are unknown"))
    }
}

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(format!("user:{name}"))
    }

    pub fn includes(&self, who: &Identity) -> bool {
        match self.kind_and_name() {
            ("user", name) => who.user == name,
            ("group", name) => who.groups.contains(name),
            (kind, _) => kind == "public",
        }
    }

    pub fn kind_and_name(&self) -> (&str, &str) {
        self.0.split_once(':').unwrap_or((&self.0, "PUBLIC"))
    }
}

impl From<&plan::Principal> for Principal {
    fn from(principal: &plan::Principal) -> Self {
        match principal {
            plan::Principal::User(name) => Self::user(name),
            plan::Principal::Group(name) => Self(format!("group:{name}")),
            plan::Principal::Public => Self("public".to_owned()),
        }
    }
}

impl Rights {
    pub fn is_owned_by(&self, who: &Identity) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.includes(who))
    }

    pub fn gives(&self, who: &Identity, privilege: Privilege) -> bool {
        self.grants.iter().any(|(to, given)| to.includes(who) && given.contains(privilege.name()))
    }

    pub fn concerns(&self, who: &Identity) -> bool {
        self.is_owned_by(who) || self.grants.keys().any(|to| to.includes(who))
    }
}

impl Permissions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn grant_python(&self) -> bool {
        let mut given = self.0.values().flat_map(|rights| rights.grants.values());
        given.any(|names| names.contains(Privilege::Python.name()))
    }

    /// `places` is whether the change gives its subject a location that it did not have.
    pub fn follow(&mut self, change: &Change, places: bool, stamp: Stamp) {
        let subject = change.subject();
        let mut rights = self.0.remove(&subject).unwrap_or_default();
        match change {
            Change::DropTable { .. } | Change::DropView { .. } => return,
            Change::DropDatabase { name } => {
                return self
                    .0
                    .retain(|on, _| !matches!(on, Securable::Object(own, _) if own == name));
            }
            Change::Rename { database, to, .. } => {
                return self.keep(Securable::Object(database.clone(), to.clone()), rights);
            }
            Change::Grant { privileges, to, .. } => {
                for principal in to {
                    rights.grants.entry(principal.clone()).or_default().extend(privileges.clone());
                }
            }
            Change::Revoke { privileges, from, .. } => rights.grants.retain(|principal, given| {
                given.retain(|name| !(from.contains(principal) && privileges.contains(name)));
                !given.is_empty()
            }),
            Change::SetOwner { owner, .. } => rights.owner = Some(owner.clone()),
            _ => {}
        }
        rights.owner = stamp.owner.or(rights.owner);
        rights.folder = stamp.folder.or(rights.folder.filter(|_| !places));
        self.keep(subject, rights);
    }

    fn keep(&mut self, on: Securable, rights: Rights) {
        if rights != Rights::default() {
            self.0.insert(on, rights);
        }
    }
}
