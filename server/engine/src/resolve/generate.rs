//! Generators such as `explode`: in a select list, as a table, and in `LATERAL VIEW`.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as PlanColumn, NullHandling, UnnestOptions};
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, SortExpr, Unnest, lit};
use deltawire_functions::{self as functions, FunctionKind, Typed};
use deltawire_syntax::plan::{self as syntax, LateralView, Plan, Select, SortKey};
use deltawire_types::{DataType, Error, Result, quote_name};
use itertools::Itertools;

use super::Resolver;
use super::call::named::by_position;
use super::call::{calls_aggregate, has_aggregate, has_window};
use super::expression::{Scope, Value};
use super::fence::opaque;
use super::filter::keep;
use super::relation::{Column, Relation, fields_of, project};

/// An item of a select list that is a call of a generator.
struct Item<'a> {
    name: String,
    args: &'a [syntax::Expr],
    aliases: &'a [String],
}

impl Resolver {
    /// The values of one item of a select list. A generator adds its rows to `plan`.
    pub(super) fn item_values(
        &mut self,
        plan: &mut LogicalPlan,
        expr: &syntax::Expr,
        scope: Scope,
    ) -> Result<Vec<Value>> {
        match Item::of(expr) {
            Some(item) if !item.args.iter().any(calls_generator) => {
                let args = self.generator_args(&item.name, item.args, scope)?;
                item.values(self.generate(plan, &item.name, args, false)?)
            }
            _ if calls_generator(expr) => Err(Error::analysis(
                "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS",
                "42K0E",
                "A generator cannot stand inside an expression. Give its result a name first.",
            )),
            _ => self.values(std::slice::from_ref(expr), scope),
        }
    }

    /// Runs a query block that [`generates_from_groups`]: first with a struct of each generator's
    /// arguments in its place.
    pub(super) fn select_then_generate(
        &mut self,
        select: &Select,
        order_by: &[SortKey],
    ) -> Result<(Relation, Vec<SortExpr>)> {
        let (mut grouped, mut pending) = (Select { distinct: false, ..select.clone() }, Vec::new());
        for (expr, slot) in select.items.iter().zip(&mut grouped.items) {
            if let Some(item) = Item::of(expr) {
                let (label, mut args) =
                    (self.fresh("argument").name, by_position(&item.name, item.args)?.into_owned());
                // The number of rows must stay a constant.
                let height = (item.name == "stack" && !args.is_empty()).then(|| args.remove(0));
                *slot = syntax::Expr::call("struct", args).alias(&label);
                pending.push((label, height, item));
            }
        }
        let mut relation = self.select(&grouped, &[])?.0;
        let mut values = Vec::new();
        for column in relation.columns().to_vec() {
            match (pending.iter().find(|(label, ..)| label == column.name()), column.data_type()) {
                (Some((_, height, item)), DataType::Struct(fields)) => {
                    let mut args = self.generator_args(
                        &item.name,
                        height.as_slice(),
                        Scope::of(&relation.names),
                    )?;
                    for index in 0..fields.len() {
                        args.push(functions::struct_field(column.typed(), index)?);
                    }
                    let columns = self.generate(&mut relation.plan, &item.name, args, false)?;
                    values.extend(item.values(columns)?);
                }
                _ => values.push(Value::of_column(column.clone())),
            }
        }
        let mut relation = self.project_values(relation, values)?;
        if select.distinct {
            relation = self.distinct(relation)?;
        }
        let scope = Scope::with_dropped(&relation.names);
        let keys = self.sort_keys(order_by, scope, relation.columns())?;
        Ok((relation, keys))
    }

    pub(super) fn generator_table(
        &mut self,
        name: &str,
        args: &[syntax::Expr],
    ) -> Result<Relation> {
        let Relation { mut plan, names } = self.relation(&Plan::OneRow)?;
        let args = self.generator_args(name, args, Scope::of(&names))?;
        let columns = self.generate(&mut plan, name, args, false)?;
        Ok(Relation::new(plan, columns))
    }

    pub(super) fn lateral_view(&mut self, view: &LateralView) -> Result<Relation> {
        let Relation { mut plan, names } = self.relation(&view.input)?;
        let name = view.function.to_lowercase();
        if let Some(function) = self.registered_table(&name) {
            let left = Relation { plan, names };
            let made = self.python_beside(&left, &function, &view.args, view.outer)?;
            let made = made.ok_or_else(super::python::misplaced_table)?;
            let columns = aliased(made.names.columns, &view.columns)?;
            let made =
                Relation::new(made.plan, columns).qualified(std::slice::from_ref(&view.name));
            return Ok(Relation { plan: made.plan, names: left.names.beside(&made.names) });
        }
        if !is_generator(&name) {
            let name = quote_name(&name);
            let message = format!("LATERAL VIEW needs a generator such as `explode`, not {name}.");
            return Err(Error::analysis("UNSUPPORTED_GENERATOR.NOT_GENERATOR", "42K0E", message)
                .with("functionName", name));
        }
        let args = self.generator_args(&name, &view.args, Scope::of(&names))?;
        let columns = aliased(self.generate(&mut plan, &name, args, view.outer)?, &view.columns)?;
        let made = Relation::new(plan, columns).qualified(std::slice::from_ref(&view.name));
        Ok(Relation { plan: made.plan, names: names.beside(&made.names) })
    }

    pub(super) fn generator_args(
        &mut self,
        name: &str,
        args: &[syntax::Expr],
        scope: Scope,
    ) -> Result<Vec<Typed>> {
        let values = self.values(&by_position(name, args)?, scope)?;
        if values.iter().any(|it| has_aggregate(&it.typed.expr) || has_window(&it.typed.expr)) {
            return Err(Error::unsupported("an aggregate or window function in this generator"));
        }
        Ok(values.into_iter().map(|value| value.typed).collect())
    }

    /// Repeats each row of `plan` for every row that the generator makes of it, and gives the
    /// generator's columns.
    pub(super) fn generate(
        &mut self,
        plan: &mut LogicalPlan,
        name: &str,
        args: Vec<Typed>,
        outer: bool,
    ) -> Result<Vec<Column>> {
        let generator = functions::generator(&self.context, name, args, outer)?;
        let (field, mut rows) = (self.fresh(name), [generator.rows.expr]);
        let input = self.keeping_order(std::mem::take(plan))?;
        let input = self.bind_subqueries(input, &mut rows)?;
        let fields = fields_of(&input).into_iter().chain(rows.map(|it| it.alias(&field.name)));
        let empty =
            if generator.outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let options = UnnestOptions::new().with_null_handling(empty);
        let spread = unnest(project(input, fields.collect())?, vec![field.clone()], options)?;

        let row =
            Typed::new(Expr::Column(field), DataType::Struct(generator.columns.clone()), false);
        let parts = generator.columns.iter().enumerate().map(|(index, column)| {
            functions::struct_field(row.clone(), index).map(|part| (column.name.clone(), part))
        });
        let columns;
        (*plan, columns) = self.extend(spread, parts.try_collect()?)?;
        Ok(columns)
    }

    /// DataFusion drops a sort below a generator as unneeded, unless something uses its order.
    fn keeping_order(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Sort(Sort { expr, input, fetch: None }) => {
                let fields = fields_of(&input);
                let (numbered, number) =
                    self.number_rows(Arc::unwrap_or_clone(input), Vec::new(), expr)?;
                project(keep(numbered, vec![number.gt(lit(0_u64))])?, fields)
            }
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => Ok(plan
                .map_children(|input| Ok(Transformed::yes(self.keeping_order(input)?)))?
                .data),
            _ => Ok(plan),
        }
    }
}

impl<'a> Item<'a> {
    fn of(expr: &'a syntax::Expr) -> Option<Self> {
        match expr {
            syntax::Expr::Alias { expr, name, .. } => {
                Some(Self { aliases: std::slice::from_ref(name), ..Self::of(expr)? })
            }
            syntax::Expr::Aliases { expr, names } => {
                Some(Self { aliases: names, ..Self::of(expr)? })
            }
            syntax::Expr::Call(call) => {
                let has_clause = call.distinct || call.ignore_nulls || call.filter.is_some();
                let name = call.name.to_lowercase();
                (is_generator(&name) && !has_clause && call.over.is_none()).then_some(Self {
                    name,
                    args: &call.args,
                    aliases: &[],
                })
            }
            _ => None,
        }
    }

    /// As aliases, to which later items may refer.
    fn values(&self, columns: Vec<Column>) -> Result<Vec<Value>> {
        let value = |column| Value { column: None, ..Value::of_column(column) };
        Ok(aliased(columns, self.aliases)?.into_iter().map(value).collect())
    }
}

/// DataFusion takes a group's key to be unique even after its rows were repeated, and would drop
/// other keys of a later sort or grouping. So such keys are first hidden from it.
pub(super) fn unnest(
    mut input: LogicalPlan,
    lists: Vec<PlanColumn>,
    options: UnnestOptions,
) -> Result<LogicalPlan> {
    let mut keys = HashSet::new();
    add_group_keys(&input, &mut keys);
    if !keys.is_empty() {
        let fields = input.schema().columns().into_iter().map(|field| {
            let value = Expr::Column(field.clone());
            match keys.contains(&field) {
                true => opaque(value).alias_qualified(field.relation, field.name),
                false => value,
            }
        });
        input = project(input, fields.collect())?;
    }
    Ok(LogicalPlan::Unnest(Unnest::try_new(Arc::new(input), lists, options)?))
}

/// The keys of the groupings in `plan`, and the fields that are computed from them.
fn add_group_keys(plan: &LogicalPlan, keys: &mut HashSet<PlanColumn>) {
    plan.inputs().into_iter().for_each(|input| add_group_keys(input, keys));
    let fields = || plan.schema().columns().into_iter();
    match plan {
        LogicalPlan::Aggregate(groups) => keys.extend(fields().take(groups.group_expr.len())),
        LogicalPlan::Projection(projection) if !keys.is_empty() => {
            for (field, expr) in fields().zip(&projection.expr) {
                if expr.column_refs().into_iter().any(|used| keys.contains(used)) {
                    keys.insert(field);
                }
            }
        }
        _ => {}
    }
}

pub(super) fn is_generator(name: &str) -> bool {
    functions::function_kind(name) == Some(FunctionKind::Generator)
}

/// Whether a query block both aggregates and has a generator, which then sees the groups.
pub(super) fn generates_from_groups(select: &Select) -> bool {
    select.items.iter().any(|item| Item::of(item).is_some())
        && (select.group_by.is_some() || select.items.iter().any(calls_aggregate))
}

pub(super) fn misplaced_generator(name: &str) -> Error {
    let message = format!(
        "The generator {} can only be an item of a select list or a table, and takes no clauses.",
        quote_name(name)
    );
    Error::analysis("UNSUPPORTED_GENERATOR.OUTSIDE_SELECT", "42K0E", message)
}

pub(super) fn aliases_without_generator(names: &[String]) -> Error {
    let names = names.join(", ");
    let message = format!("Only a generator takes several names, such as ({names}).");
    Error::analysis("MULTI_ALIAS_WITHOUT_GENERATOR", "42K0E", message).with("names", names)
}

pub(super) fn calls_generator(expr: &syntax::Expr) -> bool {
    match expr {
        syntax::Expr::Call(call) => {
            is_generator(&call.name.to_lowercase()) || call.args.iter().any(calls_generator)
        }
        syntax::Expr::Cast { expr, .. }
        | syntax::Expr::Alias { expr, .. }
        | syntax::Expr::Lambda { body: expr, .. }
        | syntax::Expr::NamedArgument { value: expr, .. }
        | syntax::Expr::UpdateFields { expr, .. }
        | syntax::Expr::Extract { expr, .. } => calls_generator(expr),
        _ => false,
    }
}

/// No names leave the columns as they are.
fn aliased(columns: Vec<Column>, names: &[String]) -> Result<Vec<Column>> {
    if names.is_empty() {
        return Ok(columns);
    }
    if names.len() != columns.len() {
        let (count, names) = (columns.len(), names.join(","));
        let message =
            format!("The generator makes {count} column(s), but the names are ({names}).");
        return Err(Error::analysis("UDTF_ALIAS_NUMBER_MISMATCH", "42802", message)
            .with("aliasesSize", count)
            .with("aliasesNames", names));
    }
    Ok(columns.iter().zip(names).map(|(column, name)| column.renamed(name)).collect())
}
