//! Puts held rows in the place of a cached plan.
//!
//! A plan that is a cache's [`Key`] is not resolved again while all that it read is unchanged. Any
//! other plan is resolved, and then compared by its [`Signature`].

mod kept;
mod reads;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use deltawire_storage::Location;
use deltawire_syntax::plan::{Expr, Observe, Plan, StorageLevel};
use deltawire_types::Result;
use kept::Kept;
use object_store::ObjectMeta;

use super::Resolver;
use super::relation::Relation;
use crate::Session;
use crate::cache::{Cache, Key, Read, Signature, Sources, State};
use crate::catalog::TableName;
use crate::held::Held;
use crate::observation::Observation;
use crate::views::ViewName;

/// What one request knows of caches and observations.
#[derive(Default)]
pub(super) struct Caching {
    /// Those that it may use.
    caches: Vec<Arc<Cache>>,
    /// Whether it notes its sources, which costs I/O.
    tracks: bool,
    has_used_one: bool,
    reads: Vec<Read>,
    sources: Sources,
    markers: HashMap<Location, Option<ObjectMeta>>,
    observed: Vec<(Observe, Arc<Kept>)>,
    observations: Vec<Arc<Observation>>,
}

impl Caching {
    pub fn of(session: &Session) -> Self {
        let caches = session.caches.all();
        Self { tracks: !caches.is_empty(), caches, ..Self::default() }
    }
}

impl Resolver {
    pub(super) fn through_caches(&mut self, plan: &Plan) -> Result<Relation> {
        if !self.caching.tracks {
            return self.noted_operator(plan);
        }
        if self.depth > 1 {
            return self.cached_operator(plan);
        }
        // Held rows have only the visible columns. A query that reaches others reads the sources.
        let before = (self.bindings.clone(), self.outer.clone(), self.grouping_calls.is_some());
        let observed = (self.caching.observed.len(), self.caching.observations.len());
        match self.cached_operator(plan) {
            Err(error) if self.caching.has_used_one && names_no_column(error.condition()) => {
                (self.bindings, self.outer) = (before.0, before.1);
                self.grouping_calls.take_if(|_| !before.2);
                self.caching.observed.truncate(observed.0);
                self.caching.observations.truncate(observed.1);
                self.without_caches(|resolver| resolver.noted_operator(plan))
            }
            outcome => outcome,
        }
    }

    pub(crate) fn without_caches<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let caches = std::mem::take(&mut self.caching.caches);
        let outcome = work(self);
        self.caching.caches = caches;
        outcome
    }

    /// The target of a change. The statement then reads that table only from its files, as its
    /// transaction must know what was read.
    pub(crate) fn changed_relation(&mut self, plan: &Plan) -> Result<Relation> {
        let first = self.caching.reads.len();
        let relation = self.without_caches(|resolver| resolver.relation(plan))?;
        let Caching { caches, reads, .. } = &mut self.caching;
        for location in reads.iter().skip(first).filter_map(Read::location) {
            caches.retain(|cache| !cache.reads(|read| read.location() == Some(location)));
        }
        Ok(relation)
    }

    /// The cache of `plan`, which is made unless there is one or the level keeps nothing.
    pub(crate) fn cache(&mut self, plan: &Plan, level: StorageLevel) -> Result<Option<Arc<Cache>>> {
        self.caching.tracks = true;
        let (key, plan) = self.key_of(plan)?;
        if let Some(cache) = self.cache_with(|own| own.is(&key)) {
            return Ok(Some(cache));
        }
        let (state, relation) = self.state_of(|resolver| resolver.relation(plan))?;
        let found = self.cache_like(&state.signature);
        if found.is_some() || !(level.memory || level.disk) {
            return Ok(found);
        }
        let rows = Some(Held::new(self.engine(), relation, level)?);
        let cache = Cache::new(key, level, Arc::new(State { rows, ..state }));
        self.session.caches.insert(Arc::clone(&cache));
        Ok(Some(cache))
    }

    pub(crate) fn find_cache(&mut self, plan: &Plan) -> Result<Option<Arc<Cache>>> {
        let (key, _) = self.key_of(plan)?;
        if let Some(cache) = self.cache_with(|own| own.is(&key)) {
            return Ok(Some(cache));
        }
        let signature = self.signature(plan)?;
        Ok(self.cache_like(&signature))
    }

    pub(crate) fn signature(&mut self, plan: &Plan) -> Result<Signature> {
        self.caching.tracks = true;
        let relation = self.relation(plan)?;
        Signature::of(&relation, &self.caching.sources)
    }

    /// The folders and tables that `plan` reads.
    pub(crate) fn locations_of(&mut self, plan: &Plan) -> Result<Vec<Location>> {
        self.caching.tracks = true;
        let (state, _) = self.state_of(|resolver| resolver.relation(plan))?;
        Ok(state.reads.iter().filter_map(Read::location).cloned().collect())
    }

    /// The held rows of the cache that `is_own` picks, or without one, what `resolve` gives.
    pub(super) fn cached_or(
        &mut self,
        is_own: impl Fn(&Key) -> bool,
        resolve: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let Some(cache) = self.cache_with(is_own) else { return resolve(self) };
        let old = cache.state();
        if let Some(rows) = old.rows.as_ref().filter(|rows| !rows.is_too_large())
            && (matches!(cache.key, Key::View(_)) || old.environment == self.environment())
            && old.variables == self.session.variables.values()
            && self.access.may_reuse(&old.grounds)?
            && self.access.may_reuse(&old.row_grounds)?
            && self.are_current(&old.reads)
        {
            self.spend(old.size)?;
            self.repeat_reads(&old.reads);
            self.caching.observations.extend(old.observations.iter().cloned());
            return self.read_cache(old.names.clone(), rows, &old.signature);
        }
        let (mut new, relation) = self.state_of(resolve)?;
        let old = cache.state();
        let rows = match &old.rows {
            Some(rows) if old.signature == new.signature && self.may_keep_rows(&old)? => {
                new.row_grounds = old.row_grounds.clone();
                Arc::clone(rows)
            }
            _ => Held::new(self.engine(), relation.clone(), cache.level)?,
        };
        new.rows = Some(Arc::clone(&rows));
        let new = cache.set(new);
        if rows.is_too_large() {
            return Ok(relation);
        }
        self.read_cache(relation.names, &rows, &new.signature)
    }

    /// Says what the scans of `relation` read. `describe` must tell all that decides their rows.
    pub(super) fn note_source(&mut self, relation: &Relation, describe: impl FnOnce() -> String) {
        if !self.caching.tracks {
            return;
        }
        let (description, mut count) =
            (format!("{} {:?}", describe(), self.environment().settings), 0);
        let _ = relation.plan.apply(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                count += 1;
                let source = format!("{count} {description} {:?}", scan.source.schema().fields());
                self.caching.sources.insert(scan.table_name.clone(), Signature::source(source));
            }
            Ok(TreeNodeRecursion::Continue)
        });
    }

    fn cached_operator(&mut self, plan: &Plan) -> Result<Relation> {
        let before = self.size.load(Ordering::Relaxed);
        let relation =
            self.cached_or(|key| key.is_frame(plan), |resolver| resolver.noted_operator(plan))?;
        self.held_if_cached(relation, self.size.load(Ordering::Relaxed) - before)
    }

    fn noted_operator(&mut self, plan: &Plan) -> Result<Relation> {
        let relation = self.operator(plan)?;
        match plan {
            Plan::TableFunction { name, args, .. }
                if name == "range" && args.iter().all(|arg| matches!(arg, Expr::Literal(_))) =>
            {
                self.note_source(&relation, || format!("range {args:?}"));
            }
            Plan::Tagged { input, id } => self.note_observed_frame(input, *id),
            _ => {}
        }
        Ok(relation)
    }

    fn held_if_cached(&mut self, relation: Relation, size: usize) -> Result<Relation> {
        // Comparing every step of a long chain would take quadratic time.
        let could_match = |cache: &Arc<Cache>| {
            let state = cache.state();
            size <= 2 * state.size + 16 && state.signature.has_types_of(&relation)
        };
        if !self.caching.caches.iter().any(could_match) {
            return Ok(relation);
        }
        let signature = Signature::of(&relation, &self.caching.sources)?;
        let Some(cache) = self.cache_like(&signature) else { return Ok(relation) };
        let old = cache.state();
        let rows = match &old.rows {
            Some(rows) if self.may_keep_rows(&old)? => Arc::clone(rows),
            _ => {
                let rows = Held::new(self.engine(), relation.clone(), cache.level)?;
                let reads = self.with_current_data(&old.reads)?;
                let (held, row_grounds) = (Some(Arc::clone(&rows)), self.access.grounds());
                cache.set(State { rows: held, row_grounds, reads, ..State::clone(&old) });
                rows
            }
        };
        if rows.is_too_large() {
            return Ok(relation);
        }
        self.read_cache(relation.names, &rows, &signature)
    }

    fn may_keep_rows(&mut self, old: &State) -> Result<bool> {
        Ok(self.access.may_reuse(&old.row_grounds)? && self.has_same_data(&old.reads))
    }

    fn read_cache(
        &mut self,
        names: super::Namespace,
        rows: &Arc<Held>,
        signature: &Signature,
    ) -> Result<Relation> {
        self.caching.has_used_one = true;
        self.scan_held(names, rows, Some(signature))
    }

    /// Resolves, and notes all that a cache must know of it. The state has no rows yet.
    fn state_of(
        &mut self,
        resolve: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<(State, Relation)> {
        let (reads, observations) = (self.caching.reads.len(), self.caching.observations.len());
        let size = self.size.load(Ordering::Relaxed);
        let access = self.access.with_own_grounds();
        let grounds = access.grounds();
        let relation = self.with_access(access, resolve)?;
        let state = State {
            names: relation.names.clone(),
            signature: Signature::of(&relation, &self.caching.sources)?,
            size: self.size.load(Ordering::Relaxed) - size,
            environment: self.environment(),
            variables: self.session.variables.values(),
            reads: self.reads_since(reads),
            observations: self.caching.observations.iter().skip(observations).cloned().collect(),
            rows: None,
            row_grounds: grounds.clone(),
            grounds,
        };
        Ok((state, relation))
    }

    /// Also gives the part of `plan` that the key stands for.
    fn key_of<'a>(&self, plan: &'a Plan) -> Result<(Key, &'a Plan)> {
        let untagged = if let Plan::Tagged { input, .. } = plan { input.as_ref() } else { plan };
        Ok(match untagged {
            Plan::Table { name, options, time_travel: None, .. }
                if options.is_empty() && !name.iter().any(|part| part.contains('/')) =>
            {
                match ViewName::of(name).and_then(|name| self.session.view(&name)) {
                    Some(view) => (Key::View(view), untagged),
                    None => (Key::Stored(TableName::resolve(name, &self.database())?), untagged),
                }
            }
            _ if matches!(plan, Plan::Tagged { .. }) => (Key::Frame(plan.clone()), plan),
            _ => (Key::None, plan),
        })
    }

    fn cache_with(&self, is_own: impl Fn(&Key) -> bool) -> Option<Arc<Cache>> {
        self.caching.caches.iter().find(|cache| is_own(&cache.key)).cloned()
    }

    fn cache_like(&self, signature: &Signature) -> Option<Arc<Cache>> {
        self.caching.caches.iter().find(|cache| cache.state().signature == *signature).cloned()
    }
}

fn names_no_column(condition: &str) -> bool {
    condition.starts_with("UNRESOLVED_COLUMN") || condition.starts_with("CANNOT_RESOLVE_")
}
