//! Names that stand for other plans: common table expressions, temporary views and parameters.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use deltawire_functions::Context;
use deltawire_syntax::plan::{Expr, Plan, TimeTravel};
use deltawire_types::{
    Collation, Error, Literal, Options, Result, quote_name, quote_path, same_name,
};

use super::Resolver;
use super::columns::rename_all;
use super::decorrelate::is_correlated;
use super::relation::{Column, Namespace, Relation, project};
use crate::cache::{Key, Read};
use crate::catalog::DatabaseName;
use crate::views::{View, ViewName};

#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    pub(super) named: HashMap<String, Literal>,
    pub(super) positional: Vec<Literal>,
}

/// What names mean at one place in a plan.
#[derive(Clone, Default)]
pub(super) struct Bindings {
    pub parameters: Parameters,
    /// In the query that fills a new table, that table's default collation.
    pub collation: Option<Collation>,
    /// Innermost last.
    tables: Vec<Arc<CommonTable>>,
    /// The view being resolved.
    pub view: Option<Arc<View>>,
}

struct CommonTable {
    name: String,
    definition: Definition,
}

pub(super) enum Definition {
    /// Resolved once, so that its uses agree on random values.
    Shared { relation: Relation, size: usize },
    /// It refers to the outer query, so each use needs fields of its own all the way down.
    Correlated { plan: Box<Plan>, bindings: Bindings, outer: Option<Namespace> },
    /// A recursive table, as seen from where it cannot be read.
    Unfinished,
}

impl Bindings {
    pub fn table_names(&self) -> impl Iterator<Item = String> {
        self.tables.iter().map(|table| table.name.clone())
    }
}

impl Resolver {
    pub(crate) fn parameters(&self) -> &Parameters {
        &self.bindings.parameters
    }

    /// The temporary views that the request has used so far.
    pub(crate) fn views_used(&self) -> &HashMap<ViewName, Arc<View>> {
        &self.views_used
    }

    pub(super) fn named(
        &mut self,
        name: &[String],
        options: &Options,
        time_travel: Option<&TimeTravel>,
    ) -> Result<Relation> {
        let common = self
            .bindings
            .tables
            .iter()
            .rev()
            .find(|table| matches!(name, [name] if same_name(name, &table.name)))
            .cloned();
        let view = match common {
            Some(_) => None,
            None => ViewName::of(name).and_then(|name| self.find_view(name)),
        };
        let relation = match (common, view) {
            (None, None) => {
                let table = self.stored_table(name, options, time_travel);
                return table.map_err(|error| self.suggesting_tables(error));
            }
            (Some(table), _) => {
                refuse_versions(name, options, time_travel)?;
                self.common_table(&table)?
            }
            (None, Some(view)) => {
                refuse_versions(name, options, time_travel)?;
                let is_own = |key: &Key| matches!(key, Key::View(own) if Arc::ptr_eq(own, &view));
                self.cached_or(is_own, |resolver| resolver.inside_view(&view))?
            }
        };
        Ok(relation.qualified(name))
    }

    /// Resolves `input`, whose literals and casts give strings of this collation.
    pub(crate) fn with_default_collation(
        &mut self,
        input: &Plan,
        collation: Option<Collation>,
    ) -> Result<Relation> {
        self.scoped(input, |resolver| {
            resolver.bindings.collation = collation;
            Ok(())
        })
    }

    /// Resolves `input` with the bindings that `bind` adds.
    pub(super) fn scoped(
        &mut self,
        input: &Plan,
        bind: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Relation> {
        let enclosing = self.bindings.clone();
        let relation = bind(self).and_then(|()| self.relation(input));
        self.bindings = enclosing;
        relation
    }

    pub(super) fn define_tables(&mut self, tables: &[(String, Plan)]) -> Result<()> {
        for (name, plan) in tables {
            let before = self.size.load(Ordering::Relaxed);
            let relation = self.relation(plan)?;
            let size = self.size.load(Ordering::Relaxed) - before;
            let definition = if is_correlated(&relation.plan) {
                let (bindings, outer) = (self.bindings.clone(), self.outer.clone());
                Definition::Correlated { plan: Box::new(plan.clone()), bindings, outer }
            } else {
                Definition::Shared { relation, size }
            };
            self.bind_table(name, definition);
        }
        Ok(())
    }

    pub(super) fn bind_table(&mut self, name: &str, definition: Definition) {
        self.bindings.tables.push(Arc::new(CommonTable { name: name.to_owned(), definition }));
    }

    pub(super) fn bind_parameters(
        &mut self,
        named: &[(String, Expr)],
        positional: &[Expr],
    ) -> Result<()> {
        let mut value = |name: &str, expr: &Expr| {
            let not_constant = || {
                Error::analysis(
                    "INVALID_SQL_ARG",
                    "42K08",
                    format!("The parameter {} must be a constant.", quote_name(name)),
                )
                .with("name", name)
            };
            self.constant(expr)?.ok_or_else(not_constant)
        };
        let named = named
            .iter()
            .map(|(name, expr)| Ok((name.clone(), value(name, expr)?)))
            .collect::<Result<_>>()?;
        let positional = positional
            .iter()
            .enumerate()
            .map(|(position, expr)| value(&format!("_{position}"), expr))
            .collect::<Result<_>>()?;
        self.bindings.parameters = Parameters { named, positional };
        Ok(())
    }

    fn find_view(&mut self, name: ViewName) -> Option<Arc<View>> {
        let within = self.bindings.view.clone();
        let found = self.session.view_within(within.as_ref(), &name);
        // What a DataFrame's view was built on is its own affair, and may share a name with a current view.
        if let Some(view) = &found
            && within.as_ref().is_none_or(|enclosing| enclosing.built_on.is_none())
        {
            self.views_used.insert(name.clone(), Arc::clone(view));
        }
        self.note_read(|| Read::Temporary { name, within, found: found.clone() });
        found
    }

    pub(super) fn inside_view(&mut self, view: &Arc<View>) -> Result<Relation> {
        let context = self.view_context(&view.settings)?;
        let bindings = Bindings {
            parameters: view.parameters.clone(),
            view: Some(Arc::clone(view)),
            ..Bindings::default()
        };
        let enclosing = (std::mem::replace(&mut self.bindings, bindings), self.outer.take());
        let relation = self.in_context(context, |resolver| resolver.relation(&view.plan));
        (self.bindings, self.outer) = enclosing;
        let mut relation = rename_all(relation?, &view.columns)?;
        if !view.columns.is_empty() {
            for (column, declared) in relation.names.columns.iter_mut().zip(view.schema.iter()) {
                *column = column.with_metadata(declared.metadata.clone());
            }
        }
        Ok(relation)
    }

    pub(super) fn view_context(&self, settings: &BTreeMap<String, String>) -> Result<Context> {
        let context =
            self.session.context_under(&self.session.settings().with_results(settings))?;
        let Context { query_time_micros, seed_offset, .. } = self.context;
        Ok(Context { query_time_micros, seed_offset, ..context })
    }

    /// The database that a one-part table name is in.
    pub(super) fn database(&self) -> DatabaseName {
        let current = || DatabaseName::of(&self.context.catalog, &self.context.database);
        self.bindings.view.as_ref().map_or_else(current, |view| view.database.clone())
    }

    fn common_table(&mut self, table: &CommonTable) -> Result<Relation> {
        match &table.definition {
            Definition::Shared { relation, size } => {
                self.spend(*size)?;
                self.under_new_fields(relation)
            }
            Definition::Correlated { plan, bindings, outer } => {
                let bindings = std::mem::replace(&mut self.bindings, bindings.clone());
                let outer = std::mem::replace(&mut self.outer, outer.clone());
                let relation = self.relation(plan);
                (self.bindings, self.outer) = (bindings, outer);
                relation
            }
            Definition::Unfinished => {
                let message = format!(
                    "{} can refer to itself only in the last part of its own UNION ALL.",
                    quote_name(&table.name)
                );
                Err(Error::analysis("INVALID_RECURSIVE_CTE", "42836", message))
            }
        }
    }

    fn under_new_fields(&mut self, shared: &Relation) -> Result<Relation> {
        let columns: Vec<_> = shared
            .columns()
            .iter()
            .map(|column| Column { source: Arc::new(self.fresh(column.name())), ..column.clone() })
            .collect();
        let mut fields = columns
            .iter()
            .zip(shared.columns())
            .map(|(own, shared)| own.define(shared.expr()))
            .collect();
        let hidden = self.carry_input_file(&mut [(&shared.names, &mut fields)])?;
        let mut relation = Relation::new(project(shared.plan.clone(), fields)?, columns);
        relation.names.hidden = hidden;
        Ok(relation)
    }
}

/// For anything but a Delta table.
pub(super) fn refuse_versions(
    name: &[String],
    options: &Options,
    time_travel: Option<&TimeTravel>,
) -> Result<()> {
    if super::change_feed::asks_for_changes(options)? {
        return Err(crate::tables::not_delta(&quote_path(name)));
    }
    if time_travel.is_some()
        || options.get("versionAsOf").or(options.get("timestampAsOf")).is_some()
    {
        let message = format!("{} is no Delta table, so it has no versions.", quote_path(name));
        return Err(Error::analysis("UNSUPPORTED_FEATURE.TIME_TRAVEL", "0A000", message));
    }
    Ok(())
}
