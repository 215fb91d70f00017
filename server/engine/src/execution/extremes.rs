//! Answers `min` and `max` of a whole Delta table from its log, where that has the exact values.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Aggregate, EmptyRelation, Expr, LogicalPlan, Projection, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use deltawire_delta::scan::FileTable;

#[derive(Debug)]
pub(super) struct ExtremesFromLog;

impl OptimizerRule for ExtremesFromLog {
    fn name(&self) -> &str {
        "extremes_from_log"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let Some(values) = answers(aggregate) else { return Ok(Transformed::no(plan)) };
        let named = values.into_iter().zip(plan.schema().columns());
        let fields = named.map(|(value, it)| lit(value).alias_qualified(it.relation, it.name));
        let row = EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) };
        let answer = Projection::try_new(fields.collect(), LogicalPlan::EmptyRelation(row).into())?;
        Ok(Transformed::yes(LogicalPlan::Projection(answer)))
    }
}

enum Asked {
    Least(usize),
    Greatest(usize),
    Rows,
}

fn answers(aggregate: &Aggregate) -> Option<Vec<ScalarValue>> {
    let LogicalPlan::TableScan(scan) = aggregate.input.as_ref() else { return None };
    if !aggregate.group_expr.is_empty() || !scan.filters.is_empty() || scan.fetch.is_some() {
        return None;
    }
    let ask = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else { return None };
        let ([argument], None, false) =
            (call.params.args.as_slice(), &call.params.filter, call.params.distinct)
        else {
            return None;
        };
        let column = || scan.source.schema().index_of(&argument.try_as_col()?.name).ok();
        match call.func.name() {
            "min" => column().map(Asked::Least),
            "max" => column().map(Asked::Greatest),
            "count" => argument.as_literal().filter(|it| !it.is_null()).map(|_| Asked::Rows),
            _ => None,
        }
    };
    let asked: Vec<Asked> = aggregate.aggr_expr.iter().map(ask).collect::<Option<_>>()?;
    // DataFusion answers a count on its own, also where rows are deleted.
    if asked.iter().all(|it| matches!(it, Asked::Rows)) {
        return None;
    }
    let provider = source_as_provider(&scan.source).ok()?;
    let (rows, bounds) = provider.downcast_ref::<FileTable>()?.exact_bounds()?;
    let answer = |asked| match asked {
        Asked::Least(column) => Some(bounds.get(&column)?.0.clone()),
        Asked::Greatest(column) => Some(bounds.get(&column)?.1.clone()),
        Asked::Rows => i64::try_from(rows).ok().map(ScalarValue::from),
    };
    asked.into_iter().map(answer).collect()
}
