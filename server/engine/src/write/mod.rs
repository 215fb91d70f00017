//! The one way by which rows reach a Delta table.
//!
//! A statement opens a transaction with [`begin`], settles the table's schema with `evolution`, and
//! gets from `column_values` what the table supplies. [`write_rows`] then finds each column by name,
//! enforces the table's rules and writes files, which the statement commits.

pub(crate) mod casts;
pub(crate) mod change;
mod commit;
pub(crate) mod dependents;
pub(crate) mod evolution;
mod idempotence;
mod load;
mod options;
mod overwrite;
mod reshape;
mod row_ids;
mod rules;
mod spellings;

use std::sync::Arc;

pub(crate) use commit::commit;
use deltawire_delta::actions::Add;
use deltawire_delta::write::{Encoding, WriteSpec, merge_small, write_files};
use deltawire_delta::{Definition, Table, Transaction};
use deltawire_functions::{self as functions, Context, Typed};
use deltawire_syntax::plan::Expr;
use deltawire_types::{Error, Result, StructField};
pub(crate) use load::{STREAMING_UPDATE, load};
pub(crate) use options::{WriteOptions, default_properties, illegal_option};
pub(crate) use overwrite::{Condition, Replaced};
pub(crate) use reshape::{Reshape, fields_by_name};
pub(crate) use rules::{declared_type, missing_required_column};

use crate::resolve::{Relation, Resolver};

/// Starts a change to `table`, which need not exist. Resolve the statement's input first: if that
/// reads the table, the change depends on the version that it read.
pub(crate) async fn begin(resolver: &Resolver, table: &Table) -> Result<Transaction> {
    let Some(read) = resolver.pinned(table) else { return table.begin(table.latest().await?) };
    let mut transaction = table.begin(Some(read))?;
    transaction.read_whole_table();
    Ok(transaction)
}

/// Writes `rows` as new files of the transaction's table. The caller adds them to it.
pub(crate) async fn write_rows(
    resolver: &mut Resolver,
    transaction: &Transaction,
    rows: Relation,
    options: &WriteOptions,
) -> Result<Vec<Add>> {
    write_checked_rows(resolver, transaction, rows, None, options).await
}

/// `rule` is one more condition on each row, with the error for a row that fails it.
async fn write_checked_rows(
    resolver: &mut Resolver,
    transaction: &Transaction,
    rows: Relation,
    rule: Option<(&Expr, Error)>,
    options: &WriteOptions,
) -> Result<Vec<Add>> {
    let table = transaction.definition()?;
    let ids = row_ids::of(table, &rows);
    let rows = checked(resolver, table, rows, rule)?;

    let (mut spec, context) =
        (spec(resolver, transaction, options)?, resolver.executor().task_context());
    spec.syncs = Some(transaction.syncs().clone());
    if !ids.is_empty() {
        spec = spec.keeping_row_ids(table);
    }
    let plan = resolver.executor().plan_write(row_ids::append(rows, ids).into_plan()?).await?;
    let Some(size) = options.optimized_file_size(table.properties()) else {
        spec.keeps_partitions = crate::execution::has_chosen_partitions(&plan);
        return write_files(spec, plan, context).await;
    };
    spec.target_file_size = size;
    merge_small(&spec, write_files(spec.clone(), plan, Arc::clone(&context)).await?, context).await
}

/// `rows` as the table stores them. Reading one that breaks a rule fails.
fn checked(
    resolver: &mut Resolver,
    table: &Definition,
    rows: Relation,
    rule: Option<(&Expr, Error)>,
) -> Result<Relation> {
    let rows = in_table_form(resolver, table, rows)?;
    rules::enforce(resolver, table, rows, rule)
}

/// How the files of the transaction's table are written.
pub(crate) fn spec(
    resolver: &Resolver,
    transaction: &Transaction,
    options: &WriteOptions,
) -> Result<WriteSpec> {
    let table = transaction.definition()?;
    let schema = table.schema();
    let partitions = table.partition_columns().iter().filter_map(|name| Some(schema.find(name)?.0));
    let store = transaction.table().store().clone();
    let written = match table.has_hudi() {
        true => crate::resolve::wait(transaction.hudi_schema())?,
        false => table.written_schema(),
    };
    let mut spec = WriteSpec {
        encoding: Encoding::Parquet(options.codec),
        max_file_rows: options.max_file_rows,
        shreds_variants: transaction.may_shred_variants()?,
        stats_columns: transaction.stats_columns()?,
        folder_zone: Some(resolver.context().time_zone.to_arrow()?),
        ..WriteSpec::new(store, written, table.column_mapping(), partitions.collect())
    };
    spec.target_file_size = table.properties().target_file_size().unwrap_or(spec.target_file_size);
    Ok(spec)
}

/// A relation over the same rows with exactly these columns.
pub(crate) fn with_columns(
    resolver: &mut Resolver,
    rows: Relation,
    columns: Vec<(String, Typed)>,
) -> Result<Relation> {
    let (plan, columns) = resolver.extend(rows.plan, columns)?;
    Ok(Relation::new(plan, columns))
}

/// `value` as the column holds it: in its type, its order of fields and its lengths.
pub(crate) fn as_stored(context: &Context, field: &StructField, value: Typed) -> Result<Typed> {
    let data_type = field.data_type.as_nullable();
    let value = reshape::fields_by_name(value, &data_type);
    rules::fit_lengths(context, field, functions::assign(context, value, &data_type, &field.name)?)
}

/// The table's columns in its order and types. Columns that it lacks are left behind.
fn in_table_form(resolver: &mut Resolver, table: &Definition, rows: Relation) -> Result<Relation> {
    let (given, mut columns) = (rows.schema(), Vec::new());
    for field in table.schema().iter() {
        let value = match given.find(&field.name).and_then(|(at, _)| rows.columns().get(at)) {
            Some(column) => as_stored(resolver.context(), field, column.typed())?,
            None if field.nullable => Typed::null(&field.data_type.as_nullable())?,
            None => return Err(missing_required_column(&field.name)),
        };
        columns.push((field.name.clone(), value));
    }
    with_columns(resolver, rows, columns)
}
