//! A query block: its select list, grouping, `HAVING`, `DISTINCT` and the `ORDER BY` around it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use deltawire_functions::Typed;
use deltawire_syntax::plan::{self as syntax, GroupBy, Select, SortKey};
use deltawire_types::{Error, Result, StructField, same_name};

use super::Resolver;
use super::call::{calls_aggregate, has_aggregate, has_window};
use super::expression::{Scope, Value};
use super::fence::fence_columns;
use super::filter::filter_not_boolean;
use super::outer::lend;
use super::relation::{Column, Namespace, Relation, project};

impl Resolver {
    /// Also resolves `order_by`, which may use the block's input and aggregates, and gives its keys.
    pub(super) fn select(
        &mut self,
        select: &Select,
        order_by: &[SortKey],
    ) -> Result<(Relation, Vec<SortExpr>)> {
        if super::generate::generates_from_groups(select) {
            return self.select_then_generate(select, order_by);
        }
        let input = self.relation(&select.input)?;
        self.select_from(input, select, order_by)
    }

    /// The block over `input`, which takes the place of its own.
    pub(super) fn select_from(
        &mut self,
        input: Relation,
        select: &Select,
        order_by: &[SortKey],
    ) -> Result<(Relation, Vec<SortExpr>)> {
        let Relation { mut plan, mut names } = self.select_input(input, select)?;
        let enclosing_grouping = self.grouping_calls.replace(Vec::new());

        let items = self.select_list(&mut plan, select, &names)?;
        let by_column = column_named_all(select, &names);
        let group_by = by_column.as_ref().or(select.group_by.as_ref());
        let groups =
            group_by.map(|group_by| self.group_by(group_by, &items, &names)).transpose()?;
        let keys = groups.as_ref().map_or(&[][..], |groups| &groups.keys);
        let having_scope = Scope { aliases: &items, group_keys: Some(keys), ..Scope::of(&names) };
        let having = select
            .having
            .as_ref()
            .map(|having| self.condition(having, having_scope, filter_not_boolean))
            .transpose()?;
        let aggregates = groups.is_some()
            || having.is_some()
            || items.iter().any(|item| has_aggregate(&item.typed.expr));

        let columns: Vec<Column> = items
            .iter()
            .map(|item| self.output_column(item, aggregates, groups.as_ref()))
            .collect();
        let mut sort = self.sort_keys(
            order_by,
            Scope { outputs: &columns, ..Scope::with_dropped(&names) },
            &columns,
        )?;
        let grouping_calls =
            std::mem::replace(&mut self.grouping_calls, enclosing_grouping).unwrap_or_default();

        let regrouped: Vec<_> = items
            .iter()
            .zip(&columns)
            .filter_map(|(item, output)| Some((Arc::clone(&item.column.as_ref()?.source), output)))
            .filter(|(source, output)| *source != output.source)
            .map(|(source, output)| (source, Arc::clone(&output.source)))
            .collect();
        let mut exprs: Vec<Expr> = items.into_iter().map(|item| item.typed.expr).collect();
        if select.distinct {
            reuse_outputs(&mut sort, &exprs, &columns)?;
        }
        if aggregates {
            let (mut having, groups) = (having, groups.unwrap_or_default());
            let users = exprs.iter().chain(&having).chain(sort.iter().map(|key| &key.expr));
            let mut borrowed = self.borrowed(users, &groups.keys)?;
            let users =
                exprs.iter_mut().chain(&mut having).chain(sort.iter_mut().map(|key| &mut key.expr));
            let users = users.chain(borrowed.values_mut()).collect();
            (plan, names) = self
                .aggregate(plan, names, &groups, &grouping_calls, users, &columns)
                .map_err(|error| explain_group_by_all(error, group_by))?;
            plan = lend(plan, borrowed)?;
            if let Some(having) = having {
                if has_window(&having) {
                    return Err(Error::analysis(
                        "UNSUPPORTED_EXPR_FOR_OPERATOR",
                        "42K0E",
                        "HAVING cannot hold a window function.",
                    ));
                }
                plan = self.filter(plan, having)?;
            }
        } else if !grouping_calls.is_empty() {
            return Err(super::grouping_sets::grouping_without_sets());
        }

        let mut carried = if aggregates { super::relation::fields_of(&plan) } else { Vec::new() };
        regrouped.iter().for_each(|(old, new)| names.follow(old, new));
        names.replace_columns(columns);
        carried.extend(names.sources());
        carried
            .extend(sort.iter().flat_map(|key| key.expr.column_refs()).cloned().map(Expr::Column));
        plan = self.compute(plan, &names.columns, exprs, carried)?;
        let relation = Relation { plan, names };
        if !select.distinct {
            return Ok((relation, sort));
        }
        let outputs: HashSet<_> =
            relation.columns().iter().map(|column| column.source.as_ref()).collect();
        if let Some(hidden) = sort
            .iter()
            .flat_map(|key| key.expr.column_refs())
            .find(|source| !outputs.contains(source))
        {
            let name = [relation.names.name_of(hidden).to_owned()];
            return Err(Namespace::of(relation.columns()).unresolved(&name));
        }
        Ok((self.distinct(relation)?, sort))
    }

    /// Adds `values` to a relation's plan and gives their columns, without making them visible.
    /// They may hold subqueries and window functions.
    pub(crate) fn extend(
        &mut self,
        plan: LogicalPlan,
        values: Vec<(String, Typed)>,
    ) -> Result<(LogicalPlan, Vec<Column>)> {
        let columns: Vec<_> =
            values.iter().map(|(name, value)| self.new_column(name, value)).collect();
        let carried = super::relation::fields_of(&plan);
        let plan = self.compute(
            plan,
            &columns,
            values.into_iter().map(|(_, value)| value.expr).collect(),
            carried,
        )?;
        Ok((plan, columns))
    }

    /// Makes `values` the relation's columns.
    pub(super) fn project_values(
        &mut self,
        Relation { plan, mut names }: Relation,
        values: Vec<Value>,
    ) -> Result<Relation> {
        names.replace_columns(
            values.iter().map(|value| self.output_column(value, false, None)).collect(),
        );
        let exprs = values.into_iter().map(|value| value.typed.expr).collect();
        let plan = self.compute(plan, &names.columns, exprs, names.sources())?;
        Ok(Relation { plan, names })
    }

    pub(super) fn new_column(&mut self, name: &str, value: &Typed) -> Column {
        Column::new(
            self.fresh(name),
            StructField::new(name, value.data_type.clone(), value.nullable),
        )
    }

    fn select_list(
        &mut self,
        plan: &mut LogicalPlan,
        select: &Select,
        names: &Namespace,
    ) -> Result<Vec<Value>> {
        let mut items: Vec<Value> = Vec::with_capacity(select.items.len());
        let mut random_alias = false;
        for expr in &select.items {
            let mut values =
                self.item_values(plan, expr, Scope { aliases: &items, ..Scope::of(names) })?;
            // An alias stands for its expression, so a random one would be drawn a second time.
            if random_alias
                && self.values(std::slice::from_ref(expr), Scope::of(names)).is_err()
                && values.iter().any(|value| value.typed.expr.is_volatile())
            {
                self.draw_aliases(plan, select, &mut items)?;
                values =
                    self.item_values(plan, expr, Scope { aliases: &items, ..Scope::of(names) })?;
            }
            random_alias |=
                values.iter().any(|value| value.name.is_some() && value.typed.expr.is_volatile());
            items.extend(values);
            super::limits::check_columns(items.len())?;
        }
        Ok(items)
    }

    /// Computes the random aliases among `items` as fields of `plan`, for which they then stand.
    fn draw_aliases(
        &mut self,
        plan: &mut LogicalPlan,
        select: &Select,
        items: &mut [Value],
    ) -> Result<()> {
        if select.group_by.is_some() || select.items.iter().any(changes_rows) {
            return Err(Error::unsupported(
                "referring to a non-deterministic alias in a select list that groups or generates",
            ));
        }
        for item in items.iter_mut().filter(|it| it.name.is_some() && it.typed.expr.is_volatile()) {
            let value = vec![(item.output_name().to_owned(), item.typed.clone())];
            let drawn;
            (*plan, drawn) = self.extend(std::mem::take(plan), value)?;
            if let Some(column) = drawn.first() {
                item.typed.expr = column.expr();
            }
        }
        Ok(())
    }

    fn output_column(
        &mut self,
        value: &Value,
        aggregates: bool,
        groups: Option<&super::aggregate::Groups>,
    ) -> Column {
        let column = match &value.column {
            Some(column)
                if !aggregates || groups.is_some_and(|groups| groups.keeps_field(&value.typed)) =>
            {
                return column.clone();
            }
            Some(column) => {
                Column { source: Arc::new(self.fresh(column.name())), ..column.clone() }
            }
            None => self
                .new_column(value.output_name(), &value.typed)
                .with_metadata(value.metadata.clone().unwrap_or_default()),
        };
        if groups.is_some_and(|groups| groups.nulls_out(&value.typed.expr)) {
            column.as_nullable()
        } else {
            column
        }
    }

    /// A plan with `exprs` under the sources of `columns`, and the `carried` fields that the input has.
    fn compute(
        &mut self,
        plan: LogicalPlan,
        columns: &[Column],
        exprs: Vec<Expr>,
        carried: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let is_new =
            |(column, expr): &(&Column, Expr)| expr.try_as_col() != Some(column.source.as_ref());
        let (new_columns, mut exprs): (Vec<_>, Vec<_>) =
            columns.iter().zip(exprs).filter(is_new).unzip();
        if exprs.is_empty() {
            return Ok(plan);
        }
        if exprs.iter().any(has_aggregate) {
            return Err(Error::analysis(
                "MISSING_GROUP_BY",
                "42803",
                "An aggregate function stands beside columns that are not grouped. Add a GROUP BY or an OVER clause.",
            ));
        }
        let plan = self.bind_windows(plan, &mut exprs)?;
        let plan = self.bind_subqueries(plan, &mut exprs)?;
        let large: HashSet<_> = (new_columns.iter().zip(&exprs))
            .filter(|(column, expr)| self.is_too_large_to_inline(&column.source, expr))
            .map(|(column, _)| column.source.as_ref().clone())
            .collect();
        let mut seen: HashSet<_> = new_columns.iter().map(|column| column.expr()).collect();
        let mut fields: Vec<Expr> =
            carried.into_iter().filter(|field| seen.insert(field.clone())).collect();
        fields.extend(new_columns.iter().zip(exprs).map(|(column, expr)| column.define(expr)));
        fence_columns(project_onto(plan, fields)?, &large)
    }
}

fn changes_rows(item: &syntax::Expr) -> bool {
    calls_aggregate(item) || super::generate::calls_generator(item)
}

/// `GROUP BY ALL` means the column `all`, where there is one.
fn column_named_all(select: &Select, names: &Namespace) -> Option<GroupBy> {
    let is_meant = select.group_by == Some(GroupBy::All)
        && names.columns.iter().any(|column| same_name(column.name(), "all"));
    is_meant.then(|| GroupBy::Keys(vec![syntax::Expr::column(vec!["all".to_owned()])]))
}

fn explain_group_by_all(error: Error, group_by: Option<&GroupBy>) -> Error {
    if group_by != Some(&GroupBy::All) || error.condition() != "MISSING_GROUP_BY" {
        return error;
    }
    let message = "GROUP BY ALL finds no keys, as every item aggregates. List the keys.";
    Error::analysis("UNRESOLVED_ALL_IN_GROUP_BY", "42803", message)
}

/// Projects, merging with a projection below where no computed value would be evaluated anew.
fn project_onto(plan: LogicalPlan, fields: Vec<Expr>) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(below) = &plan else { return project(plan, fields) };
    let defined = below.schema.columns().into_iter().zip(&below.expr);
    let computed: HashMap<_, _> =
        defined.filter(|(_, expr)| matches!(expr, Expr::Alias(_))).collect();
    let definition = |column: &datafusion::common::Column| computed.get(column);
    let uses_computed = |field: &Expr| {
        field.try_as_col().is_none()
            && field.column_refs().into_iter().any(|column| definition(column).is_some())
    };
    if fields.iter().any(uses_computed) {
        return project(plan, fields);
    }
    let merged = fields
        .into_iter()
        .map(|field| field.try_as_col().and_then(definition).map_or(field, |expr| (*expr).clone()));
    project(below.input.as_ref().clone(), merged.collect())
}

/// Points sort keys that repeat a select item at that item's result.
fn reuse_outputs(sort: &mut [SortExpr], items: &[Expr], columns: &[Column]) -> Result<()> {
    for key in sort {
        let replaced = std::mem::take(&mut key.expr).transform_down(|expr| {
            Ok(
                match items
                    .iter()
                    .zip(columns)
                    .find(|(item, _)| **item == expr && item.any_column_refs())
                {
                    Some((_, column)) => Transformed::yes(column.expr()),
                    None => Transformed::no(expr),
                },
            )
        });
        key.expr = replaced?.data;
    }
    Ok(())
}
