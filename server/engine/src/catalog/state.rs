//! The embedded catalog's contents and changes, in the form that is stored.
//!
//! These types are the file format that `docs/catalog.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deltawire_syntax::plan::Privilege;
use serde::{Deserialize, Serialize};

use super::permissions::{Permissions, Principal, Securable, Seen, Stamp};
use super::{DEFAULT_DATABASE, Statistics};

/// What the log holds up to and including entry `version`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct State {
    pub version: u64,
    pub databases: BTreeMap<String, Contents>,
    #[serde(default, skip_serializing_if = "Permissions::is_empty")]
    pub permissions: Permissions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Contents {
    pub database: Database,
    pub tables: BTreeMap<String, Table>,
    #[serde(default)]
    pub views: BTreeMap<String, View>,
    /// The class of each.
    #[serde(default)]
    pub functions: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Database {
    /// A URI: relative to the warehouse, or absolute.
    pub location: String,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Table {
    pub provider: String,
    /// A URI: relative to the warehouse, or absolute.
    pub location: String,
    pub managed: bool,
    pub definition: Option<Definition>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Definition {
    pub schema: serde_json::Value,
    pub partition_columns: Vec<String>,
    pub options: BTreeMap<String, String>,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub partitions: Option<Arc<BTreeSet<String>>>,
    pub buckets: Option<Buckets>,
    pub statistics: Option<Statistics>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Buckets {
    pub count: i32,
    pub columns: Vec<String>,
    pub sorted_by: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View {
    pub text: String,
    /// That of `database`, unless it is the embedded one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub catalog: Option<String>,
    pub database: String,
    pub settings: BTreeMap<String, String>,
    pub schema: serde_json::Value,
    pub query_columns: Vec<String>,
    pub schema_mode: String,
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Change {
    CreateDatabase { name: String, entry: Database },
    DropDatabase { name: String },
    PutTable { database: String, name: String, entry: Table },
    DropTable { database: String, name: String },
    AlterDatabase { name: String, entry: Database },
    AlterPartitions { database: String, name: String, add: Vec<String>, drop: Vec<String> },
    PutView { database: String, name: String, entry: View },
    DropView { database: String, name: String },
    Rename { database: String, name: String, to: String },
    PutFunction { database: String, name: String, class: String },
    DropFunction { database: String, name: String },
    Grant { on: Securable, privileges: Vec<String>, to: Vec<Principal> },
    Revoke { on: Securable, privileges: Vec<String>, from: Vec<Principal> },
    SetOwner { on: Securable, owner: Principal },
    // Of something in a metastore. It starts afresh, unless it takes the rights of another name or its own.
    Track { on: Securable, seen: Option<Seen>, rights_of: Option<Securable> },
    Forget { on: Securable },
}

impl Change {
    /// That whose privileges govern it. A function follows its database.
    pub fn subject(&self) -> Securable {
        match self {
            Self::CreateDatabase { name, .. }
            | Self::DropDatabase { name }
            | Self::AlterDatabase { name, .. }
            | Self::PutFunction { database: name, .. }
            | Self::DropFunction { database: name, .. } => Securable::database(name),
            Self::PutTable { database, name, .. }
            | Self::DropTable { database, name }
            | Self::AlterPartitions { database, name, .. }
            | Self::PutView { database, name, .. }
            | Self::DropView { database, name }
            | Self::Rename { database, name, .. } => Securable::object(database, name),
            Self::Grant { on, .. }
            | Self::Revoke { on, .. }
            | Self::SetOwner { on, .. }
            | Self::Track { on, .. }
            | Self::Forget { on } => on.clone(),
        }
    }

    pub fn grants_python(&self) -> bool {
        let is_python = |name: &String| name == Privilege::Python.name();
        matches!(self, Self::Grant { privileges, .. } if privileges.iter().any(is_python))
    }

    pub fn names_other_catalog(&self) -> bool {
        self.subject().is_in_metastore()
            || matches!(self, Self::PutView { entry, .. } if entry.catalog.is_some())
    }

    pub fn is_of_rights(&self) -> bool {
        matches!(self, Self::Grant { .. } | Self::Revoke { .. } | Self::SetOwner { .. })
    }
}

impl Default for State {
    fn default() -> Self {
        let database = Database {
            location: String::new(),
            comment: Some("default database".to_owned()),
            properties: BTreeMap::new(),
        };
        let contents = Contents::empty(database);
        let databases = BTreeMap::from([(DEFAULT_DATABASE.to_owned(), contents)]);
        Self { version: 0, databases, permissions: Permissions::default() }
    }
}

impl Contents {
    fn empty(database: Database) -> Self {
        let (tables, views, functions) = Default::default();
        Self { database, tables, views, functions }
    }

    /// Tables and views share their names.
    pub fn has(&self, name: &str) -> bool {
        self.tables.contains_key(name) || self.views.contains_key(name)
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.views.is_empty() && self.functions.is_empty()
    }
}

impl State {
    pub fn table(&self, database: &str, name: &str) -> Option<&Table> {
        self.databases.get(database)?.tables.get(name)
    }

    pub fn names_other_catalog(&self) -> bool {
        let mut views = self.databases.values().flat_map(|contents| contents.views.values());
        views.any(|view| view.catalog.is_some())
            || self.permissions.0.keys().any(Securable::is_in_metastore)
    }

    /// Whether `change` gives a database or table a location that it did not have.
    pub fn is_placed_by(&self, change: &Change) -> bool {
        match change {
            Change::CreateDatabase { name, entry } | Change::AlterDatabase { name, entry } => {
                self.databases.get(name).is_none_or(|old| old.database.location != entry.location)
            }
            Change::PutTable { database, name, entry } => {
                self.table(database, name).is_none_or(|old| old.location != entry.location)
            }
            _ => false,
        }
    }

    /// Moves on by one entry. `None` if the change names something that is not there.
    pub fn apply(&mut self, change: Change, stamp: Stamp) -> Option<()> {
        self.permissions.follow(&change, self.is_placed_by(&change), stamp);
        match change {
            Change::CreateDatabase { name, entry } => {
                self.databases.insert(name, Contents::empty(entry));
            }
            Change::DropDatabase { name } => drop(self.databases.remove(&name)?),
            Change::PutTable { database, name, entry } => {
                self.databases.get_mut(&database)?.tables.insert(name, entry);
            }
            Change::DropTable { database, name } => {
                self.databases.get_mut(&database)?.tables.remove(&name)?;
            }
            Change::AlterDatabase { name, entry } => {
                self.databases.get_mut(&name)?.database = entry;
            }
            Change::AlterPartitions { database, name, add, drop: dropped } => {
                let table = self.databases.get_mut(&database)?.tables.get_mut(&name)?;
                let partitions = Arc::make_mut(table.definition.as_mut()?.partitions.as_mut()?);
                partitions.extend(add);
                for partition in &dropped {
                    partitions.remove(partition);
                }
            }
            Change::PutView { database, name, entry } => {
                self.databases.get_mut(&database)?.views.insert(name, entry);
            }
            Change::DropView { database, name } => {
                self.databases.get_mut(&database)?.views.remove(&name)?;
            }
            Change::Rename { database, name, to } => {
                let Contents { tables, views, .. } = self.databases.get_mut(&database)?;
                if let Some(table) = tables.remove(&name) {
                    tables.insert(to, table);
                } else {
                    let view = views.remove(&name)?;
                    views.insert(to, view);
                }
            }
            Change::PutFunction { database, name, class } => {
                self.databases.get_mut(&database)?.functions.insert(name, class);
            }
            Change::DropFunction { database, name } => {
                self.databases.get_mut(&database)?.functions.remove(&name)?;
            }
            Change::Grant { .. }
            | Change::Revoke { .. }
            | Change::SetOwner { .. }
            | Change::Track { .. }
            | Change::Forget { .. } => {}
        }
        self.version += 1;
        Some(())
    }
}
