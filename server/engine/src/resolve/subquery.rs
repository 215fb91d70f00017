//! Subqueries in expressions. Each is resolved in place, then turned into a join by the operator that holds it.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as PlanColumn, Spans};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, lit};
use deltawire_functions::{self as functions, Modifiers, Typed};
use deltawire_syntax::plan::{self as syntax, Plan};
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue};
use itertools::Itertools;

use super::Resolver;
use super::call::has;
use super::decorrelate::outer_references;
use super::expression::{Scope, Value};
use super::filter::keep;
use super::join::join_on;
use super::relation::{Relation, fields_of, project};

impl Resolver {
    pub(super) fn scalar_subquery(&mut self, query: &Plan, scope: Scope) -> Result<Value> {
        let relation = self.subquery(query, scope)?;
        self.refuse_stream_in_subquery(&relation.plan)?;
        let [column] = relation.columns() else {
            let count = relation.columns().len();
            let message = format!("A scalar subquery must have one column, not {count}.");
            return Err(Error::analysis(
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN",
                "42823",
                message,
            )
            .with("number", count));
        };
        let text = subquery_text("scalarsubquery", &relation.plan, scope);
        let (mut plan, mut value) = (relation.plan.clone(), column.typed());
        if plan.max_rows().is_none_or(|rows| rows > 1) {
            (plan, value) = self.only_row(plan, value)?;
        }
        let plan = project(plan, vec![value.expr.alias(self.fresh("scalar").name)])?;
        Ok(Value::computed(
            Typed::new(Expr::ScalarSubquery(as_subquery(plan)), value.data_type, true),
            text,
        ))
    }

    pub(super) fn exists(&mut self, query: &Plan, scope: Scope) -> Result<Value> {
        let plan = self.subquery(query, scope)?.plan;
        self.refuse_stream_in_subquery(&plan)?;
        let text = subquery_text("exists", &plan, scope);
        Ok(Value::computed(Typed::new(exists(plan), DataType::Boolean, false), text))
    }

    pub(super) fn in_subquery(
        &mut self,
        values: &[syntax::Expr],
        query: &Plan,
        scope: Scope,
    ) -> Result<Value> {
        let values = self.values(values, scope)?;
        let relation = self.subquery(query, scope)?;
        self.refuse_stream_in_subquery(&relation.plan)?;
        if values.len() != relation.columns().len() {
            let message = format!(
                "IN compares {} values with a subquery of {} columns.",
                values.len(),
                relation.columns().len()
            );
            return Err(Error::analysis(
                "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH",
                "42K09",
                message,
            ));
        }
        let text =
            format!("({} IN (listquery()))", values.iter().map(|value| &value.text).join(", "));
        let (mut probes, mut fields, mut nullable) = (Vec::new(), Vec::new(), false);
        for (value, column) in values.into_iter().zip(relation.columns()) {
            let message =
                format!("IN cannot compare {} with {}.", value.typed.data_type, column.data_type());
            let (probe, field) = functions::comparable(&self.context, value.typed, column.typed())
                .map_err(|error| {
                    if error.condition().contains("COLLATION") {
                        return error;
                    }
                    Error::analysis(
                        "DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH",
                        "42K09",
                        message,
                    )
                })?;
            nullable |= probe.nullable || field.nullable;
            probes.push(probe.expr);
            fields.push(field.expr.alias(self.fresh("candidate").name));
        }
        let row = datafusion::functions::core::r#struct().call(probes);
        let expr = Expr::InSubquery(InSubquery::new(
            Box::new(row),
            as_subquery(project(relation.plan, fields)?),
            false,
        ));
        Ok(Value::computed(Typed::new(expr, DataType::Boolean, nullable), text))
    }

    /// Joins the subqueries in `exprs` to `plan`, and makes `exprs` refer to their results.
    pub(crate) fn bind_subqueries(
        &mut self,
        plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        if !exprs.iter().any(has_subquery) {
            return Ok(plan);
        }
        let written = exprs.to_vec();
        self.over_steady_rows(plan, |this, plan| {
            exprs.clone_from_slice(&written);
            this.join_subqueries(plan, exprs)
        })
    }

    fn join_subqueries(
        &mut self,
        mut plan: LogicalPlan,
        exprs: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let outer = plan.clone();
        for expr in exprs.iter_mut().filter(|expr| has_subquery(expr)) {
            let bound = std::mem::take(expr).transform_up(|expr| {
                if !is_subquery(&expr) {
                    return Ok(Transformed::no(expr));
                }
                let negated = is_negated(&expr);
                let value;
                (plan, value) = self.bind_subquery(std::mem::take(&mut plan), &outer, expr)?;
                Ok(Transformed::yes(if negated { !value } else { value }))
            });
            *expr = bound?.data;
        }
        Ok(plan)
    }

    /// Applies one condition of a filter as a semi or anti join if it is `[NOT] EXISTS` or `[NOT] IN`,
    /// and gives whatever is left to check.
    pub(super) fn semi_join(
        &mut self,
        plan: LogicalPlan,
        condition: Expr,
    ) -> Result<(LogicalPlan, Option<Expr>)> {
        let (under_not, test) = match &condition {
            Expr::Not(test) => (true, test.as_ref()),
            test => (false, test),
        };
        let kind =
            if under_not == is_negated(test) { JoinType::LeftSemi } else { JoinType::LeftAnti };
        match test {
            Expr::Exists(Exists { subquery, .. }) => {
                Ok((self.existence_join(plan.clone(), &plan, subquery, Vec::new(), kind)?, None))
            }
            Expr::InSubquery(test) if !has_subquery(&test.expr) => {
                let joined = self.existence_join(
                    plan.clone(),
                    &plan,
                    &test.subquery,
                    equalities(test),
                    kind,
                )?;
                if kind == JoinType::LeftSemi {
                    return Ok((joined, None));
                }
                let (joined, unknown) = self.unknown_match(joined, &plan, test)?;
                Ok((joined, Some(!unknown)))
            }
            _ => Ok((plan, Some(condition))),
        }
    }

    fn bind_subquery(
        &mut self,
        plan: LogicalPlan,
        outer: &LogicalPlan,
        expr: Expr,
    ) -> Result<(LogicalPlan, Expr)> {
        match expr {
            Expr::ScalarSubquery(subquery) if !subquery.outer_ref_columns.is_empty() => {
                self.scalar_join(plan, outer, &subquery)
            }
            Expr::Exists(Exists { subquery, .. }) => self.mark(plan, outer, &subquery, Vec::new()),
            Expr::InSubquery(test) => {
                let (plan, matched) = self.mark(plan, outer, &test.subquery, equalities(&test))?;
                let (plan, unknown) = self.unknown_match(plan, outer, &test)?;
                Ok((plan, matched.or(unknown.and(lit(ScalarValue::Boolean(None))))))
            }
            // DataFusion runs a scalar subquery that needs no outer row once, before the query.
            other => Ok((plan, other)),
        }
    }

    /// Whether, given that no candidate of an `IN` equals the row, a NULL leaves the answer open.
    fn unknown_match(
        &mut self,
        plan: LogicalPlan,
        outer: &LogicalPlan,
        test: &InSubquery,
    ) -> Result<(LogicalPlan, Expr)> {
        let candidates = test.subquery.subquery.as_ref();
        if let ([probe], [candidate]) = (probes(test), fields_of(candidates).as_slice()) {
            let nulls = as_subquery(keep(candidates.clone(), vec![candidate.clone().is_null()])?);
            let (plan, has_null) = self.mark(plan, outer, &nulls, Vec::new())?;
            let (plan, has_any) = self.mark(plan, outer, &test.subquery, Vec::new())?;
            return Ok((plan, has_null.or(probe.clone().is_null().and(has_any))));
        }
        let undecided = conjunction(equalities(test)).map(Expr::is_null);
        self.mark(plan, outer, &test.subquery, undecided.into_iter().collect())
    }

    /// Gives an expression that says whether a row of `subquery` meets `conditions`.
    fn mark(
        &mut self,
        plan: LogicalPlan,
        outer: &LogicalPlan,
        subquery: &Subquery,
        conditions: Vec<Expr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mark = self.fresh("exists");
        if subquery.outer_ref_columns.is_empty() && conditions.is_empty() {
            let first = LogicalPlanBuilder::from(subquery.subquery.as_ref().clone())
                .limit(0, Some(1))?
                .build()?;
            let count = self.group(first, Vec::new(), vec![self.count_rows()?.alias(mark.name)])?;
            return Ok((plan, Expr::ScalarSubquery(as_subquery(count)).gt(lit(0_i64))));
        }
        let joined = self.existence_join(plan, outer, subquery, conditions, JoinType::LeftMark)?;
        let mut fields = fields_of(&joined);
        let flag = fields.pop().map(|flag| flag.alias(&mark.name));
        fields.extend(flag);
        Ok((project(joined, fields)?, Expr::Column(mark)))
    }

    fn existence_join(
        &mut self,
        plan: LogicalPlan,
        outer: &LogicalPlan,
        subquery: &Subquery,
        mut conditions: Vec<Expr>,
        kind: JoinType,
    ) -> Result<LogicalPlan> {
        let (inner, correlation) = self.decorrelate(subquery.subquery.as_ref(), outer)?;
        conditions.extend(correlation);
        if kind != JoinType::LeftMark {
            return join_on(plan, inner, kind, conditions);
        }
        // DataFusion names the mark after the inner side's qualifier, which must be the only one and unique.
        let alias = self.fresh("subquery").name;
        let needed: Vec<PlanColumn> = conditions
            .iter()
            .flat_map(Expr::column_refs)
            .filter(|field| inner.schema().has_column(field))
            .unique()
            .cloned()
            .collect();
        let renamed = |position: usize| {
            PlanColumn::new(
                Some(datafusion::common::TableReference::bare(alias.as_str())),
                format!("#{position}"),
            )
        };
        let fields = needed
            .iter()
            .enumerate()
            .map(|(position, field)| Expr::Column(field.clone()).alias(renamed(position).name));
        let inner = project(inner, fields.chain([lit(true).alias("present")]).collect())?;
        let inner = LogicalPlanBuilder::from(inner)
            .alias(datafusion::common::TableReference::bare(alias.as_str()))?
            .build()?;
        let conditions = conditions.into_iter().map(|condition| {
            super::decorrelate::substitute(condition, |field| {
                needed
                    .iter()
                    .position(|known| known == field)
                    .map(|position| Expr::Column(renamed(position)))
            })
        });
        join_on(plan, inner, kind, conditions.try_collect()?)
    }

    pub(super) fn subquery(&mut self, query: &Plan, scope: Scope) -> Result<Relation> {
        self.refuse_stored_subquery()?;
        let outer = self.outer_names(scope);
        let enclosing = self.outer.replace(outer);
        let relation = self.relation(query);
        self.outer = enclosing;
        relation
    }

    /// Reduces `plan` to one row that holds `value`, and fails if it had more.
    fn only_row(&mut self, plan: LogicalPlan, value: Typed) -> Result<(LogicalPlan, Typed)> {
        let first =
            functions::aggregate(&self.context, "first", vec![value], Modifiers::default())?;
        let mut exprs = [first.expr, self.count_rows()?];
        let (plan, _) = self.aggregate(
            plan,
            Default::default(),
            &Default::default(),
            &[],
            exprs.iter_mut().collect(),
            &[],
        )?;
        let [first_value, count] = exprs;
        let too_many = Error::new(
            ErrorKind::Runtime,
            "SCALAR_SUBQUERY_TOO_MANY_ROWS",
            "21000",
            "A subquery used as a value gave more than one row.",
        );
        let at_most_one = Typed::new(count.lt_eq(lit(1_i64)), DataType::Boolean, false);
        Ok((
            plan,
            functions::require(
                Typed::new(first_value, first.data_type, true),
                at_most_one,
                too_many,
            ),
        ))
    }
}

/// Whether `expr` holds a subquery that is answered row by row.
pub(crate) fn needs_join(expr: &Expr) -> bool {
    has(expr, |expr| match expr {
        Expr::ScalarSubquery(subquery) | Expr::Exists(Exists { subquery, .. }) => {
            !subquery.outer_ref_columns.is_empty()
        }
        Expr::InSubquery(_) => true,
        _ => false,
    })
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    has(expr, is_subquery)
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_))
}

/// Spark names a subquery after the outer columns that it uses.
fn subquery_text(kind: &str, plan: &LogicalPlan, scope: Scope) -> String {
    let name = |reference: Expr| match reference {
        Expr::OuterReferenceColumn(_, field) => Some(scope.input.name_of(&field).to_owned()),
        _ => None,
    };
    let names: Vec<_> = outer_references(plan).into_iter().filter_map(name).collect();
    format!("{kind}({})", names.join(", "))
}

/// DataFusion's `!` folds itself into these two nodes.
fn is_negated(expr: &Expr) -> bool {
    matches!(
        expr,
        Expr::Exists(Exists { negated: true, .. })
            | Expr::InSubquery(InSubquery { negated: true, .. })
    )
}

fn as_subquery(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: outer_references(&plan),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}

fn exists(plan: LogicalPlan) -> Expr {
    Expr::Exists(Exists::new(as_subquery(plan), false))
}

/// The values left of `IN`, which `in_subquery` wraps in a struct.
fn probes(test: &InSubquery) -> &[Expr] {
    match test.expr.as_ref() {
        Expr::ScalarFunction(row) => &row.args,
        other => std::slice::from_ref(other),
    }
}

fn equalities(test: &InSubquery) -> Vec<Expr> {
    probes(test)
        .iter()
        .zip(fields_of(&test.subquery.subquery))
        .map(|(probe, candidate)| probe.clone().eq(candidate))
        .collect()
}
