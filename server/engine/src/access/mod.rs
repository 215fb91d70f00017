//! The one way to the catalog and to storage.
//!
//! The [`Gate`] keeps both to itself. A statement has an [`Access`], which knows the caller, and
//! hands out a catalog that answers as to them, and stores whose every request is checked against
//! what was asked for. So code that forgets to ask has nothing to read or write with.

mod grounds;
mod outline;
mod private;
mod scope;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use deltawire_delta::{Snapshot, Table, Tables};
use deltawire_storage::{Links, Location, Storage, Store};
use deltawire_types::Result;
use grounds::Ground;
pub(crate) use grounds::Grounds;
use private::PrivatePlaces;
use scope::Permit;

pub(crate) use crate::catalog::Need;
use crate::catalog::{
    Catalog, Object, Policy, Router, Securable, TableName, is_denial, unfit_folder,
};
use crate::resolve::wait;
use crate::{Identity, Options, Trace};

pub(crate) struct Gate {
    storage: Storage,
    catalog: Arc<Router>,
    tables: Tables,
    /// `None` unless privileges are checked.
    private: Option<PrivatePlaces>,
}

#[derive(Clone)]
pub(crate) struct Access {
    gate: Arc<Gate>,
    /// `None` unless privileges are checked.
    caller: Option<Caller>,
}

#[derive(Clone)]
struct Caller {
    identity: Arc<Identity>,
    /// Whether the grants have been read since this access began.
    is_fresh: Arc<AtomicBool>,
    /// A real folder that is open beyond the caller's own privileges.
    loan: Option<(Location, Need)>,
    /// Stands in for the newest policy.
    frozen: Option<Arc<Policy>>,
    grounds: Grounds,
}

impl Gate {
    pub async fn open(
        storage: Storage,
        tables: Tables,
        warehouse: &Location,
        options: &Options,
    ) -> Result<Arc<Self>> {
        let catalog = Arc::new(Router::open(&storage, warehouse, options).await?);
        let private = options.checks_privileges.then(|| PrivatePlaces::new(warehouse, options));
        Ok(Arc::new(Self { storage, catalog, tables, private: private.transpose()? }))
    }

    pub fn checks_privileges(&self) -> bool {
        self.private.is_some()
    }

    pub async fn finish_background_work(&self) {
        self.tables.finish_background_work().await;
    }

    pub fn catalog_names(&self) -> Vec<String> {
        self.catalog.catalog_names()
    }

    /// The one that a session starts in.
    pub fn first_catalog(&self) -> &str {
        &self.catalog.first
    }

    /// For the server's own files.
    pub fn unchecked_store(&self, location: &Location) -> Result<Store> {
        self.storage.store(location)
    }

    /// It sees every grant and revocation made before now, so take a new one for each statement.
    pub fn admit(self: &Arc<Self>, identity: Arc<Identity>) -> Access {
        let caller = self.checks_privileges().then(|| Caller {
            grounds: Grounds::new(&identity),
            identity,
            is_fresh: Arc::default(),
            loan: None,
            frozen: None,
        });
        Access { gate: Arc::clone(self), caller }
    }
}

impl Access {
    pub fn is_checked(&self) -> bool {
        self.caller.is_some()
    }

    pub fn catalog(&self) -> Arc<dyn Catalog> {
        match &self.caller {
            Some(caller) => self.gate.catalog.for_caller(Arc::clone(&caller.identity)),
            None => Arc::clone(&self.gate.catalog) as _,
        }
    }

    /// It reads whatever the caller may, as a log can name files anywhere. It writes only if `need`
    /// says so, and only below `location`.
    pub fn store(&self, location: &Location, need: Need) -> Result<Store> {
        let Some(caller) = &self.caller else { return self.gate.storage.store(location) };
        let policy = self.policy_for(caller)?;
        let permit = Permit::ask(&self.gate, caller, &policy, location, need)?;
        Ok(self.gate.storage.store(location)?.scoped(Arc::new(permit)))
    }

    /// The place that may hold a Delta table, with its cached snapshot.
    pub fn delta_table(&self, location: &Location, need: Need) -> Result<Table> {
        let table = self.gate.tables.table(self.store(location, need)?);
        Ok(table.used_by(self.caller.as_ref().map(|caller| caller.identity.user.as_str())))
    }

    /// The caller and the grants as they are now. `None` unless privileges are checked.
    pub fn policy(&self) -> Result<Option<(&Identity, Arc<Policy>)>> {
        let caller = self.caller.as_ref();
        caller.map(|caller| Ok((&*caller.identity, self.policy_for(caller)?))).transpose()
    }

    pub fn require(&self, name: &TableName, need: Need) -> Result<()> {
        self.policy()?.map_or(Ok(()), |(who, it)| it.require(who, &Securable::of(name), need))
    }

    pub fn require_python(&self) -> Result<()> {
        self.policy()?.map_or(Ok(()), |(who, policy)| policy.require_python(who))
    }

    /// What has the name that a statement is about to create.
    pub async fn find_rival(&self, name: &TableName) -> Result<Option<Object>> {
        self.policy()?.map_or(Ok(()), |(who, policy)| policy.require_to_name(who, name))?;
        self.catalog().find(name).await
    }

    /// Finds what a query reads. Inside the view `lender`, that may be any table or view
    /// of the same owner, which then comes with the access to read it by.
    pub async fn find_readable(
        &self,
        name: &TableName,
        lender: Option<&Securable>,
    ) -> Result<(Option<Object>, Option<Self>)> {
        let found = self.catalog().find(name).await;
        let Some(caller) = &self.caller else { return Ok((found?, None)) };
        let (policy, on) = (self.policy_for(caller)?, Securable::of(name));
        let is_lent = lender.is_some_and(|view| policy.lends(view, &on));
        if !(is_lent && found.as_ref().is_err_and(is_denial)) {
            if matches!(found, Ok(Some(Object::View(_)))) {
                caller.grounds.note(Ground::Named { on, lender: None });
            }
            return Ok((found?, None));
        }
        let loan = policy.folder(&on).map(|folder| (folder.clone(), Need::Read));
        caller.grounds.note(Ground::Named { on, lender: lender.cloned() });
        Trace::withhold_plans();
        let lent = self.with_caller(|caller| Caller { loan, ..caller });
        Ok((self.gate.catalog.find(name).await?, Some(lent)))
    }

    pub async fn is_unchanged(&self, object: &Object) -> bool {
        matches!(self.gate.catalog.find(object.name()).await, Ok(Some(now)) if now == *object)
    }

    /// Opens the folder of a managed table that has no name yet.
    pub fn for_new_table(&self, name: &TableName, folder: &Location) -> Result<Self> {
        let Some((who, policy)) = self.policy()? else { return Ok(self.clone()) };
        let real = Links::default().real(folder).ok();
        let real = real.filter(|real| policy.may_manage(who, &name.database_name(), real));
        let loan = Some((real.ok_or_else(|| unfit_folder(who, folder))?, Need::Own));
        Ok(self.with_caller(|caller| Caller { loan, ..caller }))
    }

    /// Opens a folder for the server's own housekeeping, of which the caller sees nothing.
    pub fn for_upkeep(&self, folder: &Location, need: Need) -> Self {
        self.with_caller(|caller| Caller {
            loan: Links::default().real(folder).ok().map(|real| (real, need)),
            ..caller
        })
    }

    /// Has a conversion that a crash or another writer left undone made in the background.
    pub fn catch_up_uniform(&self, table: &Table, latest: &Snapshot) {
        let folder = table.location();
        if table.may_lag(latest)
            && let Ok(table) = self.for_upkeep(folder, Need::Own).delta_table(folder, Need::Modify)
        {
            table.catch_up_later();
        }
    }

    /// Keeps the privileges of this moment, by which a dropped table's files are then deleted.
    pub fn frozen(&self) -> Result<Self> {
        let frozen = self.policy()?.map(|(_, policy)| policy);
        Ok(self.with_caller(|caller| Caller { frozen, ..caller }))
    }

    /// What has been read so far, and is read later by the stores that were handed out.
    pub fn grounds(&self) -> Grounds {
        self.caller.as_ref().map(|caller| caller.grounds.clone()).unwrap_or_default()
    }

    /// The same access, with grounds of its own that also count among these.
    pub fn with_own_grounds(&self) -> Self {
        self.with_caller(|caller| {
            let grounds = Grounds::new(&caller.identity);
            caller.grounds.include(&grounds);
            Caller { grounds, ..caller }
        })
    }

    /// Whether rows that were read on these grounds may be read again. If so, they join its own.
    pub fn may_reuse(&self, grounds: &Grounds) -> Result<bool> {
        let Some((who, policy)) = self.policy()? else { return Ok(true) };
        let holds = grounds.hold(who, &policy);
        if holds {
            self.grounds().include(grounds);
            if grounds.has_loans() {
                Trace::withhold_plans();
            }
        }
        Ok(holds)
    }

    fn with_caller(&self, change: impl FnOnce(Caller) -> Caller) -> Self {
        Self { gate: Arc::clone(&self.gate), caller: self.caller.clone().map(change) }
    }

    /// No older than the statement, whichever server changed it last.
    fn policy_for(&self, caller: &Caller) -> Result<Arc<Policy>> {
        if !caller.is_fresh.load(Ordering::SeqCst) {
            wait(self.gate.catalog.refresh())?;
            self.gate.private.iter().for_each(PrivatePlaces::follow_links);
            caller.is_fresh.store(true, Ordering::SeqCst);
        }
        caller.policy(&self.gate)
    }
}

impl Caller {
    /// The newest that this server has seen.
    fn policy(&self, gate: &Gate) -> Result<Arc<Policy>> {
        self.frozen.clone().map_or_else(|| gate.catalog.policy(), Ok)
    }
}
