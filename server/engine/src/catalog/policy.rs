//! Who may do what, at one version of the catalog.
//!
//! Every location here is real: it leads through no symbolic link.

use std::collections::HashMap;

use deltawire_storage::{Links, Location};
use deltawire_syntax::plan::Privilege;
use deltawire_types::{Error, Result, quote_path};

use super::permissions::{Permissions, Principal, Rights, Securable};
use super::state::State;
use super::stored_form::stored_location;
use super::{DEFAULT_DATABASE, DatabaseName, TableName, denied};
use crate::Identity;

/// What a statement wants of a table or of files. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Read,
    Modify,
    Own,
}

#[derive(Debug)]
pub struct Policy {
    pub(super) version: u64,
    warehouse: Location,
    permissions: Permissions,
    objects: HashMap<Securable, Kind>,
    tables_at: HashMap<Location, Vec<Securable>>,
    granted_places: Vec<(Location, Securable)>,
}

#[derive(Debug)]
enum Kind {
    Database,
    View,
    /// With its folder, unless this server cannot tell where that is, or it is another table's.
    Table(Option<Location>),
}

impl Policy {
    pub(super) fn of(state: &State, warehouse: &Location) -> Result<Self> {
        let mut links = Links::default();
        let mut policy = Self {
            version: state.version,
            warehouse: links.real(warehouse)?,
            permissions: state.permissions.clone(),
            objects: HashMap::new(),
            tables_at: HashMap::new(),
            granted_places: Vec::new(),
        };
        for (database, contents) in &state.databases {
            let named = |name: &String| Securable::object(database, name);
            policy.objects.insert(Securable::database(database), Kind::Database);
            policy.objects.extend(contents.views.keys().map(|name| (named(name), Kind::View)));
            for (name, table) in &contents.tables {
                let folder = policy
                    .noted_folder(&named(name))
                    .or_else(|| links.real(&warehouse.resolve(&table.location).ok()?).ok());
                if let Some(folder) = folder.clone() {
                    policy.tables_at.entry(folder).or_default().push(named(name));
                }
                policy.objects.insert(named(name), Kind::Table(folder));
            }
        }
        // Whoever can write to a metastore could otherwise claim the files of one of those tables.
        let is_free = |folder: &Location| policy.table_around(folder).is_none();
        let seen = state.permissions.0.iter().filter(|(_, rights)| rights.seen.is_some());
        let seen: Vec<_> =
            seen.map(|(on, _)| (on, policy.noted_folder(on).filter(is_free))).collect();
        for (on, folder) in seen {
            if let Some(folder) = folder.clone() {
                policy.tables_at.entry(folder).or_default().push(on.clone());
            }
            policy.objects.insert(on.clone(), Kind::Table(folder));
        }
        let granted = state.permissions.0.keys();
        policy.granted_places =
            granted.filter_map(|on| Some((policy.place_of(on)?, on.clone()))).collect();
        Ok(policy)
    }

    /// Of a metastore it knows the tables that have been used, and takes every database to exist.
    pub fn exists(&self, on: &Securable) -> bool {
        match on {
            Securable::Catalog(_) | Securable::Location(_) => true,
            Securable::Database(name) if !name.is_embedded() => true,
            _ => self.objects.contains_key(on),
        }
    }

    pub fn is_view(&self, on: &Securable) -> bool {
        matches!(self.objects.get(on), Some(Kind::View))
    }

    pub fn owner(&self, on: &Securable) -> Option<&Principal> {
        self.permissions.0.get(on)?.owner.as_ref()
    }

    pub fn lends(&self, view: &Securable, on: &Securable) -> bool {
        self.owner(view).is_some_and(|owner| self.owner(on) == Some(owner))
    }

    pub fn folder(&self, table: &Securable) -> Option<&Location> {
        match self.objects.get(table)? {
            Kind::Table(folder) => folder.as_ref(),
            Kind::Database | Kind::View => None,
        }
    }

    pub fn securable_at(&self, place: &Location) -> Securable {
        let mut granted = self.granted_places.iter();
        let known = granted.find(|(own, _)| own == place).map(|(_, on)| on.clone());
        known.unwrap_or_else(|| Securable::Location(self.stored(place)))
    }

    pub fn place_of(&self, on: &Securable) -> Option<Location> {
        let Securable::Location(uri) = on else { return None };
        self.warehouse.resolve(uri).ok()
    }

    /// All owners and grants, or those that bear on `on`.
    pub fn rights(&self, on: Option<&Securable>) -> Vec<(&Securable, &Rights)> {
        let Some(on) = on else { return self.permissions.0.iter().collect() };
        let lineage: Vec<_> = match self.place_of(on) {
            Some(place) => self.grants_over(&place).map(|(_, on)| on.clone()).collect(),
            None => on.lineage().collect(),
        };
        lineage.iter().filter_map(|on| self.permissions.0.get_key_value(on)).collect()
    }

    /// The most that `who` may do with a database, table or view. Only administrators own the
    /// catalog and locations.
    pub fn level(&self, who: &Identity, on: &Securable) -> Option<Need> {
        if who.is_administrator || self.any_in_lineage(on, |rights| rights.is_owned_by(who)) {
            return Some(Need::Own);
        }
        let has = |privilege| self.any_in_lineage(on, |rights| rights.gives(who, privilege));
        has(Privilege::Select)
            .then(|| if has(Privilege::Modify) { Need::Modify } else { Need::Read })
    }

    /// The error is the same whether or not `on` exists.
    pub fn require(&self, who: &Identity, on: &Securable, need: Need) -> Result<()> {
        if self.level(who, on) >= Some(need) { Ok(()) } else { Err(lacks(who, need, on)) }
    }

    /// Lets a statement go on to find that `on` is missing, if `who` may learn that.
    pub(super) fn require_or_absent(
        &self,
        who: &Identity,
        on: &Securable,
        need: Need,
    ) -> Result<()> {
        let mut around = on.lineage().skip(1).filter(|around| self.exists(around));
        if !self.exists(on) && around.next().is_some_and(|it| self.knows_names(who, &it)) {
            return Ok(());
        }
        self.require(who, on, need)
    }

    /// For a statement that creates `name` unless it exists, whose error should then name CREATE.
    pub fn require_to_name(&self, who: &Identity, name: &TableName) -> Result<()> {
        match self.level(who, &Securable::of(name)) {
            Some(_) => Ok(()),
            None => self.require_create(who, &Securable::Database(name.database_name())),
        }
    }

    /// Unlike the other privileges, CREATE on the catalog does not reach into its databases.
    pub(super) fn require_create(&self, who: &Identity, within: &Securable) -> Result<()> {
        if self.level(who, within) == Some(Need::Own)
            || self.permissions.0.get(within).is_some_and(|it| it.gives(who, Privilege::Create))
        {
            return Ok(());
        }
        Err(denied(who, format_args!("needs CREATE on {}", described(within))))
    }

    pub fn require_python(&self, who: &Identity) -> Result<()> {
        let is_given = |rights: &Rights| rights.gives(who, Privilege::Python);
        if who.is_administrator || self.any_in_lineage(&Securable::catalog(), is_given) {
            return Ok(());
        }
        Err(denied(who, format_args!("needs PYTHON on {}", described(&Securable::catalog()))))
    }

    /// Whether `who` may learn which names in a database, or in the catalog, are taken.
    pub(super) fn knows_names(&self, who: &Identity, within: &Securable) -> bool {
        self.level(who, within).is_some() || self.require_create(who, within).is_ok()
    }

    pub(super) fn sees_database(&self, who: &Identity, database: &DatabaseName) -> bool {
        let first = Securable::Object(database.table(""));
        let is_inside =
            |on: &Securable| matches!(on, Securable::Object(name) if name.is_in(database));
        let mut inside = self.permissions.0.range(first..).take_while(|(on, _)| is_inside(on));
        database.is_embedded() && database.database == DEFAULT_DATABASE
            || self.knows_names(who, &Securable::Database(database.clone()))
            || inside.any(|(_, rights)| rights.concerns(who))
    }

    /// The folder of the innermost table that holds `place`, and every name of that table.
    pub fn table_around(&self, place: &Location) -> Option<(&Location, &[Securable])> {
        let mut folders = std::iter::successors(Some(place.clone()), Location::parent);
        let (folder, names) = folders.find_map(|folder| self.tables_at.get_key_value(&folder))?;
        Some((folder, names))
    }

    /// The most that `who` may do at `place`, and the table's or the granted folder that says so.
    /// A table's files follow the table's privileges, whatever is granted on their location.
    pub fn level_at(&self, who: &Identity, place: &Location) -> Option<(Need, &Location)> {
        if let Some((folder, names)) = self.table_around(place) {
            return Some((names.iter().filter_map(|name| self.level(who, name)).max()?, folder));
        }
        let folder = self.granted_folder(who, place, Privilege::Select)?;
        let writes = self.granted_folder(who, place, Privilege::Modify).is_some();
        Some((if writes { Need::Own } else { Need::Read }, folder))
    }

    pub fn owns_all_tables_in(&self, who: &Identity, folder: &Location) -> bool {
        self.tables_in(folder).all(|table| self.level(who, table) == Some(Need::Own))
    }

    /// Whoever puts a table at `place` takes its files, and so must have every right to them.
    pub(super) fn may_occupy(&self, who: &Identity, place: &Location) -> bool {
        let privileges = [Privilege::Select, Privilege::Modify, Privilege::Create];
        who.is_administrator
            || privileges.iter().all(|it| self.granted_folder(who, place, *it).is_some())
                && self.owns_table_around(who, place)
    }

    /// Whether `folder` is fit for a new managed table of `database`.
    pub fn may_manage(&self, who: &Identity, database: &DatabaseName, folder: &Location) -> bool {
        let database = Securable::Database(database.clone());
        self.require_create(who, &database).is_ok()
            && self.noted_folder(&database).is_none_or(|own| own.contains(folder))
            && self.owns_table_around(who, folder)
            && self.tables_in(folder).next().is_none()
    }

    pub(super) fn stored(&self, place: &Location) -> String {
        stored_location(&self.warehouse, place)
    }

    fn noted_folder(&self, on: &Securable) -> Option<Location> {
        self.warehouse.resolve(self.permissions.0.get(on)?.folder.as_ref()?).ok()
    }

    fn owns_table_around(&self, who: &Identity, place: &Location) -> bool {
        let mut names = self.table_around(place).into_iter().flat_map(|(_, names)| names);
        names.all(|name| self.level(who, name) == Some(Need::Own))
    }

    fn tables_in(&self, folder: &Location) -> impl Iterator<Item = &Securable> {
        self.tables_at.iter().filter(|(at, _)| folder.contains(at)).flat_map(|(_, names)| names)
    }

    /// A grant around the warehouse stops at it, as a new table's files come before its name.
    fn grants_over<'a>(
        &'a self,
        place: &Location,
    ) -> impl Iterator<Item = &'a (Location, Securable)> {
        let is_in_warehouse = self.warehouse.contains(place);
        self.granted_places.iter().filter(move |(folder, _)| {
            folder.contains(place) && (!is_in_warehouse || self.warehouse.contains(folder))
        })
    }

    fn granted_folder(
        &self,
        who: &Identity,
        place: &Location,
        privilege: Privilege,
    ) -> Option<&Location> {
        let gives = |on| self.permissions.0.get(on).is_some_and(|it| it.gives(who, privilege));
        self.grants_over(place).find(|(_, on)| gives(on)).map(|(folder, _)| folder)
    }

    fn any_in_lineage(&self, on: &Securable, test: impl Fn(&Rights) -> bool) -> bool {
        on.lineage().any(|on| self.permissions.0.get(&on).is_some_and(&test))
    }
}

pub fn lacks(who: &Identity, need: Need, on: &Securable) -> Error {
    let shown = described(on);
    match (need, on) {
        (_, Securable::Catalog(_) | Securable::Location(_)) => denied(who, "is no administrator"),
        (Need::Read, _) => denied(who, format_args!("needs SELECT on {shown}, if that exists")),
        (Need::Modify, _) => denied(who, format_args!("needs SELECT and MODIFY on {shown}")),
        (Need::Own, _) => denied(who, format_args!("does not own {shown}")),
    }
}

fn described(on: &Securable) -> String {
    match on {
        Securable::Catalog(name) => format!("the catalog {name}"),
        Securable::Database(_) => format!("the database {}", quote_path(&on.short_name())),
        Securable::Object(_) => quote_path(&on.short_name()),
        Securable::Location(uri) => format!("the location {uri}"),
    }
}
