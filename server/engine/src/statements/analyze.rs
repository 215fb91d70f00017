//! `ANALYZE TABLE`: the statistics of each file, or those of whole columns.

use std::sync::Arc;

use datafusion::functions_aggregate::expr_fn::{approx_distinct, count, max, min, sum};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use datafusion::physical_plan::collect;
use deltawire_delta::actions::{Action, Add};
use deltawire_delta::column_statistics::ColumnStatistics;
use deltawire_delta::scan::FileTable;
use deltawire_delta::write::measure_files;
use deltawire_delta::{Operation, Snapshot, Table};
use deltawire_functions::{self as functions, Context, TimeZone, Typed};
use deltawire_syntax::plan::{Analysis, TableRef};
use deltawire_types::{DataType, Error, Result, ScalarValue, StructType, conform, quote_name};
use itertools::Itertools;

use super::file_table;
use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::write;

pub(super) async fn run(
    resolver: &mut Resolver,
    name: &[String],
    analysis: &Analysis,
) -> Result<Rows> {
    if *analysis == Analysis::Table
        && let Some((entry, _)) = resolver.session().file_table(name, "ANALYZE TABLE").await?
    {
        return file_table::analyze(resolver, &entry).await;
    }
    let table =
        resolver.session().delta_target(&TableRef::Name(name.to_vec()), Need::Modify).await?.table;
    let snapshot = table.require_latest().await?;
    let schema = snapshot.schema();
    let columns = match analysis {
        Analysis::Files => return files(resolver, &table, snapshot).await,
        Analysis::Table => Vec::new(),
        Analysis::AllColumns => {
            schema.iter().positions(|it| is_measurable(&it.data_type)).collect()
        }
        Analysis::Columns(names) => {
            names.iter().map(|name| position(schema, name)).try_collect()?
        }
    };
    let (rows, columns) = measure_columns(resolver, &snapshot, columns).await?;
    resolver.engine().column_statistics.store(&snapshot, rows, columns).await?;
    Ok(Rows::default())
}

/// Adds every file again, with statistics for the columns that the table's properties now choose.
async fn files(resolver: &mut Resolver, table: &Table, snapshot: Arc<Snapshot>) -> Result<Rows> {
    let mut transaction = table.begin(Some(Arc::clone(&snapshot)))?;
    // Reading them makes the commit fail, rather than bring back a file that was removed meanwhile.
    let files = transaction.read_files(&[], resolver.context().time_zone.to_arrow()?)?;
    let context = resolver.executor().task_context();
    for add in measure_files(table.store(), snapshot.definition(), files, context).await? {
        transaction.push(Action::Add(Add { data_change: false, ..add }))?;
    }
    let operation = Operation {
        name: "COMPUTE STATS",
        parameters: vec![("predicate", "[]".into())],
        ..Operation::default()
    };
    write::commit(resolver, transaction, operation).await?;
    Ok(Rows::default())
}

fn is_measurable(data_type: &DataType) -> bool {
    !data_type.is_nested() && !matches!(data_type, DataType::Null | DataType::Variant)
}

fn position(schema: &StructType, name: &str) -> Result<usize> {
    let shown = quote_name(name);
    let Some((position, field)) = schema.find(name) else {
        let message = format!("The table has no column {shown}.");
        return Err(Error::analysis("COLUMN_NOT_FOUND", "42703", message).with("colName", shown));
    };
    if !is_measurable(&field.data_type) {
        let message = format!("{shown} is of type {}, which has no statistics.", field.data_type);
        let condition = "UNSUPPORTED_FEATURE.ANALYZE_UNSUPPORTED_COLUMN_TYPE";
        return Err(Error::analysis(condition, "0A000", message).with("columnName", shown));
    }
    Ok(position)
}

/// The number of rows, and the statistics of the columns at these positions, in one pass.
async fn measure_columns(
    resolver: &mut Resolver,
    snapshot: &Arc<Snapshot>,
    positions: Vec<usize>,
) -> Result<(i64, Vec<(usize, ColumnStatistics)>)> {
    let files =
        FileTable::of_snapshot(Arc::clone(snapshot), resolver.context().time_zone.to_arrow()?);
    let relation = resolver.scan("analyzed", &snapshot.logical_schema(), Arc::new(files))?;
    let context = Context { time_zone: TimeZone::UTC, ..resolver.context().clone() };
    let columns = positions.into_iter().unique();
    let columns =
        columns.filter_map(|at| Some((at, relation.columns().get(at)?.typed()))).collect_vec();

    let mut measures = vec![count(lit(1))];
    for (_, column) in &columns {
        measures.extend(measures_of(&context, column)?);
    }
    let measures = measures.into_iter().enumerate().map(|(at, it)| it.alias(at.to_string()));
    let plan = LogicalPlanBuilder::from(relation.plan).aggregate(Vec::<Expr>::new(), measures)?;
    let executor = resolver.executor();
    let batches = collect(executor.plan(plan.build()?).await?, executor.task_context()).await?;
    let row = batches.iter().find(|batch| batch.num_rows() > 0);
    let mut cells = row.into_iter().flat_map(|batch| batch.columns());
    let mut next = |data_type: &DataType| {
        let cell = cells.next().ok_or_else(|| Error::internal("A measure is missing."))?;
        let cell = conform(cell, &data_type.to_arrow())?;
        let text = functions::cast_array(&context, &cell, data_type, &DataType::String, false)?;
        let text = ScalarValue::try_from_array(&text, 0)?;
        Ok::<_, Error>(text.try_as_str().flatten().map(str::to_owned))
    };
    let number = |text: Option<String>| text.and_then(|text| text.parse::<i64>().ok());

    let rows = number(next(&DataType::Long)?).unwrap_or(0);
    let mut measured = Vec::new();
    for (position, Typed { data_type, .. }) in &columns {
        let present = number(next(&DataType::Long)?).unwrap_or(0);
        let distinct = number(next(&DataType::Long)?).unwrap_or(0).min(present);
        let (mut min, mut max) = (None, None);
        let (average_length, longest) = match fixed_width(data_type) {
            Some(width) => {
                (min, max) = (next(data_type)?, next(data_type)?);
                (Some(width), Some(width))
            }
            None => {
                let total = number(next(&DataType::Long)?);
                let average = total.and_then(|total| (total + present - 1).checked_div(present));
                (average, number(next(&DataType::Long)?))
            }
        };
        let (data_type, nulls) = (data_type.to_string(), rows - present);
        let column =
            ColumnStatistics { data_type, min, max, nulls, distinct, average_length, longest };
        measured.push((*position, column));
    }
    Ok((rows, measured))
}

/// The count, the distinct count, and then the least and greatest value or else the total and
/// greatest length.
fn measures_of(context: &Context, column: &Typed) -> Result<[Expr; 4]> {
    let value = || column.expr.clone();
    let hashable = match column.data_type.is_floating() {
        true => {
            functions::cast(context, functions::normalize_key(column.clone()), &DataType::String)?
                .expr
        }
        false => value(),
    };
    let (first, second) = match fixed_width(&column.data_type) {
        Some(_) => (min(value()), max(value())),
        None => {
            let length = functions::call(context, "length", vec![column.clone()])?.expr;
            (sum(length.clone()), max(length))
        }
    };
    Ok([count(value()), approx_distinct(hashable), first, second])
}

/// The size that Spark reports for a value.
fn fixed_width(data_type: &DataType) -> Option<i64> {
    match data_type {
        DataType::Boolean => Some(1),
        DataType::Decimal { precision, .. } => Some(if *precision <= 18 { 8 } else { 16 }),
        other => other.to_arrow().primitive_width().map(|width| width as i64),
    }
}
