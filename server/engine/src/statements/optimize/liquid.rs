//! `OPTIMIZE` of a clustered table: lays out on a Hilbert curve what is in no finished cube.

use deltawire_delta::Snapshot;
use deltawire_delta::actions::Add;
use deltawire_delta::clustering::{Cube, CubeSizes, Key, Layout};
use deltawire_delta::write::{Written, pack};
use deltawire_syntax::plan::{Expr, Name};
use deltawire_types::{Error, ErrorKind, Result};
use itertools::Itertools;

use super::position::Shape;
use super::{Job, Report, cluster, in_arrival_order};
use crate::Settings;
use crate::resolve::Resolver;

const MIN_CUBE_SIZE: &str =
    "spark.databricks.delta.optimize.clustering.mergeStrategy.minCubeSize.threshold";
const TARGET_CUBE_SIZE: &str =
    "spark.databricks.delta.optimize.clustering.mergeStrategy.minCubeSize.targetCubeSize";
const DEFAULT_MIN_CUBE_SIZE: u64 = 100 << 30;
const DEFAULT_TARGET_CUBE_SIZE: u64 = 150 << 30;

/// Refuses the clauses that don't go with how the table is clustered.
pub(super) fn check_clauses(
    table: &Snapshot,
    filters: &[Expr],
    zorder_by: &[Name],
    full: bool,
) -> Result<()> {
    if full && table.clustering_keys()?.is_empty() && !table.clusters_automatically() {
        let message = "OPTIMIZE FULL needs a table with clustering keys.";
        let kind = ErrorKind::Unsupported;
        return Err(Error::new(kind, "DELTA_OPTIMIZE_FULL_NOT_SUPPORTED", "42601", message));
    }
    if !table.supports_clustering() || !table.partition_columns().is_empty() {
        return Ok(());
    }
    if !filters.is_empty() {
        let message = "A clustered table has no partitions, so its OPTIMIZE takes no WHERE.";
        let kind = ErrorKind::Unsupported;
        return Err(Error::new(
            kind,
            "DELTA_CLUSTERING_WITH_PARTITION_PREDICATE",
            "0A000",
            message,
        ));
    }
    if !zorder_by.is_empty() {
        let message = "A clustered table takes no ZORDER BY. Use ALTER TABLE .. CLUSTER BY.";
        return Err(Error::analysis("DELTA_CLUSTERING_WITH_ZORDER_BY", "42613", message)
            .with("zOrderBy", zorder_by.iter().map(|name| name.join(".")).join(", ")));
    }
    Ok(())
}

/// Stages the new cubes, whose files have about `file_size` bytes.
pub(super) async fn optimize(
    resolver: &mut Resolver,
    job: &mut Job,
    keys: &[Key],
    full: bool,
    file_size: u64,
) -> Result<Report> {
    let files = in_arrival_order(job.snapshot.files().collect());
    let mut report = Report::new(&job.snapshot, &files);
    let mut layout = Layout::of(files, keys);
    if full {
        layout.cubes.append(&mut layout.others);
    }
    report.record_layout(&layout);
    let chosen = if full {
        layout.into_files()
    } else {
        let sizes = cube_sizes(resolver.session().settings(), file_size)?;
        if job.snapshot.clusters_automatically() {
            // Nobody chose the new keys, so nobody will ask for FULL to finish these cubes.
            let small = layout.others.extract_if(.., |cube| Add::total_size(cube) < sizes.least);
            layout.loose.extend(small.flatten());
        }
        layout.into_unfinished(sizes)
    };
    lay_out(resolver, job, chosen, keys, file_size, &mut report).await?;
    Ok(report)
}

/// Stages `files` as new cubes.
pub(super) async fn lay_out(
    resolver: &mut Resolver,
    job: &mut Job,
    files: Vec<Add>,
    keys: &[Key],
    file_size: u64,
    report: &mut Report,
) -> Result<()> {
    let settings = resolver.session().settings();
    let target = settings.size(TARGET_CUBE_SIZE)?.unwrap_or(DEFAULT_TARGET_CUBE_SIZE);
    let bins =
        pack(files, target.max(settings.size(MIN_CUBE_SIZE)?.unwrap_or(DEFAULT_MIN_CUBE_SIZE)));
    let mut written = Vec::new();
    for bin in &bins {
        let files = cluster::rewrite(resolver, job, bin, keys, Shape::Hilbert, file_size).await?;
        written.push(marked(job, files, Some(Cube::new(keys))));
    }
    job.stage(bins, written, report)
}

pub(super) fn marked(job: &Job, files: Written, cube: Option<Cube>) -> Written {
    let Some(cube) = cube else { return files };
    Written::new(&job.spec.store, files.keep().into_iter().map(|file| cube.mark(file)).collect())
}

/// With the setting, size alone decides which cubes are finished, as in Spark.
fn cube_sizes(settings: &Settings, file_size: u64) -> Result<CubeSizes> {
    Ok(match settings.size(MIN_CUBE_SIZE)? {
        Some(size) => CubeSizes { least: size, enough: size },
        None => CubeSizes { least: file_size, enough: DEFAULT_MIN_CUBE_SIZE },
    })
}
