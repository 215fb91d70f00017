//! Cuts a plan into fragments, and joins them with the nodes at which Ballista begins a stage.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use deltawire_types::{Error, Origin, Result};
use itertools::Itertools;

use super::fragment::{Envelope, FragmentExec};
use super::functions::Functions;
use super::input::Facts;
use super::node::{Inner, Leaf, Node};
use super::operator::encode_schema;
use super::{Plan, errors, garbled, pack};

/// A job, ready to be submitted.
pub struct Package {
    /// It has the partitions of the original, and its columns first.
    pub plan: Plan,
    /// Whether tasks may mix rows from two attempts of a stage. They may not if the rows could
    /// differ, as those that a `LIMIT` keeps can.
    pub is_repeatable: bool,
    origins: Vec<Origin>,
}

#[derive(Default)]
struct Cutter {
    functions: Functions,
    /// How many nodes so far could give other rows in a second attempt.
    unsteady_nodes: usize,
    has_unsteady_exchange: bool,
}

/// A fragment in the making.
#[derive(Default)]
struct Draft {
    nodes: Vec<Node>,
    leaves: Vec<Plan>,
    /// With whether each task needs all of its partitions.
    inputs: Vec<(Plan, bool)>,
}

/// For a plan that has passed the checks.
pub fn package(plan: &Plan) -> Result<Package> {
    let mut cutter = Cutter::default();
    Ok(Package {
        plan: cutter.fragment(plan)?,
        is_repeatable: !cutter.has_unsteady_exchange,
        origins: cutter.functions.origins.into_inner(),
    })
}

impl Package {
    /// The error that a fragment raised, if `text` is Ballista's account of one.
    pub fn error_in(&self, text: &str) -> Option<Error> {
        errors::find(text, &self.origins)
    }
}

pub(super) fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// Whether Ballista must see the node, as its partitions are not those of its inputs.
pub(super) fn is_exchange(node: &Plan) -> bool {
    node.is::<RepartitionExec>() || node.is::<UnionExec>()
}

/// True below a merge, and for a table that the partitions of a join share.
pub(super) fn needs_whole(node: &Plan, input: &Plan) -> bool {
    partitions(node) != partitions(input)
}

impl Cutter {
    fn fragment(&mut self, plan: &Plan) -> Result<Plan> {
        // Ballista takes rows without columns for no rows.
        if plan.schema().fields().is_empty() {
            return self.fragment(&with_columns(plan, vec![lit(true)])?);
        }
        let mut draft = Draft::default();
        self.add(plan, &mut draft)?;
        let schema = plan.schema();
        let fields = schema.fields().iter().enumerate();
        let fields =
            fields.map(|(at, it)| Field::new(at.to_string(), it.data_type().clone(), true));
        let (inputs, is_whole): (Vec<_>, _) = draft.inputs.into_iter().unzip();
        let envelope = Envelope {
            schema: encode_schema(&Schema::new(fields.collect_vec()))?,
            is_whole,
            nodes: pack(&draft.nodes)?.into(),
        };
        let inputs = [shares(&draft.leaves, partitions(plan))?].into_iter().chain(inputs);
        Ok(Arc::new(FragmentExec::new(Arc::new(envelope), inputs.collect(), None)?))
    }

    fn add(&mut self, node: &Plan, draft: &mut Draft) -> Result<()> {
        self.unsteady_nodes += usize::from(is_unsteady(node));
        if is_exchange(node) {
            draft.inputs.push((self.exchange(node)?, false));
            draft.nodes.push(Node::Input(Facts::of(node)?));
        } else if node.children().is_empty() {
            let leaf = Leaf::of(node, &self.functions)?.ok_or_else(|| garbled(node.name()))?;
            draft.leaves.push(Arc::clone(node));
            draft.nodes.push(Node::Leaf(leaf));
        } else {
            for input in node.children() {
                if !needs_whole(node, input) {
                    self.add(input, draft)?;
                } else if partitions(node) == 1 {
                    self.add_whole(input, draft)?;
                } else {
                    self.fanning_out(|cutter| cutter.add_broadcast(input, draft))?;
                }
            }
            draft.nodes.push(Node::Inner(Inner::of(node, &self.functions)?));
        }
        Ok(())
    }

    fn add_whole(&mut self, plan: &Plan, draft: &mut Draft) -> Result<()> {
        draft.inputs.push((Arc::new(CoalescePartitionsExec::new(self.fragment(plan)?)), true));
        draft.nodes.push(Node::Input(Facts::of(plan)?));
        Ok(())
    }

    /// Each task merges a table's partitions by itself, which spares a stage.
    fn add_broadcast(&mut self, table: &Plan, draft: &mut Draft) -> Result<()> {
        match table.downcast_ref::<CoalescePartitionsExec>() {
            Some(merge) if merge.fetch().is_none() && needs_whole(table, merge.input()) => {
                self.add(table, draft)
            }
            _ => self.add_whole(table, draft),
        }
    }

    fn exchange(&mut self, node: &Plan) -> Result<Plan> {
        let Some(shuffle) = node.downcast_ref::<RepartitionExec>() else {
            let inputs = node.children().into_iter().map(|input| self.fragment(input));
            return Ok(UnionExec::try_new(inputs.try_collect()?)?);
        };
        let Partitioning::Hash(keys, count) = shuffle.partitioning() else {
            return Err(garbled(shuffle.partitioning()));
        };
        // Ballista has none of our functions, so keys that are no columns become further ones.
        let (width, mut computed) = (node.schema().fields().len(), Vec::new());
        let column = |key: &PhysicalExprRef| -> PhysicalExprRef {
            let at = key.downcast_ref::<Column>().map_or(width + computed.len(), Column::index);
            computed.extend((at >= width).then(|| Arc::clone(key)));
            Arc::new(Column::new(&at.to_string(), at))
        };
        let keys = Partitioning::Hash(keys.iter().map(column).collect(), *count);
        let rows = with_columns(shuffle.input(), computed)?;
        let rows = self.fanning_out(|cutter| cutter.fragment(&rows))?;
        Ok(Arc::new(RepartitionExec::try_new(rows, keys)?))
    }

    /// For cutting rows that several tasks read.
    fn fanning_out<T>(&mut self, cut: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.unsteady_nodes;
        let result = cut(self);
        self.has_unsteady_exchange |= self.unsteady_nodes > before;
        result
    }
}

/// Whether its rows can depend on the order in which its input arrives.
fn is_unsteady(node: &Plan) -> bool {
    if let Some(groups) = node.downcast_ref::<AggregateExec>() {
        let has_results =
            *groups.mode() != AggregateMode::Partial && !groups.aggr_expr().is_empty();
        return has_results || groups.limit_options().is_some();
    }
    node.fetch().is_some()
        || node.is::<GlobalLimitExec>()
        || node.is::<WindowAggExec>()
        || node.is::<BoundedWindowAggExec>()
}

fn with_columns(plan: &Plan, added: Vec<PhysicalExprRef>) -> Result<Plan> {
    if added.is_empty() {
        return Ok(Arc::clone(plan));
    }
    let schema = plan.schema();
    let own = schema.fields().iter().enumerate();
    let own = own.map(|(at, field)| Arc::new(Column::new(field.name(), at)) as PhysicalExprRef);
    let columns = own.chain(added).enumerate().map(|(at, column)| (column, at.to_string()));
    Ok(Arc::new(ProjectionExec::try_new(columns, Arc::clone(plan))?))
}

/// A partition for each of the fragment's, whose one value has the shares of all `leaves`. Ballista
/// gives a task only its own partitions of such a table.
fn shares(leaves: &[Plan], partitions: usize) -> Result<Plan> {
    let schema = Arc::new(Schema::new(vec![Field::new("shares", DataType::LargeBinary, false)]));
    let partition = |partition| -> Result<Vec<RecordBatch>> {
        let shares: Vec<_> =
            leaves.iter().map(|leaf| Leaf::share(leaf, partition)).try_collect()?;
        let shares: ArrayRef = Arc::new(LargeBinaryArray::from_iter_values([pack(&shares)?]));
        Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![shares])?])
    };
    let partitions: Vec<_> = (0..partitions).map(partition).try_collect()?;
    Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
}
