//! Rewrites files in the order of a curve through some columns.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_delta::Snapshot;
use deltawire_delta::actions::Add;
use deltawire_delta::scan::{FileTable, Hidden, ScanSpec};
use deltawire_delta::write::{WriteSpec, Written, write_files};
use deltawire_functions::{Typed, normalize_key};
use deltawire_syntax::plan::{self as syntax, Name};
use deltawire_types::{DataType, Result};

use super::Job;
use super::memory::spilling_context;
use super::position::{CurvePosition, Shape};
use super::ranks::Sample;
use crate::resolve::{Relation, Resolver};
use crate::write;

/// The rows of some of the table's files.
pub(super) fn scan(
    resolver: &mut Resolver,
    snapshot: &Snapshot,
    files: &[Add],
) -> Result<Relation> {
    let spec = ScanSpec::of_snapshot(snapshot).keeping_row_ids(snapshot.definition());
    let files = spec.select(files, resolver.context().time_zone.to_arrow()?)?;
    let ids = spec.hidden.iter().map(Hidden::field);
    let columns = snapshot.logical_schema().iter().cloned().chain(ids).collect();
    resolver.scan("files", &columns, Arc::new(FileTable::new(spec, files)))
}

/// The new files have equal numbers of rows, and about `target_size` bytes.
pub(super) async fn rewrite(
    resolver: &mut Resolver,
    job: &Job,
    files: &[Add],
    columns: &[Name],
    shape: Shape,
    target_size: u64,
) -> Result<Written> {
    let rows = scan(resolver, &job.snapshot, files)?;
    let mut keys = Vec::new();
    for name in columns {
        let column = syntax::Expr::column(name.clone());
        keys.push(("key".to_owned(), normalize_key(resolver.expression(&column, &rows.names)?)));
    }
    let sampled = write::with_columns(resolver, rows.clone(), keys.clone())?;
    let sample = Sample::of(resolver.executor().run(sampled).await?).await?;
    let row_count = sample.row_count;

    // Along one column every curve is that column's order, which is finer than its ranks.
    if keys.len() > 1 {
        keys = vec![("position".to_owned(), position(keys, sample, shape))];
    }
    let (plan, key) = resolver.extend(rows.plan, keys)?;
    let sorted =
        LogicalPlanBuilder::from(plan).sort(key.iter().map(|key| key.expr().sort(true, true)))?;
    let plan = resolver
        .executor()
        .plan_write(Relation { plan: sorted.build()?, ..rows }.into_plan()?)
        .await?;

    let bytes = files.iter().map(|file| file.size.unsigned_abs()).fold(0, u64::saturating_add);
    let file_count = usize::try_from(bytes / target_size.max(1)).unwrap_or(usize::MAX).max(1);
    let max_file_rows = Some(row_count.div_ceil(file_count).max(1));
    let spec = WriteSpec { max_file_rows, target_file_size: u64::MAX, ..job.spec.clone() };
    Ok(Written::new(&job.spec.store, write_files(spec, plan, spilling_context(resolver)?).await?))
}

fn position(keys: Vec<(String, Typed)>, sample: Sample, shape: Shape) -> Typed {
    let inputs = keys.into_iter().map(|(_, key)| key.expr).collect();
    Typed::new(CurvePosition::udf(sample, shape).call(inputs), DataType::Long, false)
}
