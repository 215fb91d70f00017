//! Plans as the trees that `EXPLAIN` prints.

use std::fmt::{self, Write};
use std::sync::Arc;

use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext, displayable};
use deltawire_syntax::plan::{ExplainMode, Plan, TransformKind};
use deltawire_types::{Result, quote_path};

use crate::cluster::ClusterExec;

/// The operators of a plan as it was sent, without their expressions.
pub(crate) fn parsed(plan: &Plan) -> String {
    within(plan, usize::MAX, &parsed_node)
}

pub(crate) fn parsed_node(plan: &Plan) -> (String, Vec<&Plan>) {
    let plan = untagged(plan);
    let label = match plan {
        Plan::Table { name, .. } => format!("Table {}", quote_path(name)),
        Plan::TableFunction { name, .. } => format!("TableFunction {name}"),
        Plan::Transform(transform) => variant_name(&transform.kind),
        other => variant_name(other),
    };
    (label, inputs(plan))
}

pub(crate) fn untagged(mut plan: &Plan) -> &Plan {
    while let Plan::Tagged { input, .. } = plan {
        plan = input;
    }
    plan
}

pub(crate) fn physical(plan: &Arc<dyn ExecutionPlan>, mode: ExplainMode) -> String {
    within(without_renaming(plan), usize::MAX, &|plan| physical_node(plan, mode))
}

pub(crate) fn physical_within(plan: &Arc<dyn ExecutionPlan>, bytes: usize) -> String {
    within(without_renaming(plan), bytes, &|plan| physical_node(plan, ExplainMode::Simple))
}

fn physical_node(
    plan: &Arc<dyn ExecutionPlan>,
    mode: ExplainMode,
) -> (String, Vec<&Arc<dyn ExecutionPlan>>) {
    let line = displayable(plan.as_ref())
        .set_show_statistics(mode == ExplainMode::Cost)
        .set_show_schema(mode == ExplainMode::Formatted);
    // Spark's names tell whether all partitions share one table, or both sides are shuffled.
    let strategy = match plan.downcast_ref::<HashJoinExec>().map(HashJoinExec::partition_mode) {
        Some(PartitionMode::CollectLeft) => "BroadcastHashJoin as ",
        Some(_) => "ShuffledHashJoin as ",
        None => "",
    };
    let inputs =
        plan.downcast_ref::<ClusterExec>().map_or_else(|| plan.children(), |it| vec![&it.plan]);
    (format!("{strategy}{}", line.one_line().to_string().trim_end()), inputs)
}

/// Every plan ends by naming its columns by position. That is no work, and only over a join does it
/// tell anything: which columns come out.
fn without_renaming(plan: &Arc<dyn ExecutionPlan>) -> &Arc<dyn ExecutionPlan> {
    let renaming = plan.downcast_ref::<ProjectionExec>().filter(|projection| {
        let positions =
            projection.expr().iter().map(|it| it.expr.downcast_ref().map(Column::index));
        positions.eq((0..projection.input().schema().fields().len()).map(Some))
    });
    renaming.map(ProjectionExec::input).filter(|input| !input.is::<HashJoinExec>()).unwrap_or(plan)
}

/// What the planner expects of the result.
pub(crate) fn statistics(plan: &Arc<dyn ExecutionPlan>) -> Result<String> {
    let expected = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
    let [bytes, rows] = [expected.total_byte_size, expected.num_rows]
        .map(|count| count.get_value().map_or_else(|| "unknown".to_owned(), usize::to_string));
    Ok(format!("Statistics(sizeInBytes={bytes}, rowCount={rows})"))
}

/// A tree, cut off after `bytes`. `describe` gives a node's label and its children.
pub(crate) fn within<'a, T>(
    root: &'a T,
    bytes: usize,
    describe: &impl Fn(&'a T) -> (String, Vec<&'a T>),
) -> String {
    let mut text = String::new();
    draw(&mut text, bytes, root, "", describe);
    if text.len() > bytes {
        text.truncate(text.floor_char_boundary(bytes));
        text.push_str("…\n");
    }
    text
}

fn draw<'a, T>(
    text: &mut String,
    bytes: usize,
    node: &'a T,
    indent: &str,
    describe: &impl Fn(&'a T) -> (String, Vec<&'a T>),
) {
    if text.len() >= bytes {
        return;
    }
    let (label, children) = describe(node);
    text.extend([label.as_str(), "\n"]);
    for (position, child) in children.iter().enumerate() {
        let (branch, below) =
            if position + 1 == children.len() { ("+- ", "   ") } else { (":- ", ":  ") };
        text.extend([indent, branch]);
        draw(text, bytes, *child, &format!("{indent}{below}"), describe);
    }
}

fn inputs(plan: &Plan) -> Vec<&Plan> {
    match plan {
        Plan::Select(select) => vec![&select.input],
        Plan::Join(join) => vec![&join.left, &join.right],
        Plan::SetOperation(operation) => vec![&operation.left, &operation.right],
        Plan::LateralView(view) => vec![&view.input],
        Plan::Transform(transform) => match &transform.kind {
            TransformKind::AsOfJoin(join) => vec![&transform.input, &join.right],
            TransformKind::NearestJoin(join) => vec![&transform.input, &join.right],
            _ => vec![&transform.input],
        },
        Plan::With { input, tables, .. } => {
            tables.iter().map(|(_, table)| table).chain([input.as_ref()]).collect()
        }
        Plan::Observe(observe) => vec![&observe.input],
        Plan::Recursive(table) => vec![&table.query],
        Plan::Lateral(input)
        | Plan::Stream(input)
        | Plan::Qualify { input, .. }
        | Plan::Pipe { input, .. }
        | Plan::Filter { input, .. }
        | Plan::Sort { input, .. }
        | Plan::Limit { input, .. }
        | Plan::Offset { input, .. }
        | Plan::Tail { input, .. }
        | Plan::Deduplicate { input, .. }
        | Plan::Repartition { input, .. }
        | Plan::Alias { input, .. }
        | Plan::RenameAll { input, .. }
        | Plan::Rename { input, .. }
        | Plan::WithColumns { input, .. }
        | Plan::Drop { input, .. }
        | Plan::Show { input, .. }
        | Plan::Parameters { input, .. } => vec![input.as_ref()],
        _ => Vec::new(),
    }
}

/// The first word of `value`'s debug form, the rest of which may be all of its rows.
fn variant_name(value: &impl fmt::Debug) -> String {
    struct FirstWord(String);
    impl Write for FirstWord {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.push_str(text);
            Err(fmt::Error)
        }
    }
    let mut word = FirstWord(String::new());
    let _ = write!(word, "{value:?}");
    word.0
}
