//! Decides which parts of a plan run on the cluster, and says why.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::union::UnionExec;
use deltawire_delta::scan::ScanNode;
use deltawire_types::Result;
use itertools::Itertools;

use super::{ClusterExec, Counting, InOrderExec, Link, Plan};
use crate::memory::used_bytes;

/// Rows in the server's memory travel inside the plan, through the scheduler.
const MAX_UPLOAD_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The rows come back to the server.
    Read,
    Write,
}

/// What a part that the cluster could run would do there.
#[derive(Clone, Copy, Default)]
struct Load {
    bytes: u64,
    uploaded: u64,
    /// Whether it does more than hand on the rows that it reads.
    computes: bool,
}

struct Placer<'a> {
    link: &'a Link,
    shipped_bytes: Option<u64>,
    /// Why something stays in the server.
    reason: Option<String>,
}

impl Link {
    /// Says so, if work that reads this much stays in the server.
    pub fn too_small(&self, bytes: u64) -> Option<String> {
        (bytes < self.min_bytes).then(|| {
            let (bytes, least) = (in_units(bytes), in_units(self.min_bytes));
            format!("In the server: it reads {bytes}, less than --cluster-min-bytes ({least}).")
        })
    }

    /// The plan with its jobs, unless it has none, and a sentence on where it runs.
    pub fn place(&self, plan: Plan, purpose: Purpose) -> Result<(Option<Plan>, String)> {
        let mut placer = Placer { link: self, shipped_bytes: None, reason: None };
        let (plan, load) = placer.visit(plan, purpose)?;
        let plan = placer.settle(plan, load);
        Ok(match (placer.shipped_bytes, placer.reason) {
            (None, reason) => (None, format!("In the server: {}.", reason.unwrap_or_default())),
            (Some(bytes), None) => (Some(plan), on_cluster(bytes)),
            (Some(bytes), Some(reason)) => {
                let bytes = in_units(bytes);
                let rest = format!("The rest is in the server: {reason}.");
                (Some(plan), format!("Partly on the cluster, which reads {bytes}. {rest}"))
            }
        })
    }
}

impl Placer<'_> {
    /// The plan unchanged and its load, if the cluster could run all of it.
    fn visit(&mut self, node: Plan, purpose: Purpose) -> Result<(Plan, Option<Load>)> {
        // It runs its subqueries first. The jobs of its first input then get their values.
        let has_subqueries = node.is::<ScalarSubqueryExec>();
        let visit = |(at, input)| {
            self.visit(
                Arc::clone(input),
                if has_subqueries && at == 0 { purpose } else { Purpose::Read },
            )
        };
        let inputs: Vec<_> = node.children().into_iter().enumerate().map(visit).try_collect()?;
        let own =
            Load::of(&node).and(Load { computes: purpose == Purpose::Write, ..Load::default() });
        let load = inputs.iter().try_fold(own, |sum, (_, load)| Some(sum.and((*load)?)));
        if let Some(load) = load.filter(|_| !has_subqueries) {
            let checked = match load.uploaded > MAX_UPLOAD_BYTES {
                true => {
                    let most = in_units(MAX_UPLOAD_BYTES);
                    Err(format!("more than {most} of its rows are in the server's memory"))
                }
                false => self.link.cluster.check(&node),
            };
            match checked {
                Ok(()) => return Ok((node, Some(load))),
                Err(reason) => self.keep(reason),
            }
        }
        let inputs = inputs.into_iter().map(|(input, load)| self.settle(input, load)).collect();
        Ok((replace_children_if_necessary(node, inputs)?, None))
    }

    /// Makes a job of a part that can grow no larger, if that is worth it.
    fn settle(&mut self, plan: Plan, load: Option<Load>) -> Plan {
        let Some(load) = load else { return plan };
        let checked = if load.bytes < self.link.min_bytes {
            Err("what the cluster could run reads less than --cluster-min-bytes".to_owned())
        } else if !load.computes && self.link.min_bytes > 0 {
            Err("the cluster would only copy rows to the server".to_owned())
        } else {
            self.link.cluster.check_whole(&plan)
        };
        if let Err(reason) = checked {
            self.keep(reason);
            return plan;
        }
        self.shipped_bytes = Some(self.shipped_bytes.unwrap_or(0).saturating_add(load.bytes));
        Arc::new(ClusterExec::new(self.link, plan))
    }

    fn keep(&mut self, reason: String) {
        tracing::debug!(reason, "a part of a plan stays in the server");
        self.reason.get_or_insert(reason);
    }
}

impl Load {
    fn of(node: &Plan) -> Self {
        if let Some(scan) = ScanNode::of(node) {
            let computes = !scan.filters().is_empty() || scan.text_format().is_some();
            return Self { bytes: scan.bytes(), uploaded: 0, computes };
        }
        if let Some(rows) = rows_in_memory(node) {
            let bytes = rows.partitions().iter().flatten().map(used_bytes).sum::<usize>() as u64;
            return Self { bytes, uploaded: bytes, computes: false };
        }
        let hands_on = node.children().is_empty()
            || node.is::<ProjectionExec>()
            || node.is::<CooperativeExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<InOrderExec>()
            || node.is::<RepartitionExec>()
            || node.is::<UnionExec>()
            || node.is::<GlobalLimitExec>()
            || node.is::<LocalLimitExec>();
        Self {
            bytes: Counting::of(node).map_or(0, Counting::bytes),
            uploaded: 0,
            computes: !hands_on,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(other.bytes),
            uploaded: self.uploaded.saturating_add(other.uploaded),
            computes: self.computes || other.computes,
        }
    }
}

/// The size of the files, ranges and uploaded rows that `plan` reads.
pub(crate) fn bytes_read(plan: &Plan) -> u64 {
    let (mut bytes, mut pending) = (0_u64, vec![plan]);
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        bytes = bytes.saturating_add(Load::of(node).bytes);
    }
    bytes
}

pub fn rows_in_memory(node: &Plan) -> Option<&MemorySourceConfig> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Whether a join of this kind must know which rows of its table any partition has matched.
pub fn tracks_matches(kind: JoinType) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    matches!(kind, Left | Full | LeftSemi | LeftAnti | LeftMark)
}

pub(super) fn on_cluster(bytes: u64) -> String {
    format!("On the cluster: it reads {}.", in_units(bytes))
}

fn in_units(bytes: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
        None => format!("{bytes} bytes"),
    }
}
