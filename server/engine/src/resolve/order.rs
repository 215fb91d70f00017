//! Operators that choose and arrange rows: sort, limit and deduplication.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Sort, SortExpr, lit};
use deltawire_functions as functions;
use deltawire_syntax::plan::{self as syntax, Plan, SortKey, TransformKind};
use deltawire_types::{DataType, Error, Result, ScalarValue, same_name};

use super::Resolver;
use super::aggregate::require_comparable;
use super::call::{calls_aggregate, has_aggregate};
use super::decorrelate::is_correlated;
use super::expression::{Scope, Value};
use super::filter::keep;
use super::relation::{Column, Namespace, Relation};
use crate::execution::{Action, Step};

impl Resolver {
    /// Sorts all rows or, without `global`, each partition.
    pub(super) fn sort(
        &mut self,
        input: &Plan,
        keys: &[SortKey],
        global: bool,
    ) -> Result<Relation> {
        // The sort undoes a hint on the query block, and its keys may need to see inside the block.
        if let Plan::Transform(hinted) = input
            && let TransformKind::Hint { name, args } = &hinted.kind
            && global
        {
            let sorted = self.sort(&hinted.input, keys, global)?;
            return self.hint(sorted.clone(), name, args).map(|_| sorted);
        }
        let (Relation { plan, names }, mut keys) = match input {
            Plan::Select(select) => self.select(select, keys)?,
            // A key may name the grouped DataFrame itself, so only an aggregate function goes inside it.
            Plan::Tagged { input, id }
                if keys.iter().any(|key| calls_aggregate(&key.expr))
                    && matches!(**input, Plan::Select(_)) =>
            {
                return Ok(self.sort(input, keys, global)?.tagged(*id));
            }
            _ => {
                let relation = self.relation(input)?;
                let keys =
                    self.sort_keys(keys, Scope::with_dropped(&relation.names), relation.columns())?;
                (relation, keys)
            }
        };
        let plan = self.bind_keys(plan, &mut keys)?;
        let plan = if keys.is_empty() {
            plan
        } else if global || is_correlated(&plan) {
            LogicalPlan::Sort(Sort { expr: keys, input: Arc::new(plan), fetch: None })
        } else {
            Step::plan(Action::Sort, keys, plan)?
        };
        Ok(Relation { plan, names })
    }

    /// Adds to `plan` what `keys` need, so that each is a plain function of its fields.
    pub(super) fn bind_keys(
        &mut self,
        plan: LogicalPlan,
        keys: &mut [SortExpr],
    ) -> Result<LogicalPlan> {
        let mut exprs: Vec<Expr> =
            keys.iter_mut().map(|key| std::mem::take(&mut key.expr)).collect();
        if exprs.iter().any(has_aggregate) {
            return Err(Error::analysis(
                "UNSUPPORTED_EXPR_FOR_OPERATOR",
                "42K0E",
                "Cannot sort or partition by an aggregate function here. Give it a name where the rows are grouped.",
            ));
        }
        let plan = self.bind_windows(plan, &mut exprs)?;
        let mut plan = self.bind_subqueries(plan, &mut exprs)?;
        for (key, expr) in keys.iter_mut().zip(exprs) {
            // A sort evaluates its keys more than once, so a random key is drawn beforehand.
            key.expr = if expr.is_volatile() {
                let field = self.fresh("key");
                let fields = super::relation::fields_of(&plan)
                    .into_iter()
                    .chain([expr.alias(&field.name)])
                    .collect();
                plan = super::relation::project(plan, fields)?;
                Expr::Column(field)
            } else {
                expr
            };
        }
        Ok(plan)
    }

    pub(super) fn sort_keys(
        &mut self,
        keys: &[SortKey],
        scope: Scope,
        outputs: &[Column],
    ) -> Result<Vec<SortExpr>> {
        let mut resolved = Vec::new();
        for key in keys {
            match &key.expr {
                syntax::Expr::Ordinal(position) => {
                    let column = at_position(outputs, *position).ok_or_else(|| {
                        let message = format!(
                            "ORDER BY {position} is outside the select list, which has {} items.",
                            outputs.len()
                        );
                        Error::analysis("ORDER_BY_POS_OUT_OF_RANGE", "42805", message)
                            .with("index", position)
                            .with("size", outputs.len())
                    })?;
                    resolved.push(sort_expr(Value::of_column(column.clone()), key)?);
                }
                syntax::Expr::Column { name, .. } if is_all(name, outputs) => {
                    for column in outputs {
                        resolved.push(sort_expr(Value::of_column(column.clone()), key)?);
                    }
                }
                expr => {
                    let sorted = sort_expr(self.value(expr, scope)?, key);
                    resolved.push(sorted.map_err(|error| super::place::about(error, expr))?);
                }
            }
        }
        Ok(resolved)
    }

    pub(super) fn limit(
        &mut self,
        input: &Plan,
        offset: Option<&syntax::Expr>,
        limit: Option<&syntax::Expr>,
    ) -> Result<Relation> {
        let Relation { plan, names } = self.relation(input)?;
        let skip = offset.map(|offset| self.row_count(offset, "OFFSET", &names)).transpose()?;
        let fetch = limit.map(|limit| self.row_count(limit, "LIMIT", &names)).transpose()?;
        Ok(Relation {
            plan: LogicalPlanBuilder::from(plan).limit(skip.unwrap_or(0), fetch)?.build()?,
            names,
        })
    }

    pub(super) fn deduplicate(
        &mut self,
        input: &Plan,
        key_names: &[String],
        within_watermark: bool,
    ) -> Result<Relation> {
        let relation = self.relation(input)?;
        let is_stream = self.is_stream(&relation.plan);
        if within_watermark && !is_stream {
            let message = "dropDuplicatesWithinWatermark needs a stream. Use dropDuplicates.";
            return Err(Error::analysis("UNSUPPORTED_FEATURE", "0A000", message));
        }
        if key_names.is_empty() && !is_stream {
            return self.distinct(relation);
        }
        let mut keys = Vec::new();
        for name in key_names {
            let before = keys.len();
            for column in relation.columns().iter().filter(|column| same_name(column.name(), name))
            {
                require_comparable(column)?;
                keys.push(column.clone());
            }
            if keys.len() == before {
                return Err(crate::errors::column_not_among(
                    name,
                    relation.columns().iter().map(Column::name),
                ));
            }
        }
        if is_stream {
            let keys = if keys.is_empty() { relation.columns().to_vec() } else { keys };
            return self.deduplicate_stream(relation, &keys, within_watermark);
        }
        let keys = keys.iter().map(|key| functions::normalize_key(key.typed()).expr).collect();
        let order = sort_order(&relation.plan).to_vec();
        let (plan, number) = self.number_rows(relation.plan, keys, order)?;
        Ok(Relation { plan: keep(plan, vec![number.eq(lit(1_u64))])?, names: relation.names })
    }

    fn row_count(&mut self, expr: &syntax::Expr, clause: &str, names: &Namespace) -> Result<usize> {
        let invalid = |condition, rule: &str| {
            Error::analysis(condition, "42K0E", format!("The {clause} must {rule}."))
                .with("name", clause.to_lowercase())
        };
        match self.expression(expr, names)?.constant()? {
            Some(ScalarValue::Int32(Some(count))) => usize::try_from(count).map_err(|_| {
                invalid("INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE", "not be negative")
            }),
            Some(ScalarValue::Int32(None)) => {
                Err(invalid("INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL", "not be NULL"))
            }
            Some(_) => Err(invalid("INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE", "be an INT")),
            None => Err(invalid("INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE", "be a constant")),
        }
    }
}

pub(super) fn sort_expr(value: Value, key: &SortKey) -> Result<SortExpr> {
    let unordered = |data_type: &DataType| {
        matches!(data_type, DataType::Map { .. } | DataType::Variant | DataType::CalendarInterval)
    };
    if value.typed.data_type.contains(&unordered) {
        let message = format!(
            "Cannot sort by \"{}\", as {} has no order.",
            value.text, value.typed.data_type
        );
        return Err(Error::analysis("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", "42K09", message));
    }
    Ok(functions::sort_key(value.typed, key.ascending, key.nulls_first))
}

/// The keys that `plan` has just been sorted by. Programs count on `dropDuplicates`, `first` and
/// `collect_list` seeing that order, which DataFusion would drop as unneeded.
pub(super) fn sort_order(plan: &LogicalPlan) -> &[SortExpr] {
    match (plan, Step::of(plan)) {
        (LogicalPlan::Sort(sort), _) => &sort.expr,
        (_, Some(step)) if step.action == Action::Sort => &step.keys,
        _ => &[],
    }
}

/// The item at a position counted from 1.
pub(super) fn at_position<T>(items: &[T], position: i64) -> Option<&T> {
    items.get(usize::try_from(position).ok()?.checked_sub(1)?)
}

/// `ORDER BY ALL`, unless a column has that name.
fn is_all(name: &[String], outputs: &[Column]) -> bool {
    matches!(name, [word] if same_name(word, "all"))
        && !outputs.iter().any(|column| same_name(column.name(), "all"))
}
