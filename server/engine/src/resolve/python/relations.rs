//! `mapInPandas`, `applyInPandas` and their kin, which turn partitions or groups into any rows.

use std::sync::Arc;

use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, SortExpr};
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{Expr, Plan, PythonFunction, PythonRelation, SortKey};
use deltawire_types::{DataType, Error, Result, StructField, StructType};
use itertools::Itertools;
use serde_json::json;

use crate::execution::{Action, Step};
use crate::python::{Job, Layout, PythonNode, Task};
use crate::resolve::Resolver;
use crate::resolve::decorrelate::is_correlated;
use crate::resolve::expression::{Scope, Value};
use crate::resolve::order::sort_expr;
use crate::resolve::relation::{Column, Relation, project};
use crate::resolve::variant::Key;

/// The rows that a function is given.
pub(super) struct Feed {
    pub plan: LogicalPlan,
    pub args: Vec<Column>,
    /// The fields that tell groups apart.
    pub keys: Vec<Column>,
}

impl Resolver {
    pub(in crate::resolve) fn python_relation(
        &mut self,
        rows: Relation,
        python: &PythonRelation,
    ) -> Result<Relation> {
        match python {
            PythonRelation::Map { function, is_barrier } => {
                let job = Job::of(
                    function,
                    rows.schema(),
                    columns_of(function),
                    json!({"barrier": is_barrier}),
                );
                let feed = Feed { args: rows.names.columns, plan: rows.plan, keys: Vec::new() };
                self.through_python(self.python_task(job)?, Layout::Free, feed)
            }
            PythonRelation::Groups { function, keys, other: None } => {
                let keys = self.group_keys_of(&rows, keys)?;
                let (width, count) = (rows.columns().len(), keys.len());
                let (plan, keys) = self.extend(rows.plan, unnamed(keys))?;
                let columns = rows.names.columns.into_iter().chain(keys).collect();
                self.apply_to_groups(function, Relation::new(plan, columns), &[width], count)
            }
            PythonRelation::Groups { function, keys, other: Some(other) } => {
                self.cogroups(function, rows, keys, other)
            }
            PythonRelation::Table { function, args } => self.python_table(function, args),
        }
    }

    /// Brings the rows of each group together, in the given order.
    pub(super) fn in_groups(
        &mut self,
        plan: LogicalPlan,
        args: Vec<Column>,
        keys: Vec<Typed>,
        order: Vec<SortExpr>,
    ) -> Result<Feed> {
        let keys = keys.into_iter().map(functions::normalize_key);
        let (plan, keys) = self.extend(plan, unnamed(keys))?;
        let rows = self
            .colocate(Relation::new(plan, Vec::new()), keys.iter().map(Column::typed).collect())?;
        let ascending = SortKey::ascending(Expr::star());
        let by_key = keys.iter().map(|key| sort_expr(Value::of_column(key.clone()), &ascending));
        let order: Vec<_> = by_key.chain(order.into_iter().map(Ok)).try_collect()?;
        Ok(Feed { plan: Step::plan(Action::Sort, order, rows.plan)?, args, keys })
    }

    /// The relation has only the function's columns, although its plan may have the input's too.
    pub(super) fn through_python(
        &mut self,
        task: Arc<Task>,
        layout: Layout,
        feed: Feed,
    ) -> Result<Relation> {
        if is_correlated(&feed.plan) {
            return Err(Error::unsupported(
                "a Python function over rows that depend on an outer query, other than a table \
                 function in a lateral join that is inner or has no condition",
            ));
        }
        let own = task.output.len() - usize::from(layout == Layout::Lateral);
        let column = |field: &StructField| Column::new(self.fresh(&field.name), field.clone());
        let made = task.output.iter().take(own).map(column).collect_vec();
        let (args, keys) = (sources(&feed.args), sources(&feed.keys));
        Ok(Relation::new(
            PythonNode::plan(task, layout, args, keys, sources(&made), feed.plan)?,
            made,
        ))
    }

    pub(super) fn group_keys_of(&mut self, rows: &Relation, keys: &[Expr]) -> Result<Vec<Typed>> {
        let keys = self.values(keys, Scope::of(&rows.names))?;
        for key in &keys {
            Key::Group.refuse_variant(&key.typed.data_type)?;
            sort_expr(key.clone(), &SortKey::ascending(Expr::star()))?;
        }
        Ok(keys.into_iter().map(|key| key.typed).collect())
    }

    /// `rows` has the columns of each side, which are `widths` many, then those of the keys, and for
    /// a cogroup one that is true on the second side.
    fn apply_to_groups(
        &mut self,
        function: &PythonFunction,
        rows: Relation,
        widths: &[usize],
        keys: usize,
    ) -> Result<Relation> {
        let input = rows.schema().iter().cloned().chain([group_mark()]).collect();
        let options = json!({"widths": widths, "keys": keys});
        let task = self.python_task(Job::of(function, input, columns_of(function), options))?;
        let keys =
            rows.columns().iter().skip(widths.iter().sum()).take(keys).map(Column::typed).collect();
        let feed = self.in_groups(rows.plan, rows.names.columns, keys, Vec::new())?;
        self.through_python(task, Layout::Grouped, feed)
    }

    /// Both sides become one relation, in which each row has NULL for the other side's columns.
    fn cogroups(
        &mut self,
        function: &PythonFunction,
        left: Relation,
        left_keys: &[Expr],
        (right, right_keys): &(Plan, Vec<Expr>),
    ) -> Result<Relation> {
        let right = self.relation(right)?;
        let keys = [self.group_keys_of(&left, left_keys)?, self.group_keys_of(&right, right_keys)?];
        let key_types = self.common_key_types(&keys)?;
        let sides = [left, right];
        let key_fields = key_types.iter().map(|it| StructField::new("key", it.clone(), true));
        let fields = sides
            .iter()
            .flat_map(|side| side.columns())
            .map(|it| it.as_nullable().field.as_ref().clone());
        let fields =
            fields.chain(key_fields).chain([StructField::new("side", DataType::Boolean, false)]);
        let columns = fields.map(|field| Column::new(self.fresh(&field.name), field)).collect_vec();
        let mut halves = Vec::new();
        for (own, keys) in keys.into_iter().enumerate() {
            let mut values = Vec::new();
            for (side, rows) in sides.iter().enumerate() {
                for column in rows.columns() {
                    values.push(if side == own {
                        column.typed()
                    } else {
                        Typed::null(column.data_type())?
                    });
                }
            }
            for (key, data_type) in keys.into_iter().zip(&key_types) {
                values.push(functions::cast(&self.context, key, data_type)?);
            }
            values.push(Typed::literal(own == 1));
            let (plan, computed) = self.extend(sides[own].plan.clone(), unnamed(values))?;
            halves.push(project(
                plan,
                columns.iter().zip(computed).map(|(it, own)| it.define(own.expr())).collect(),
            )?);
        }
        let both = halves
            .into_iter()
            .map(Ok)
            .reduce(|left, right| LogicalPlanBuilder::from(left?).union(right?)?.build());
        let plan = both.transpose()?.unwrap_or_default();
        let widths = sides.map(|side| side.columns().len());
        self.apply_to_groups(function, Relation::new(plan, columns), &widths, key_types.len())
    }

    fn common_key_types(&self, [left, right]: &[Vec<Typed>; 2]) -> Result<Vec<DataType>> {
        let shown = |keys: &[Typed]| keys.iter().map(|key| &key.data_type).join(", ");
        let common = left
            .iter()
            .zip(right)
            .map(|(l, r)| functions::wider_type(&self.context, &l.data_type, &r.data_type));
        common.collect::<Option<_>>().filter(|_| left.len() == right.len()).ok_or_else(|| {
            let message = format!(
                "The keys of a cogroup do not match: ({}) and ({}).",
                shown(left),
                shown(right)
            );
            Error::analysis("DATATYPE_MISMATCH.DATA_DIFF_TYPES", "42K09", message)
        })
    }
}

/// The column that [`Layout::Grouped`] adds.
pub(super) fn group_mark() -> StructField {
    StructField::new("begins_group", DataType::Boolean, false)
}

pub(super) fn columns_of(function: &PythonFunction) -> StructType {
    match &function.result {
        Some(DataType::Struct(fields)) => fields.clone(),
        _ => StructType::default(),
    }
}

pub(super) fn unnamed(values: impl IntoIterator<Item = Typed>) -> Vec<(String, Typed)> {
    values.into_iter().map(|value| ("argument".to_owned(), value)).collect()
}

fn sources(columns: &[Column]) -> Vec<PlanColumn> {
    columns.iter().map(|column| column.source.as_ref().clone()).collect()
}
