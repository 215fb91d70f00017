//! Streams as relations. Each source, watermark and stateful operator leaves a [`Tap`] in the plan.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};
use deltawire_functions::{self as functions, Typed};
use deltawire_storage::Location;
use deltawire_syntax::plan::{Plan, interval_seconds};
use deltawire_syntax::sql::parse_column_path;
use deltawire_types::{
    DataType, Error, ErrorKind, FieldMetadata, Options, Result, StructType, quote_name, quote_path,
    same_name,
};

use super::aggregate::require_comparable;
use super::decorrelate::is_correlated;
use super::expression::{Scope, Value};
use super::relation::{Column, Namespace, Relation, project};
use super::source::only_delta_path;
use super::{Resolver, wait};
use crate::catalog::{DatabaseName, Object, TableName, table_not_found};
use crate::streaming::source::{self, Slice, Source};
use crate::streaming::{Operator, Role, Tap};
use crate::tables::delta_path;
use crate::views::ViewName;

/// In a column's metadata, it marks the event time and holds the watermark's delay.
const DELAY_MARK: &str = "spark.watermarkDelayMs";

/// What one request knows of streams.
#[derive(Default)]
pub(crate) struct Streams {
    /// How each source was asked for, and in which database.
    pub reads: Vec<(Plan, DatabaseName)>,
    /// The rows of each source. A batch brings them, and otherwise there are none.
    pub slices: Vec<Slice>,
    /// The sources that this request was the first to ask for.
    pub found: Vec<Box<dyn Source>>,
    taps: Vec<Tap>,
}

impl Streams {
    /// Lets the plan be shown. It has no rows.
    pub fn open_all(&self) {
        self.taps.iter().for_each(Tap::open);
    }
}

impl Resolver {
    pub(crate) fn is_stream(&self, plan: &LogicalPlan) -> bool {
        !self.streams.taps.is_empty()
            && plan.exists(|node| Ok(Tap::of(node).is_some())).unwrap_or(true)
    }

    /// Each batch would give the subquery another answer.
    pub(super) fn refuse_stream_in_subquery(&self, plan: &LogicalPlan) -> Result<()> {
        if !self.is_stream(plan) {
            return Ok(());
        }
        let message = "A subquery in an expression cannot read a stream.";
        Err(Error::analysis("INVALID_SUBQUERY_EXPRESSION.STREAMING_QUERY", "42823", message))
    }

    pub(super) fn stream(&mut self, read: &Plan) -> Result<Relation> {
        let name = if let Plan::Table { name, .. } = read { name.as_slice() } else { &[] };
        if ViewName::of(name).is_some_and(|view| {
            self.session.view_within(self.bindings.view.as_ref(), &view).is_some()
        }) {
            let view = self.relation(read)?;
            return if self.is_stream(&view.plan) { Ok(view) } else { Err(not_a_source(name)) };
        }
        let asked = (read.clone(), self.database());
        let known = self.streams.reads.iter().position(|known| *known == asked);
        let number = known.unwrap_or(self.streams.reads.len());
        if known.is_none() {
            let (source, empty) = self.open_source(read)?;
            self.streams.reads.push(asked);
            self.streams.slices.push(empty);
            self.streams.found.push(source);
        }
        let slice = self.streams.slices.get(number).cloned();
        let rows = self.slice(slice.ok_or_else(|| Error::internal("A source has no rows."))?)?;
        let Relation { plan, names } = without_watermarks(rows);
        let rows = Relation { plan: self.tap(Role::Source(number), None, plan)?, names };
        Ok(match name {
            [] => rows,
            name if delta_path(name).is_some() => rows.qualified(name),
            name => rows.qualified(&TableName::resolve(name, &self.database())?.parts()),
        })
    }

    pub(super) fn watermark(
        &mut self,
        rows: Relation,
        name: &str,
        delay: &str,
    ) -> Result<Relation> {
        let seconds = interval_seconds(delay)?;
        if seconds < 0.0 {
            let message = format!("The delay '{delay}' must not be negative.");
            let kind = ErrorKind::IllegalArgument;
            return Err(Error::new(kind, "INVALID_PARAMETER_VALUE", "22023", message));
        }
        if !self.is_stream(&rows.plan) {
            return Ok(rows);
        }
        let named = deltawire_syntax::plan::Expr::column(parse_column_path(name)?);
        let time = self.value(&named, Scope::of(&rows.names))?.column;
        let time = time.ok_or_else(|| {
            let message = format!(
                "The event time '{name}' is a field of a struct. Select it as a column first."
            );
            Error::analysis("EVENT_TIME_MUST_BE_TOP_LEVEL_COLUMN", "42K09", message)
        })?;
        if !is_event_time(time.data_type()) {
            let (name, data_type) = (quote_name(time.name()), time.data_type());
            let message = format!("The event time {name} must be a TIMESTAMP, not {data_type}.");
            return Err(Error::analysis("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", "42K09", message)
                .with("eventName", name));
        }
        let delay_millis = (seconds * 1000.0).round() as i64;
        let Relation { plan, mut names } = without_watermarks(rows);
        for column in names.columns.iter_mut().filter(|column| column.source == time.source) {
            let metadata = &mut Arc::make_mut(&mut column.field).metadata;
            metadata.insert(DELAY_MARK.to_owned(), delay_millis.into());
        }
        let plan = self.tap(Role::Watermark { delay_millis }, Some(time.expr()), plan)?;
        Ok(Relation { plan, names })
    }

    /// Puts an operator with state in the place of `grouped`, whose last keys are made from `keys`.
    pub(super) fn aggregate_stream(
        &mut self,
        grouped: LogicalPlan,
        keys: &[Typed],
        names: &Namespace,
    ) -> Result<LogicalPlan> {
        let LogicalPlan::Aggregate(aggregate) = &grouped else { return Ok(grouped) };
        refuse_unstorable(&grouped, keys.iter().map(|key| &key.data_type))?;
        let is_time =
            |key: &Expr| names.all().any(|it| delay_of(it).is_some() && it.expr() == *key);
        // The number of a grouping set comes first.
        let before = aggregate.group_expr.len().saturating_sub(keys.len());
        let time = keys.iter().position(|key| is_time(&key.expr)).map(|at| before + at);
        let operator = Operator::aggregate(aggregate, time)?;
        let scan = operator.scan(self.fresh("state").name)?;
        let named = |(own, wanted): (datafusion::common::Column, datafusion::common::Column)| {
            Expr::Column(own).alias_qualified(wanted.relation, wanted.name)
        };
        let fields = scan.schema().columns().into_iter().zip(grouped.schema().columns()).map(named);
        let plan = project(scan, fields.collect())?;
        self.tap(Role::Operator(operator), None, plan)
    }

    pub(super) fn deduplicate_stream(
        &mut self,
        rows: Relation,
        keys: &[Column],
        within_watermark: bool,
    ) -> Result<Relation> {
        keys.iter().try_for_each(require_comparable)?;
        refuse_unstorable(&rows.plan, keys.iter().map(Column::data_type))?;
        let time =
            rows.columns().iter().enumerate().filter_map(|(at, it)| Some((at, it, delay_of(it)?)));
        // Of several columns with the event time, one among the keys lets the state be evicted.
        let time =
            time.max_by_key(|(_, column, _)| keys.iter().any(|key| key.source == column.source));
        let kept_for = match time {
            Some((.., delay_millis)) if within_watermark => Some(delay_millis),
            Some((_, column, _)) => keys.iter().any(|key| key.source == column.source).then_some(0),
            None if within_watermark => {
                let message = "dropDuplicatesWithinWatermark needs withWatermark before it.";
                return Err(Error::analysis("UNSUPPORTED_FEATURE", "0A000", message));
            }
            None => None,
        };
        let schema = rows.schema();
        let operator = Operator::deduplicate(
            rows.plan.clone(),
            rows.names.columns.iter().map(Column::expr).collect(),
            keys.iter().map(|key| functions::normalize_key(key.typed()).expr).collect(),
            time.map(|(at, ..)| at),
            kept_for,
            within_watermark,
        )?;
        let scan = self.scan("state", &schema, operator.table()?)?;
        let Relation { plan, names } = self.under_names(rows.names, scan);
        Ok(Relation { plan: self.tap(Role::Operator(operator), None, plan)?, names })
    }

    pub(crate) fn tap(
        &mut self,
        role: Role,
        time: Option<Expr>,
        input: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let tap = Tap::new(role);
        self.streams.taps.push(tap.clone());
        tap.over(time, input)
    }

    fn slice(&mut self, slice: Slice) -> Result<Relation> {
        match slice {
            Slice::Query(plan) => self.relation(&plan),
            Slice::Files { table, stored, shown, hidden } => {
                let all = stored.iter().cloned().chain(hidden).collect();
                let mut rows = self.scan("stream", &all, table)?;
                rows.names.hidden = rows.names.columns.split_off(stored.len());
                let find = |name: &str| rows.columns().get(stored.find(name)?.0).cloned();
                let columns: Option<_> = shown.iter().map(|field| find(&field.name)).collect();
                rows.names.columns =
                    columns.ok_or_else(|| Error::internal("A batch lacks a column."))?;
                Ok(rows)
            }
        }
    }

    fn open_source(&mut self, read: &Plan) -> Result<(Box<dyn Source>, Slice)> {
        match read {
            Plan::Table { name, options, .. } => self.open_table(name, options),
            Plan::Source { format, paths, schema, options } => {
                self.session.settings().refuse_overrides(options)?;
                let format = self.format_or_default(format.as_deref());
                if same_name(&format, "delta") {
                    let path = only_delta_path(paths, None, options)?;
                    let (source, rows) = source::delta(self, &Location::parse(path)?, options)?;
                    schema.iter().try_for_each(|declared| require_schema(&rows, declared))?;
                    Ok((source, rows))
                } else if same_name(&format, "rate") {
                    source::rate(schema.as_ref(), options)
                } else {
                    source::folder(self, &format, paths, schema.as_ref(), options)
                }
            }
            _ => Err(Error::internal("A stream reads neither a table nor a source.")),
        }
    }

    fn open_table(
        &mut self,
        name: &[String],
        options: &Options,
    ) -> Result<(Box<dyn Source>, Slice)> {
        self.session.settings().refuse_overrides(options)?;
        if let Some(path) = delta_path(name) {
            return source::delta(self, &Location::parse(path)?, options);
        }
        let found = wait(self.access.catalog().find(&TableName::resolve(name, &self.database())?))?;
        let Object::Table(entry) = found.ok_or_else(|| table_not_found(name))? else {
            return Err(not_a_source(name));
        };
        match &entry.definition {
            None => source::delta(self, &entry.location, options),
            Some(table) if table.partitions.is_some() => {
                Err(Error::unsupported("a stream from a partitioned table of plain files"))
            }
            Some(table) => {
                let options = table.options.iter().chain(options.iter()).collect();
                let folder = [entry.location.to_string()];
                source::folder(self, &entry.provider, &folder, Some(&table.schema), &options)
            }
        }
    }
}

/// What a value takes over that is computed from the event time among `args`, if there is one.
pub(super) fn watermark_of(args: &[Value]) -> Option<FieldMetadata> {
    let time = args.first()?;
    let delay = match &time.column {
        Some(column) => delay_of(column),
        None => time.metadata.as_ref()?.get(DELAY_MARK)?.as_i64(),
    }?;
    Some(FieldMetadata::from_iter([(DELAY_MARK.to_owned(), delay.into())]))
}

pub(crate) fn without_watermarks(mut rows: Relation) -> Relation {
    for column in rows.names.columns.iter_mut().filter(|column| delay_of(column).is_some()) {
        Arc::make_mut(&mut column.field).metadata.remove(DELAY_MARK);
    }
    rows
}

fn delay_of(column: &Column) -> Option<i64> {
    column.field.metadata.get(DELAY_MARK)?.as_i64().filter(|_| is_event_time(column.data_type()))
}

/// A timestamp, or a window, whose end counts.
fn is_event_time(data_type: &DataType) -> bool {
    let is_window = |fields: &StructType| {
        fields
            .iter()
            .map(|it| (it.name.as_str(), &it.data_type))
            .eq([("start", &DataType::Timestamp), ("end", &DataType::Timestamp)])
    };
    matches!(data_type, DataType::Timestamp)
        || matches!(data_type, DataType::Struct(it) if is_window(it))
}

fn refuse_unstorable<'a>(
    plan: &LogicalPlan,
    mut keys: impl Iterator<Item = &'a DataType>,
) -> Result<()> {
    if is_correlated(plan) {
        return Err(Error::unsupported("a stream in a subquery"));
    }
    // A checkpoint would hold their sort keys, which change with the version of Unicode.
    if keys.any(DataType::is_collated) {
        return Err(Error::unsupported("collated strings as the keys of a stream's state"));
    }
    Ok(())
}

fn require_schema(rows: &Slice, declared: &StructType) -> Result<()> {
    let columns = |schema: &StructType| -> Vec<_> {
        schema.iter().map(|it| (it.name.to_lowercase(), it.data_type.as_nullable())).collect()
    };
    if matches!(rows, Slice::Files { shown, .. } if columns(shown) == columns(declared)) {
        return Ok(());
    }
    let message = "The schema that was given is not the Delta table's. Leave it out.";
    Err(Error::analysis("DELTA_READ_SOURCE_SCHEMA_CONFLICT", "42K07", message))
}

fn not_a_source(name: &[String]) -> Error {
    let message =
        format!("The view {} is no stream, so it cannot be read as one.", quote_path(name));
    Error::analysis("UNSUPPORTED_FEATURE", "0A000", message)
}
