//! `OPTIMIZE` and `REORG`: rewriting files without changing a row.
//!
//! Neither records a read, so they conflict only with a commit that removes one of their files.

mod auto;
mod cluster;
mod curve;
mod liquid;
mod memory;
mod position;
mod ranks;
mod report;
mod uniform;
mod zorder;

use std::sync::Arc;

pub(crate) use auto::AutoCompaction;
use deltawire_delta::actions::Add;
use deltawire_delta::clustering::{Cube, Key, key_list};
use deltawire_delta::scan::ScanSpec;
use deltawire_delta::write::{WriteSpec, Written, compact, pack};
use deltawire_delta::{Operation, Snapshot, Table, Transaction};
use deltawire_syntax::plan::{Expr, Name, TableRef};
use deltawire_types::{Error, Options, Result};
use itertools::Itertools;
pub(crate) use position::{CurvePosition, PortablePosition};
pub(super) use report::COLUMNS;
use serde_json::json;

use self::report::Report;
pub(super) use self::uniform::upgrade_uniform;
use super::alter_table::clustering;
use crate::access::Need;
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::not_delta;
use crate::write::{self, WriteOptions};

const MAX_FILE_SIZE: &str = "spark.databricks.delta.optimize.maxFileSize";
const MIN_FILE_SIZE: &str = "spark.databricks.delta.optimize.minFileSize";
const MAX_DELETED_SHARE: &str = "spark.databricks.delta.optimize.maxDeletedRowsRatio";

pub(super) async fn optimize(
    resolver: &mut Resolver,
    table: &TableRef,
    filters: &[Expr],
    zorder_by: &[Name],
    full: bool,
) -> Result<Rows> {
    let mut job = Job::named(resolver, table).await?;
    liquid::check_clauses(&job.snapshot, filters, zorder_by, full)?;
    if job.snapshot.clusters_automatically() {
        let table = job.transaction.table().clone();
        clustering::choose_keys(resolver, &table).await?;
        job = Job::begin(resolver, &table).await?;
    }
    let target = job.target_size(resolver.session().settings().size(MAX_FILE_SIZE)?);
    let keys = job.snapshot.clustering_keys()?;
    if !keys.is_empty() {
        let report = liquid::optimize(resolver, &mut job, &keys, full, target).await?;
        let mut operation = operation(&[], &[], &keys, false);
        operation.parameters.push(("isFull", full.into()));
        job.commit(resolver, operation, &report).await?;
        return report.rows(resolver.executor().cores());
    }

    let (files, predicate) = job.files_in(resolver, filters)?;
    let settings = resolver.session().settings();
    let mut report = Report::new(&job.snapshot, &files);
    let (bins, written) = if zorder_by.is_empty() {
        let small = settings.size(MIN_FILE_SIZE)?.unwrap_or(target).min(target);
        let deleted_share = settings.get(MAX_DELETED_SHARE).and_then(|it| it.trim().parse().ok());
        let is_worn = |file: &Add| has_deleted_more_than(file, deleted_share.unwrap_or(0.0));
        let chosen =
            files.into_iter().filter(|file| file.size.unsigned_abs() < small || is_worn(file));
        let mut bins = pack(chosen, target);
        bins.retain(|bin| bin.len() > 1);
        let written = job.compact(resolver, &bins).await?;
        (bins, written)
    } else {
        zorder::check_columns(&job.snapshot, zorder_by, settings)?;
        report.zordered = true;
        let (bins, mut written) = (pack(files, u64::MAX), Vec::new());
        for bin in &bins {
            written.push(
                cluster::rewrite(resolver, &job, bin, zorder_by, position::Shape::ZOrder, target)
                    .await?,
            );
        }
        (bins, written)
    };
    let columns = zorder_by.iter().map(|name| name.join(".")).collect_vec();
    job.stage(bins, written, &mut report)?;
    job.commit(resolver, operation(&predicate, &columns, &[], false), &report).await?;
    report.rows(resolver.executor().cores())
}

/// Rewrites the files that still hold deleted rows or dropped columns.
pub(super) async fn purge(
    resolver: &mut Resolver,
    table: &TableRef,
    filter: Option<&Expr>,
) -> Result<Rows> {
    let mut job = Job::named(resolver, table).await?;
    let (files, predicate) =
        job.files_in(resolver, filter.map(std::slice::from_ref).unwrap_or_default())?;
    let mut report = Report::new(&job.snapshot, &files);
    let (scan, zone) = (
        ScanSpec::of_snapshot(&job.snapshot).keeping_row_ids(job.snapshot.definition()),
        resolver.context().time_zone.to_arrow()?,
    );
    let mut chosen = Vec::new();
    for file in files {
        if file.deletion_vector.is_some()
            || scan.holds_dropped_columns(&scan.file(&file, zone)?).await?
        {
            chosen.push(file);
        }
    }
    job.reorganize(resolver, chosen, &mut report).await?;
    let parameters =
        vec![("predicate", json!(predicate).to_string().into()), ("applyPurge", true.into())];
    job.commit(resolver, Operation { name: "REORG", parameters, ..Operation::default() }, &report)
        .await?;
    report.rows(resolver.executor().cores())
}

fn operation(predicate: &[String], zorder_by: &[String], keys: &[Key], auto: bool) -> Operation {
    let parameters = vec![
        ("predicate", json!(predicate).to_string().into()),
        ("zOrderBy", json!(zorder_by).to_string().into()),
        ("clusterBy", key_list(keys).into()),
        ("auto", auto.into()),
    ];
    Operation { name: "OPTIMIZE", parameters, ..Operation::default() }
}

fn has_deleted_more_than(file: &Add, share: f64) -> bool {
    file.deletion_vector.as_ref().is_some_and(|vector| {
        file.num_records().is_none_or(|rows| vector.cardinality as f64 > rows as f64 * share)
    })
}

/// A checkpoint of another engine lists files in any order, but their times tell.
fn in_arrival_order(mut files: Vec<Add>) -> Vec<Add> {
    files.sort_by_key(|file| file.modification_time);
    files
}

struct Job {
    snapshot: Arc<Snapshot>,
    transaction: Transaction,
    spec: WriteSpec,
}

impl Job {
    async fn named(resolver: &Resolver, table: &TableRef) -> Result<Self> {
        Self::begin(resolver, &resolver.session().delta_target(table, Need::Modify).await?.table)
            .await
    }

    async fn begin(resolver: &Resolver, table: &Table) -> Result<Self> {
        let snapshot =
            table.latest().await?.ok_or_else(|| not_delta(&table.location().to_string()))?;
        Self::of(resolver, table.begin(Some(Arc::clone(&snapshot)))?, snapshot)
    }

    fn of(resolver: &Resolver, transaction: Transaction, snapshot: Arc<Snapshot>) -> Result<Self> {
        let options = WriteOptions::new(&Options::default(), resolver.session().settings())?;
        let mut spec =
            WriteSpec { max_file_rows: None, ..write::spec(resolver, &transaction, &options)? };
        if snapshot.definition().row_columns().is_some() {
            spec = spec.keeping_row_ids(transaction.definition()?);
        }
        Ok(Self { snapshot, transaction, spec })
    }

    /// The table's own target outranks the session's.
    fn target_size(&self, setting: Option<u64>) -> u64 {
        self.snapshot
            .properties()
            .target_file_size()
            .or(setting)
            .unwrap_or(self.spec.target_file_size)
    }

    /// The files of the partitions that `filters` choose, and the filters as history shows them.
    fn files_in(
        &self,
        resolver: &mut Resolver,
        filters: &[Expr],
    ) -> Result<(Vec<Add>, Vec<String>)> {
        let names = cluster::scan(resolver, &self.snapshot, &[])?.names;
        let (mut conditions, mut texts) = (Vec::new(), Vec::new());
        let partition_columns = self.snapshot.partition_columns();
        let no_partition_column = |name: &str| {
            let listed = partition_columns.join(", ");
            let message =
                format!("Only partition columns ({listed}) can choose files, and {name} is none.");
            Error::analysis("DELTA_NON_PARTITION_COLUMN_REFERENCE", "42P10", message)
                .with("columnName", name)
                .with("columnList", listed)
        };
        for filter in filters {
            let condition = resolver.predicate(filter, &names).map_err(|error| {
                let name = error.parameters().iter().find(|(key, _)| *key == "objectName");
                name.map_or_else(|| error.clone(), |(_, name)| no_partition_column(name))
            })?;
            if let Some(column) =
                condition.column_refs().iter().find(|it| !partition_columns.contains(&it.name))
            {
                return Err(no_partition_column(&column.name));
            }
            conditions.push(deltawire_functions::guard_value(condition)?);
            texts.push(resolver.text_of(filter, &names)?);
        }
        let mut reader = self.transaction.table().begin(Some(Arc::clone(&self.snapshot)))?;
        let files =
            reader.read_partitions(&conditions, resolver.context().time_zone.to_arrow()?)?;
        let files = files.ok_or_else(|| {
            Error::unsupported("a subquery or random value in the choice of partitions")
        })?;
        Ok((in_arrival_order(files), texts))
    }

    async fn compact(&self, resolver: &Resolver, bins: &[Vec<Add>]) -> Result<Vec<Written>> {
        let zone = resolver.context().time_zone.to_arrow()?;
        compact(&self.spec, bins, zone, resolver.executor().task_context()).await
    }

    /// A file of a cube is rewritten by itself, and so keeps its place there.
    async fn reorganize(
        &mut self,
        resolver: &Resolver,
        files: Vec<Add>,
        report: &mut Report,
    ) -> Result<()> {
        let (in_cubes, loose): (Vec<_>, _) =
            files.into_iter().partition(|it| Cube::of(it).is_some());
        let size = self.target_size(resolver.session().settings().size(MAX_FILE_SIZE)?);
        let mut bins = pack(loose, size);
        bins.extend(in_cubes.into_iter().map(|file| vec![file]));
        let cubes = bins.iter().map(|bin| bin.first().and_then(Cube::of));
        let written = self.compact(resolver, &bins).await?.into_iter().zip(cubes);
        let written = written.map(|(files, cube)| liquid::marked(self, files, cube)).collect();
        self.stage(bins, written, report)
    }

    fn stage(
        &mut self,
        bins: Vec<Vec<Add>>,
        written: Vec<Written>,
        report: &mut Report,
    ) -> Result<()> {
        let new = written.into_iter().flat_map(Written::keep);
        let new = new.map(|file| Add { data_change: false, ..file }).collect_vec();
        report.record(&bins, &new);
        self.transaction.add_new_files(new);
        self.transaction.remove_files(bins.into_iter().flatten(), false)
    }

    async fn commit(
        self,
        resolver: &mut Resolver,
        operation: Operation,
        report: &Report,
    ) -> Result<()> {
        if !self.transaction.is_empty() {
            let operation = Operation { metrics: report.history_metrics(), ..operation };
            write::commit(resolver, self.transaction, operation).await?;
        }
        Ok(())
    }
}
