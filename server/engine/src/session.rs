//! One user's settings, current database, temporary views and caches, and the way in for their plans.

use std::sync::Arc;

use deltawire_functions::Context;
use deltawire_syntax::plan::{ExplainMode, Plan};
use deltawire_types::{Result, StructType};
use parking_lot::RwLock;

use crate::access::Access;
use crate::cache::Caches;
use crate::catalog::{Catalog, DEFAULT_DATABASE, DatabaseName};
use crate::observation::Observations;
use crate::resolve::Resolver;
use crate::views::Views;
use crate::{Engine, Identity, Output, Settings, statements};

/// Its methods need a multi-threaded Tokio runtime with large stacks.
pub struct Session {
    engine: Arc<Engine>,
    identity: RwLock<Arc<Identity>>,
    settings: Settings,
    database: RwLock<DatabaseName>,
    pub(crate) views: Views,
    pub(crate) global_views: Arc<Views>,
    pub(crate) variables: crate::variables::Variables,
    pub(crate) caches: Caches,
    pub(crate) python: crate::python::Library,
}

impl Session {
    pub(crate) fn new(engine: Arc<Engine>, identity: Arc<Identity>) -> Self {
        let settings = engine.default_settings.clone();
        let database = DatabaseName::of(engine.gate.first_catalog(), DEFAULT_DATABASE);
        Self {
            global_views: engine.global_views(&identity),
            engine,
            identity: RwLock::new(identity),
            settings,
            database: RwLock::new(database),
            views: Views::default(),
            variables: Default::default(),
            caches: Caches::default(),
            python: Default::default(),
        }
    }

    /// A session that starts as this one is now, and then goes its own way.
    pub fn fork(&self) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::clone(&self.engine),
            identity: RwLock::new(self.identity()),
            settings: self.settings.clone(),
            database: RwLock::new(self.database()),
            views: self.views.clone(),
            global_views: Arc::clone(&self.global_views),
            caches: self.caches.clone(),
            python: self.python.clone(),
            variables: self.variables.clone(),
        })
    }

    pub fn identity(&self) -> Arc<Identity> {
        Arc::clone(&self.identity.read())
    }

    /// The user stays, but each request's token may name other groups.
    pub fn set_identity(&self, identity: Arc<Identity>) {
        *self.identity.write() = identity;
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Counts uploaded rows that were read for the running statement against its memory.
    pub fn hold_upload(&self, bytes: usize) -> Result<()> {
        self.engine.executor.resources.admit().0.hold_upload(bytes)
    }

    /// Runs nothing that has an effect.
    pub async fn schema(self: &Arc<Self>, plan: &Plan) -> Result<StructType> {
        let mut resolver = Resolver::new(self)?;
        match resolver.enter_command(plan)? {
            Some(command) => statements::schema(&mut resolver, command).await,
            None => Ok(resolver.relation(plan)?.schema()),
        }
    }

    pub fn is_streaming(self: &Arc<Self>, plan: &Plan) -> Result<bool> {
        let mut resolver = Resolver::new(self)?;
        if plan.as_command().is_some() {
            return Ok(false);
        }
        let relation = resolver.relation(plan)?;
        Ok(resolver.is_stream(&relation.plan))
    }

    pub async fn explain(self: &Arc<Self>, plan: &Plan, mode: ExplainMode) -> Result<String> {
        statements::explain::text(&mut Resolver::new(self)?, plan, mode).await
    }

    pub async fn input_files(self: &Arc<Self>, plan: &Plan) -> Result<Vec<String>> {
        let mut resolver = Resolver::new(self)?;
        let relation = resolver.without_caches(|it| it.relation(plan))?;
        resolver.refuse_loans()?;
        self.engine.executor.input_files(relation.into_plan()?).await
    }

    /// Measure the observations once the output has been read.
    pub async fn execute(self: &Arc<Self>, plan: &Plan) -> Result<(Output, Observations)> {
        self.rerun_on_conflict(|| self.execute_once(plan)).await
    }

    async fn execute_once(self: &Arc<Self>, plan: &Plan) -> Result<(Output, Observations)> {
        let mut resolver = Resolver::new(self)?;
        match resolver.enter_command(plan)? {
            Some(command) => {
                let rows = statements::run(&mut resolver, command).await;
                let output = rows.map_err(|error| resolver.suggesting_tables(error))?.into();
                let observations = command.writes().then(|| resolver.observations());
                Ok((output, observations.unwrap_or_default()))
            }
            None => {
                let output = self.engine.executor.run(resolver.relation(plan)?).await?;
                Ok((output, resolver.observations()))
            }
        }
    }

    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// With the user's privileges as they are now.
    pub(crate) fn access(&self) -> Access {
        self.engine.gate.admit(self.identity())
    }

    pub(crate) fn catalog(&self) -> Arc<dyn Catalog> {
        self.access().catalog()
    }

    pub(crate) fn database(&self) -> DatabaseName {
        self.database.read().clone()
    }

    pub(crate) fn set_database(&self, database: DatabaseName) {
        *self.database.write() = database;
    }

    /// The settings that bear on values, as they are now.
    pub(crate) fn context(&self) -> Result<Context> {
        self.context_under(&self.settings)
    }

    pub(crate) fn context_under(&self, settings: &Settings) -> Result<Context> {
        let DatabaseName { catalog, database } = self.database();
        Ok(Context {
            ansi: settings.flag("spark.sql.ansi.enabled")?.unwrap_or(true),
            last_map_key_wins: settings
                .get("spark.sql.mapKeyDedupPolicy")
                .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("last_win")),
            time_zone: deltawire_functions::TimeZone::parse(&settings.time_zone_name())?,
            query_time_micros: chrono::Utc::now().timestamp_micros(),
            seed_offset: 0,
            user: self.identity().user.clone(),
            catalog,
            database,
        })
    }
}
