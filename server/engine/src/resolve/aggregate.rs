//! Grouping: `GROUP BY` and `DISTINCT`.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Column as PlanColumn;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, when};
use deltawire_functions::{self as functions, Modifiers, Typed};
use deltawire_syntax::plan::{self as syntax, GroupBy};
use deltawire_types::{DataType, Error, Result};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Resolver;
use super::call::{has_aggregate, has_window};
use super::expression::{Scope, Value};
use super::grouping_sets::{GroupingCall, grouping_result};
use super::order::sort_order;
use super::relation::{Column, Namespace, Relation, fields_of, project};
use super::variant::Key;
use super::window::sort_key_text;

#[derive(Default)]
pub(super) struct Groups {
    pub keys: Vec<Typed>,
    /// For each grouping set, which keys are in it.
    pub sets: Option<Vec<Vec<bool>>>,
}

impl Groups {
    /// Whether `value` is a key that comes out of the grouping as the field that went in.
    pub fn keeps_field(&self, value: &Typed) -> bool {
        self.sets.is_none()
            && self.keys.iter().any(|key| key.expr == value.expr)
            && is_plain_key(value)
    }

    /// Whether `expr` uses a key that some grouping set replaces with NULL.
    pub fn nulls_out(&self, expr: &Expr) -> bool {
        let mut found = false;
        let _ = expr.apply(|expr| {
            found |= self.sets.is_some() && self.keys.iter().any(|key| key.expr == *expr);
            Ok(if matches!(expr, Expr::AggregateFunction(_)) {
                TreeNodeRecursion::Jump
            } else {
                TreeNodeRecursion::Continue
            })
        });
        found
    }
}

impl Resolver {
    pub(super) fn group_by(
        &mut self,
        group_by: &GroupBy,
        items: &[Value],
        names: &Namespace,
    ) -> Result<Groups> {
        let mut keys: Vec<Typed> = Vec::new();
        let mut position_of = |key: Typed| {
            keys.iter().position(|known| known.expr == key.expr).unwrap_or_else(|| {
                keys.push(key);
                keys.len() - 1
            })
        };
        let mut resolve_set = |exprs: &[syntax::Expr]| -> Result<Vec<usize>> {
            let values: Vec<Vec<Value>> =
                exprs.iter().map(|expr| self.group_key(expr, items, names)).try_collect()?;
            Ok(values.into_iter().flatten().map(|value| position_of(value.typed)).collect())
        };
        let sets: Option<Vec<_>> = match group_by {
            GroupBy::Keys(exprs) => resolve_set(exprs).map(|_| None)?,
            GroupBy::Sets { keys, sets } => {
                resolve_set(keys)?;
                Some(sets.iter().map(|set| resolve_set(set)).try_collect()?)
            }
            GroupBy::All => {
                items
                    .iter()
                    .filter(|item| !has_aggregate(&item.typed.expr))
                    .for_each(|item| _ = position_of(item.typed.clone()));
                None
            }
        };
        let sets = sets.map(|sets| {
            sets.iter().map(|set| (0..keys.len()).map(|key| set.contains(&key)).collect()).collect()
        });
        keys.iter().try_for_each(|key| Key::Group.refuse_variant(&key.data_type))?;
        Ok(Groups { keys, sets })
    }

    fn group_key(
        &mut self,
        expr: &syntax::Expr,
        items: &[Value],
        names: &Namespace,
    ) -> Result<Vec<Value>> {
        let (values, condition) = match expr {
            syntax::Expr::Ordinal(position) => {
                let item = super::order::at_position(items, *position).ok_or_else(|| {
                    let message = format!(
                        "GROUP BY {position} is outside the select list, which has {} items.",
                        items.len()
                    );
                    Error::analysis("GROUP_BY_POS_OUT_OF_RANGE", "42805", message)
                        .with("index", position)
                        .with("size", items.len())
                })?;
                (vec![item.clone()], "GROUP_BY_POS_AGGREGATE")
            }
            expr => (
                self.values(
                    std::slice::from_ref(expr),
                    Scope { aliases: items, ..Scope::of(names) },
                )?,
                "GROUP_BY_AGGREGATE",
            ),
        };
        match values
            .iter()
            .find(|value| has_aggregate(&value.typed.expr) || has_window(&value.typed.expr))
        {
            Some(value) => {
                let message =
                    format!("Cannot group by \"{}\", which aggregates rows itself.", value.text);
                Err(super::place::about(Error::analysis(condition, "42903", message), expr))
            }
            None => Ok(values),
        }
    }

    /// The keys of `WITHIN GROUP`, and how the clause reads in a column's name.
    pub(super) fn within_group(
        &mut self,
        function: &str,
        keys: &[syntax::SortKey],
        scope: Scope,
    ) -> Result<(Vec<(Typed, SortOptions)>, String)> {
        let (mut resolved, mut texts) = (Vec::new(), Vec::new());
        for key in keys {
            let value = self.value(&key.expr, scope)?;
            texts.push(match (function, key.ascending) {
                ("listagg" | "string_agg", _) => sort_key_text(&value, key),
                // Spark names the direction of `mode` the other way round.
                ("mode", true) => format!("{} DESC", value.text),
                ("mode", false) | (_, true) => value.text,
                (_, false) => format!("{} DESC", value.text),
            });
            resolved.push((value.typed, SortOptions::new(!key.ascending, key.nulls_first)));
        }
        let text = match keys {
            [] => String::new(),
            _ => format!(" WITHIN GROUP (ORDER BY {})", texts.join(", ")),
        };
        Ok((resolved, text))
    }

    /// Groups `plan`, and rewrites `users` from expressions over its rows to expressions over the groups.
    /// The first of them define `outputs`, and the rest may also refer to those.
    pub(super) fn aggregate(
        &mut self,
        plan: LogicalPlan,
        names: Namespace,
        groups: &Groups,
        grouping_calls: &[GroupingCall],
        users: Vec<&mut Expr>,
        outputs: &[Column],
    ) -> Result<(LogicalPlan, Namespace)> {
        let mut results: IndexMap<Expr, Expr> = IndexMap::new();
        let (mut keys, mut aggregates) = (Vec::new(), Vec::new());
        for key in &groups.keys {
            if groups.keeps_field(key) {
                results.insert(key.expr.clone(), key.expr.clone());
                keys.push(key.expr.clone());
                continue;
            }
            let field = self.fresh("key");
            // A constant stays as it is, as the same constant may be an argument that a function needs to see.
            if groups.sets.is_some() || !matches!(key.expr, Expr::Literal(..)) {
                let mut shown = self.shown_key(key, &field, &mut aggregates)?;
                if groups.sets.is_some() && key.data_type.is_collated() {
                    shown = when(Expr::Column(field.clone()).is_not_null(), shown).end()?;
                }
                results.insert(key.expr.clone(), shown);
            }
            keys.push(functions::normalize_key(key.clone()).expr.alias(field.name));
        }
        let set_number = self.fresh("set");
        for call in grouping_calls {
            results.insert(
                Expr::Column(call.result.clone()),
                grouping_result(call, groups, &set_number)?,
            );
        }

        let later: HashSet<_> = outputs
            .iter()
            .filter(|output| !plan.schema().has_column(&output.source))
            .map(|output| output.source.as_ref())
            .collect();
        for (position, user) in users.into_iter().enumerate() {
            let rewritten = std::mem::take(user).transform_down(|expr| {
                if matches!(expr, Expr::AggregateFunction(_)) && !results.contains_key(&expr) {
                    let field = self.fresh("aggregate");
                    aggregates.push(
                        functions::in_order(expr.clone(), sort_order(&plan)).alias(&field.name),
                    );
                    results.insert(expr.clone(), Expr::Column(field));
                }
                match (results.get(&expr), &expr) {
                    (Some(result), _) => {
                        Ok(Transformed::new(result.clone(), true, TreeNodeRecursion::Jump))
                    }
                    (None, Expr::Column(field)) if !later.contains(field) => {
                        let name = names.name_of(field);
                        let is_output = position < outputs.len();
                        Err(if is_output {
                            not_grouped(name, groups)
                        } else {
                            Namespace::of(outputs).unresolved(&[name.to_owned()])
                        }
                        .into())
                    }
                    (None, _) => Ok(Transformed::no(expr)),
                }
            });
            *user = rewritten?.data;
        }

        let plan = self.bind_subqueries(plan, &mut keys)?;
        let mut plan = self.bind_subqueries(plan, &mut aggregates)?;
        if let Some(sets) = &groups.sets {
            (plan, keys) = self.expand(plan, keys, &groups.keys, sets, set_number)?;
        }
        let kept = names
            .columns
            .iter()
            .chain(&names.join_keys)
            .filter(|column| groups.keeps_field(&column.typed()))
            .cloned()
            .collect();
        let mut plan = self.group(plan, keys, aggregates)?;
        if self.is_stream(&plan) {
            plan = self.aggregate_stream(plan, &groups.keys, &names)?;
        }
        Ok((plan, Namespace { columns: kept, tags: names.tags, ..Namespace::default() }))
    }

    /// What a group shows for `key`, whose normal form is in `field`. Of collated strings that count
    /// as equal it is the lowest in bytes, so that every run shows the same.
    fn shown_key(
        &mut self,
        key: &Typed,
        field: &PlanColumn,
        aggregates: &mut Vec<Expr>,
    ) -> Result<Expr> {
        if !key.data_type.is_collated() {
            return Ok(Expr::Column(field.clone()));
        }
        let (plain, spelling) = (key.clone().without_collations(), self.fresh("spelling"));
        let lowest = functions::aggregate(&self.context, "min", vec![plain], Modifiers::default())?;
        aggregates.push(lowest.expr.alias(&spelling.name));
        Ok(Expr::Column(spelling))
    }

    pub(super) fn group(
        &mut self,
        plan: LogicalPlan,
        keys: Vec<Expr>,
        mut aggregates: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        if keys.is_empty() && aggregates.is_empty() {
            // DataFusion needs something to compute in order to yield the one row.
            aggregates.push(self.count_rows()?.alias(self.fresh("rows").name));
        }
        // Keys are computed first, as DataFusion's rewrites of an aggregation lose track of aliased keys.
        let (plan, keys) = if keys.iter().any(|key| key.try_as_col().is_none()) {
            let references = keys
                .iter()
                .map(|key| {
                    key.try_as_col()
                        .cloned()
                        .unwrap_or_else(|| PlanColumn::new_unqualified(key.qualified_name().1))
                })
                .map(Expr::Column)
                .collect();
            let computed = keys.into_iter().filter(|key| key.try_as_col().is_none());
            let fields = fields_of(&plan).into_iter().chain(computed).collect();
            (project(plan, fields)?, references)
        } else {
            (plan, keys)
        };
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), keys, aggregates)?))
    }

    pub(super) fn count_rows(&self) -> Result<Expr> {
        Ok(functions::aggregate(
            &self.context,
            "count",
            vec![Typed::literal(1)],
            Modifiers::default(),
        )?
        .expr)
    }

    /// One row for each distinct row of the visible columns, whose sources stay the same.
    pub(super) fn distinct(&mut self, Relation { plan, names }: Relation) -> Result<Relation> {
        let (mut keys, mut restored, mut aggregates) = (Vec::new(), Vec::new(), Vec::new());
        for column in names.columns.iter().unique_by(|column| &column.source) {
            require_comparable(column)?;
            if is_plain_key(&column.typed()) {
                keys.push(column.expr());
                restored.push(column.expr());
            } else {
                let field = self.fresh("key");
                keys.push(functions::normalize_key(column.typed()).expr.alias(&field.name));
                restored.push(
                    self.shown_key(&column.typed(), &field, &mut aggregates)?
                        .alias_qualified(column.source.relation.clone(), &column.source.name),
                );
            }
        }
        let plan = if keys.is_empty() {
            LogicalPlanBuilder::from(plan).limit(0, Some(1))?.build()?
        } else if self.is_stream(&plan) {
            let columns = names.columns.iter().unique_by(|column| &column.source);
            let given: Vec<_> = columns.map(|column| column.typed()).collect();
            let grouped = self.group(plan, keys, aggregates)?;
            self.aggregate_stream(grouped, &given, &names)?
        } else {
            self.group(plan, keys, aggregates)?
        };
        let plan = if restored.iter().any(|field| field.try_as_col().is_none()) {
            project(plan, restored)?
        } else {
            plan
        };
        Ok(Relation {
            plan,
            names: Namespace { columns: names.columns, tags: names.tags, ..Namespace::default() },
        })
    }
}

/// Whether `key` is a field whose values group rightly as they are.
fn is_plain_key(key: &Typed) -> bool {
    key.expr.try_as_col().is_some() && functions::normalize_key(key.clone()).expr == key.expr
}

pub(super) fn require_comparable(column: &Column) -> Result<()> {
    if column.data_type().contains(&|data_type| matches!(data_type, DataType::Map { .. })) {
        let message = format!(
            "Rows cannot be compared, as the column `{}` is {} and maps have no equality.",
            column.name(),
            column.data_type()
        );
        return Err(Error::analysis(
            "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE",
            "0A000",
            message,
        ));
    }
    Key::Row.refuse_variant(column.data_type())
}

fn not_grouped(name: &str, groups: &Groups) -> Error {
    if groups.keys.is_empty() {
        return Error::analysis(
            "MISSING_GROUP_BY",
            "42803",
            format!(
                "The column `{name}` stands beside an aggregate, but the query has no GROUP BY."
            ),
        );
    }
    let message =
        format!("The column `{name}` is neither in the GROUP BY nor inside an aggregate function.");
    Error::analysis("MISSING_AGGREGATION", "42803", message)
        .with("expression", format!("\"{name}\""))
}
