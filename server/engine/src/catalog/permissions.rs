//! Owners and grants, in the form that is stored.
//!
//! These types are the file format that `docs/catalog.md` describes.

use std::collections::{BTreeMap, BTreeSet};

use deltawire_syntax::plan::{self, Privilege};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::Change;
use super::{DEFAULT_CATALOG, DatabaseName, TableName};
use crate::Identity;

/// Something that privileges are granted on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Securable {
    Catalog(String),
    Database(DatabaseName),
    /// A table or view.
    Object(TableName),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) seen: Option<Seen>,
}

/// A metastore's table as it was last found, which tells when another program has moved or replaced it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    /// In seconds.
    pub created: Option<i64>,
    /// An absolute URI.
    pub location: String,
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
        Self::Object(name.clone())
    }

    /// The embedded catalog.
    pub fn catalog() -> Self {
        Self::Catalog(DEFAULT_CATALOG.to_owned())
    }

    pub(super) fn database(name: &str) -> Self {
        Self::Database(DatabaseName::new(name))
    }

    pub(super) fn object(database: &str, name: &str) -> Self {
        Self::Object(DatabaseName::new(database).table(name))
    }

    /// Its full name. A location has none.
    pub fn parts(&self) -> Vec<String> {
        match self {
            Self::Catalog(name) => vec![name.clone()],
            Self::Database(name) => name.parts(),
            Self::Object(name) => name.parts(),
            Self::Location(_) => Vec::new(),
        }
    }

    /// Its name, without the catalog if that is the embedded one.
    pub fn short_name(&self) -> Vec<String> {
        let parts = self.parts();
        let skipped = usize::from(parts.len() > 1 && !self.is_in_metastore());
        parts.into_iter().skip(skipped).collect()
    }

    pub fn is_in_metastore(&self) -> bool {
        match self {
            Self::Catalog(catalog)
            | Self::Database(DatabaseName { catalog, .. })
            | Self::Object(TableName { catalog, .. }) => catalog != DEFAULT_CATALOG,
            Self::Location(_) => false,
        }
    }

    /// Itself, and then those whose privileges it inherits by name.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |own| match own {
            Self::Object(name) => Some(Self::Database(name.database_name())),
            Self::Database(name) => Some(Self::Catalog(name.catalog.clone())),
            Self::Catalog(_) | Self::Location(_) => None,
        })
    }
}

impl From<Securable> for String {
    fn from(securable: Securable) -> Self {
        match securable {
            // Glue's names may hold dots.
            on if on.is_in_metastore() => format!("metastore:{}", Value::from(on.parts())),
            Securable::Catalog(_) => "catalog".to_owned(),
            Securable::Database(name) => format!("database:{}", name.database),
            Securable::Object(name) => format!("table:{}.{}", name.database, name.table),
            Securable::Location(uri) => format!("location:{uri}"),
        }
    }
}

impl TryFrom<String> for Securable {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let in_metastore = |parts: Vec<String>| match &parts[..] {
            [catalog] => Some(Self::Catalog(catalog.clone())),
            [catalog, name] => Some(Self::Database(DatabaseName::of(catalog, name))),
            [catalog, database, name] => {
                Some(Self::Object(DatabaseName::of(catalog, database).table(name)))
            }
            _ => None,
        };
        let parsed = match text.split_once(':') {
            None if text == "catalog" => Some(Self::catalog()),
            Some(("database", name)) => Some(Self::database(name)),
            Some(("table", name)) => {
                name.split_once('.').map(|(database, name)| Self::object(database, name))
            }
            Some(("location", uri)) => Some(Self::Location(uri.into())),
            Some(("metastore", parts)) => serde_json::from_str(parts).ok().and_then(in_metastore),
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
            Change::DropDatabase { .. } | Change::Forget { .. } => return self.empty(&subject),
            Change::Track { seen, rights_of, .. } => {
                if rights_of.as_ref() != Some(&subject) {
                    self.empty(&subject);
                    rights =
                        rights_of.as_ref().and_then(|old| self.0.remove(old)).unwrap_or_default();
                }
                rights.seen.clone_from(seen);
            }
            Change::Rename { database, to, .. } => {
                return self.keep(Securable::object(database, to), rights);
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

    /// Ends the rights on all that is in a database.
    fn empty(&mut self, around: &Securable) {
        if let Securable::Database(database) = around {
            self.0.retain(|on, _| !matches!(on, Securable::Object(name) if name.is_in(database)));
        }
    }

    fn keep(&mut self, on: Securable, rights: Rights) {
        if rights != Rights::default() {
            self.0.insert(on, rights);
        }
    }
}
