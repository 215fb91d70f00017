//! Whether a worker would run a plan just as the server does.
//!
//! DataFusion's protobuf form drops some things in silence. So only nodes that are known to be safe
//! pass, and each is sent and received here first, and compared with what it was.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{Partitioning, displayable};
use deltawire_delta::scan::ScanNode;
use deltawire_engine::cluster::{InOrderExec, tracks_matches};
use deltawire_types::Result;

use super::cut::{is_exchange, needs_whole, partitions};
use super::functions::Functions;
use super::input::{Facts, InputExec, Shuffles};
use super::node::Leaf;
use super::operator::{decode_schema, encode_schema};
use super::{Plan, garbled, pack, unpack};

/// The error is the reason, as a part of a sentence for users.
pub fn check(node: &Plan) -> Result<(), String> {
    let functions = Functions { verifies: true, ..Functions::default() };
    check_node(node, &functions).map_err(|error| {
        tracing::debug!(%error, node = node.name(), "a node cannot be sent");
        functions.refusal.lock().take().unwrap_or_else(|| format!("{} cannot be sent", node.name()))
    })
}

/// A node is received over inputs of which less may be known than in the server.
pub fn check_whole(plan: &Plan) -> Result<(), String> {
    received(plan, &Functions::default(), &Shuffles::new(Arc::default())).map(drop).map_err(
        |error| {
            tracing::debug!(%error, "a plan cannot be sent");
            "a worker would plan it in another way".to_owned()
        },
    )
}

fn check_node(node: &Plan, functions: &Functions) -> Result<()> {
    if decode_schema(&encode_schema(&node.schema())?)? != node.schema() {
        return Err(garbled("its columns changed"));
    }
    if node.children().is_empty() {
        return check_leaf(node, functions);
    }
    if let Some(shuffle) = node.downcast_ref::<RepartitionExec>() {
        return match shuffle.partitioning() {
            Partitioning::Hash(keys, _) if !shuffle.preserve_order() => {
                keys.iter().try_for_each(|key| check_expr(key, &node.schema(), functions))
            }
            _ => Err(functions.refuse("a shuffle must keep its rows in order")),
        };
    }
    if let Some(reason) = refusal(node) {
        return Err(functions.refuse(reason));
    }
    if !node.is::<UnionExec>() && !node.is::<InOrderExec>() {
        sent_over(node, &node.children().into_iter().cloned().collect::<Vec<_>>(), functions)?;
    }
    Ok(())
}

fn check_leaf(node: &Plan, functions: &Functions) -> Result<()> {
    let Some(leaf) = Leaf::of(node, functions)? else {
        return Err(functions.refuse("it reads rows that only the server has"));
    };
    if let (Some(files), Leaf::Scan { scan, .. }) = (ScanNode::of(node), unpack(&pack(&leaf)?)?) {
        if files.skips_missing_local_files() {
            return Err(functions.refuse("a worker might take the server's files for missing ones"));
        }
        files.check_access().map_err(|_| functions.refuse("a file may not be read"))?;
        files.filters().iter().try_for_each(|it| check_expr(it, &scan.table(), functions))?;
    }
    Ok(())
}

fn check_expr(
    expr: &PhysicalExprRef,
    schema: &arrow::datatypes::Schema,
    functions: &Functions,
) -> Result<()> {
    let decoded = functions.decode_expr(&functions.encode_expr(expr)?, schema)?;
    if decoded.to_string() == expr.to_string() { Ok(()) } else { Err(garbled(decoded)) }
}

fn refusal(node: &Plan) -> Option<String> {
    let sharing = |is_shared: bool| {
        let reason = "all partitions of a join must share what they have matched";
        (is_shared && partitions(node) > 1).then(|| reason.to_owned())
    };
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let has_one_table = *join.partition_mode() != PartitionMode::Partitioned;
        sharing(join.null_aware || has_one_table && tracks_matches(*join.join_type()))
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
        sharing(tracks_matches(*join.join_type()))
    } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        window.window_expr().iter().find_map(window_refusal)
    } else if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
        window.window_expr().iter().find_map(window_refusal)
    } else {
        let is_known = node.is::<AggregateExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<CooperativeExec>()
            || node.is::<CrossJoinExec>()
            || node.is::<FilterExec>()
            || node.is::<GlobalLimitExec>()
            || node.is::<InOrderExec>()
            || node.is::<LocalLimitExec>()
            || node.is::<ProjectionExec>()
            || node.is::<SortExec>()
            || node.is::<SortPreservingMergeExec>()
            || node.is::<UnionExec>()
            || node.is::<UnnestExec>();
        (!is_known).then(|| match node.name() {
            "StepExec" => "only the server draws, numbers and repartitions rows".to_owned(),
            name => format!("workers cannot run {name}"),
        })
    }
}

/// The protobuf form lacks these three, and only the debug form shows them.
fn window_refusal(window: &Arc<dyn WindowExpr>) -> Option<String> {
    let form = format!("{window:?}");
    let what = if form.contains(", filter: Some(") {
        "FILTER"
    } else if form.contains(", is_reversed: true") {
        "a reversed order"
    } else if window.as_any().is::<StandardWindowExpr>() && form.contains(", ignore_nulls: true") {
        "IGNORE NULLS"
    } else {
        return None;
    };
    Some(format!("a window function with {what} cannot be sent"))
}

/// `node` as a worker would make it over `inputs`.
fn sent_over(node: &Plan, inputs: &[Plan], functions: &Functions) -> Result<Plan> {
    let decoded = functions.decode_operator(&functions.encode_operator(node)?, inputs)?;
    let form = |node: &Plan| {
        let types: Vec<_> =
            node.schema().fields().iter().map(|it| it.data_type().clone()).collect();
        (displayable(node.as_ref()).one_line().to_string(), types, node.fetch(), partitions(node))
    };
    let (before, after) = (form(node), form(&decoded));
    if before == after { Ok(decoded) } else { Err(garbled(format!("{before:?} became {after:?}"))) }
}

fn received(node: &Plan, functions: &Functions, shuffles: &Shuffles) -> Result<Plan> {
    let from_stage =
        |plan: &Plan| InputExec::plan(Facts::of(plan)?, Arc::clone(plan), shuffles.clone());
    let mut inputs = Vec::new();
    for input in node.children() {
        let own = received(input, functions, shuffles)?;
        inputs.push(if !is_exchange(node) && needs_whole(node, input) {
            from_stage(input)?
        } else {
            own
        });
    }
    if is_exchange(node) {
        from_stage(node)
    } else if inputs.is_empty() || node.is::<InOrderExec>() {
        Ok(Arc::clone(node))
    } else {
        sent_over(node, &inputs, functions)
    }
}
