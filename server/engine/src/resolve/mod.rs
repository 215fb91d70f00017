//! The resolver: binds an unresolved plan to tables, columns and functions by Spark's rules.
//!
//! It yields a [`Relation`], and has no effect on the session or on storage.

mod aggregate;
mod cached;
mod call;
mod change_feed;
mod columns;
mod decorrelate;
mod deferred;
mod domain;
mod expression;
mod fence;
mod filter;
mod generate;
mod grouping_sets;
mod input_file;
mod join;
mod lateral;
mod lending;
mod limits;
mod local;
mod lookup;
mod named;
mod once;
mod order;
mod outer;
mod pipe;
mod place;
mod python;
mod range;
mod records;
mod recursive;
mod relation;
mod row_value;
mod select;
mod set_operation;
mod show;
mod source;
mod stored;
mod stream;
mod subquery;
mod suggest;
mod text;
mod time_window;
mod transform;
mod variant;
mod window;
mod window_frame;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

pub(crate) use call::{has_aggregate, has_window};
pub(crate) use change_feed::asks_for_changes;
use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_delta::{AsOf, Snapshot};
use deltawire_functions::Context;
use deltawire_syntax::plan::{Command, Plan};
use deltawire_types::{Error, Result};
pub(crate) use fence::{Fence, has_fence};
pub(crate) use join::join_on;
pub(crate) use named::Parameters;
pub(crate) use relation::{Column, Namespace, Relation};
pub(crate) use show::Style as ShowStyle;
pub(crate) use stream::{Streams, without_watermarks};
pub(crate) use subquery::has_subquery;

use crate::access::Access;
use crate::catalog::TableName;
use crate::column_values::Sequences;
use crate::execution::Executor;
use crate::views::{View, ViewName};
use crate::{Engine, Session, files, statements};

/// The table functions that are no generators.
pub(crate) const TABLE_FUNCTIONS: [&str; 3] = ["range", "table_changes", "table_changes_by_path"];

/// Resolves one request. Every part of the request sees the same time and the same table versions.
pub(crate) struct Resolver {
    session: Arc<Session>,
    access: Access,
    lending: lending::Lending,
    context: Context,
    bindings: named::Bindings,
    /// Inside a subquery, the columns of the query around it.
    outer: Option<Namespace>,
    /// The aggregates that subqueries take of the query around them, by the field that stands for each.
    outer_aggregates: outer::Borrowed,
    /// Whether the statement's expressions outlive the session, and so cannot use its variables.
    stores_expressions: bool,
    /// Inside a query block, its calls of `grouping`.
    grouping_calls: Option<Vec<grouping_sets::GroupingCall>>,
    snapshots: HashMap<(String, AsOf), Arc<Snapshot>>,
    /// How old a table's "latest" version may be. Zero for a statement that writes.
    staleness_limit: Duration,
    views_used: HashMap<ViewName, Arc<View>>,
    /// The permanent views being resolved, innermost last.
    views_entered: Vec<TableName>,
    caching: cached::Caching,
    pub streams: Streams,
    /// For each computed field, its size with every field that it uses written out.
    inlined_sizes: HashMap<PlanColumn, usize>,
    /// The identity values that the statement gives out, which its commit records.
    pub sequences: Sequences,
    names_made: usize,
    depth: usize,
    size: AtomicUsize,
}

impl Resolver {
    pub fn new(session: &Arc<Session>) -> Result<Self> {
        // Constants are computed before anything runs.
        session.engine().executor.resources.admit();
        Ok(Self {
            session: Arc::clone(session),
            access: session.access(),
            lending: lending::Lending::default(),
            context: session.context()?,
            bindings: named::Bindings::default(),
            outer: None,
            outer_aggregates: outer::Borrowed::new(),
            stores_expressions: false,
            grouping_calls: None,
            snapshots: HashMap::new(),
            staleness_limit: session.settings().staleness_limit(),
            views_used: HashMap::new(),
            views_entered: Vec::new(),
            caching: cached::Caching::of(session),
            streams: Streams::default(),
            inlined_sizes: HashMap::new(),
            sequences: Sequences::default(),
            names_made: 0,
            depth: 0,
            size: AtomicUsize::new(0),
        })
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn engine(&self) -> &Arc<Engine> {
        self.session.engine()
    }

    pub fn executor(&self) -> &Executor {
        &self.engine().executor
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// A batch of a stream that runs again has the time of its first run.
    pub fn set_query_time(&mut self, micros: i64) {
        self.context.query_time_micros = micros;
    }

    pub fn set_seed_offset(&mut self, offset: i64) {
        self.context.seed_offset = offset;
    }

    /// Runs `work` as if the session were in the state `context`.
    pub fn in_context<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> T) -> T {
        let own = std::mem::replace(&mut self.context, context);
        let outcome = work(self);
        self.context = own;
        outcome
    }

    pub fn file_env(&self) -> files::Env {
        files::Env {
            access: self.access.clone(),
            context: self.context.clone(),
            settings: match &self.bindings.view {
                Some(view) => self.session.settings().with_results(&view.settings).all(),
                None => self.session.settings().all(),
            },
        }
    }

    /// If `plan` is a command, takes on the parameters and common table expressions around it.
    pub fn enter_command<'a>(&mut self, mut plan: &'a Plan) -> Result<Option<&'a Command>> {
        let command = plan.as_command();
        if command.is_some_and(Command::writes) {
            self.staleness_limit = Duration::ZERO;
        }
        self.stores_expressions = command.is_some_and(text::stores_expressions);
        while command.is_some() {
            plan = match plan {
                Plan::Tagged { input, .. } => input,
                Plan::With { input, tables } => self.define_tables(tables).map(|()| input)?,
                Plan::Parameters { input, named, positional } => {
                    self.bind_parameters(named, positional).map(|()| input)?
                }
                _ => break,
            };
        }
        Ok(command)
    }

    pub fn relation(&mut self, plan: &Plan) -> Result<Relation> {
        self.descend(|resolver| resolver.through_caches(plan))
    }

    fn operator(&mut self, plan: &Plan) -> Result<Relation> {
        match plan {
            Plan::OneRow => Ok(Relation::new(LogicalPlanBuilder::empty(true).build()?, Vec::new())),
            Plan::Table { name, options, time_travel, origin } => {
                self.named(name, options, time_travel.as_ref()).map_err(|error| error.at(origin))
            }
            Plan::Source { format, paths, schema, options } => {
                self.source(format.as_deref(), paths, schema.as_ref(), options)
            }
            Plan::Stream(source) => self.stream(source),
            Plan::Parse(parse) => self.parse(parse),
            Plan::DeltaTable(table) => self.delta_handle(table),
            Plan::Local { schema, batches } => self.local(schema, batches),
            Plan::Values(rows) => self.inline_table(rows),
            Plan::TableFunction { name, args, origin } => {
                self.table_function(name, args).map_err(|error| error.at(origin))
            }
            Plan::Select(select) => Ok(self.select(select, &[])?.0),
            Plan::Filter { input, condition } => self.where_clause(input, condition),
            Plan::Qualify { input, condition } => self.qualify(input, condition),
            Plan::Pipe { input, operator } => self.pipe(input, operator),
            Plan::Join(join) => self.join(join),
            Plan::Lateral(input) => self.relation(input),
            Plan::LateralView(view) => self.lateral_view(view),
            Plan::SetOperation(operation) => self.set_operation(operation),
            Plan::Sort { input, keys, global } => self.sort(input, keys, *global),
            Plan::Limit { input, limit } => self.limit(input, None, Some(limit)),
            Plan::Offset { input, offset } => self.limit(input, Some(offset), None),
            Plan::Tail { input, limit } => self.tail(input, *limit),
            Plan::Deduplicate { input, columns, within_watermark } => {
                self.deduplicate(input, columns, *within_watermark)
            }
            Plan::Repartition { input, partitions, keys, shuffle } => {
                self.repartition(input, *partitions, keys, *shuffle)
            }
            Plan::Transform(transform) => self.transform(transform),
            Plan::Alias { input, name, columns } => {
                columns::alias(self.relation(input)?, input, name, columns)
            }
            Plan::RenameAll { input, names } => columns::rename_all(self.relation(input)?, names),
            Plan::Rename { input, renames } => self.rename(input, renames),
            Plan::WithColumns { input, columns } => self.with_columns(input, columns),
            Plan::Drop { input, columns, names } => self.drop_columns(input, columns, names),
            Plan::Show { input, rows, truncate, vertical, html } => self.show(
                input,
                show::Style { rows: *rows, truncate: *truncate, vertical: *vertical, html: *html },
            ),
            Plan::Observe(observe) => self.observe(observe),
            Plan::Held(rows) => self.held(rows),
            Plan::With { input, tables } => {
                self.scoped(input, |resolver| resolver.define_tables(tables))
            }
            Plan::Parameters { input, named, positional } => {
                self.scoped(input, |resolver| resolver.bind_parameters(named, positional))
            }
            Plan::Recursive(table) => self.recursive(table),
            Plan::Text(text) => self.parsed(text).and_then(|plan| self.relation(&plan)),
            Plan::Tagged { input, id } => Ok(self.relation(input)?.tagged(*id)),
            Plan::Command(command) if statements::only_reads(command) => {
                let rows = wait(statements::run(self, command))?;
                self.rows(rows)
            }
            Plan::Command(command) => Err(Error::unsupported(format_args!(
                "the statement {} as a part of a query",
                statements::name(command)
            ))),
        }
    }

    fn function_table_unknown(name: &str) -> Error {
        let message =
            format!("deltawire has no table function named {}.", deltawire_types::quote_name(name));
        Error::analysis("UNRESOLVABLE_TABLE_VALUED_FUNCTION", "42883", message)
            .with("name", deltawire_types::quote_name(name))
    }

    fn table_function(
        &mut self,
        name: &str,
        args: &[deltawire_syntax::plan::Expr],
    ) -> Result<Relation> {
        match name.to_lowercase().as_str() {
            "range" => self.range(args),
            name @ ("table_changes" | "table_changes_by_path") => self.table_changes(name, args),
            name if generate::is_generator(name) => self.generator_table(name, args),
            name @ ("collations" | "sql_keywords" | "python_worker_logs") => {
                Err(Error::unsupported(format_args!("the table function {name}")))
            }
            _ => match self.registered_table(name) {
                Some(function) => self.python_table(&function, args),
                None => Err(Self::function_table_unknown(name)),
            },
        }
    }

    /// A field name that nothing else in the request has. `hint` only makes plans readable.
    pub fn fresh(&mut self, hint: &str) -> PlanColumn {
        self.names_made += 1;
        PlanColumn::new_unqualified(format!(
            "{}#{}",
            hint.chars().take(30).collect::<String>(),
            self.names_made
        ))
    }
}

/// Waits for I/O from inside the resolver, whose deep recursion stays plain functions this way.
/// The runtime moves its other tasks to another thread meanwhile.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(future))
}
