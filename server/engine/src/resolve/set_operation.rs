//! `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use datafusion::common::Column as PlanColumn;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Operator, Union, binary_expr};
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{SetKind, SetOperation};
use deltawire_types::{DataType, Error, Result, StructField, quote_name, same_name};
use itertools::Itertools;

use super::Resolver;
use super::aggregate::require_comparable;
use super::join::join_on;
use super::relation::{Column, Namespace, Relation, fields_of, project};
use crate::write::fields_by_name;

impl Resolver {
    pub(super) fn set_operation(&mut self, operation: &SetOperation) -> Result<Relation> {
        let (left, right) = (self.relation(&operation.left)?, self.relation(&operation.right)?);
        let pairs = match operation.kind {
            SetKind::UnionByName { allow_missing } => {
                pair_by_name(left.columns(), right.columns(), allow_missing)?
            }
            _ => pair_by_position(left.columns(), right.columns())?,
        };
        let is_union = matches!(operation.kind, SetKind::Union | SetKind::UnionByName { .. });

        let (mut columns, mut left_fields, mut right_fields) = (Vec::new(), Vec::new(), Vec::new());
        for (field, left_value, right_value) in pairs {
            let data_type =
                functions::wider_type(&self.context, &left_value.data_type, &right_value.data_type)
                    .or_else(|| same_but_for_names(&left_value.data_type, &right_value.data_type))
                    .ok_or_else(|| {
                        let message = format!(
                            "The column {} is {} on one side and {} on the other.",
                            quote_name(&field.name),
                            left_value.data_type,
                            right_value.data_type
                        );
                        Error::analysis("INCOMPATIBLE_COLUMN_TYPE", "42825", message)
                    })?;
            // A collation key cannot stand for its value, so `compare_rows` makes those.
            let stays = is_union || data_type.is_collated();
            let [left_value, right_value] = [left_value, right_value].map(|value| {
                functions::cast(&self.context, value, &data_type)
                    .map(|value| if stays { value } else { functions::normalize_key(value) })
            });
            let (left_value, right_value) = (left_value?, right_value?);
            let nullable = match operation.kind {
                SetKind::Intersect => left_value.nullable && right_value.nullable,
                SetKind::Except => left_value.nullable,
                SetKind::Union | SetKind::UnionByName { .. } => {
                    left_value.nullable || right_value.nullable
                }
            };
            let column =
                Column::new(self.fresh(&field.name), StructField { data_type, nullable, ..field });
            left_fields.push(column.define(left_value.expr));
            right_fields.push(if is_union {
                column.define(right_value.expr)
            } else {
                right_value.expr.alias(self.fresh("other").name)
            });
            columns.push(column);
        }
        let mut sides = [(&left.names, &mut left_fields), (&right.names, &mut right_fields)];
        let hidden =
            if is_union && operation.all { self.carry_input_file(&mut sides)? } else { Vec::new() };
        let plan = if is_union {
            union(left.plan, left_fields, project(right.plan, right_fields)?)?
        } else {
            let (left_plan, right_plan) =
                (project(left.plan, left_fields)?, project(right.plan, right_fields)?);
            columns.iter().try_for_each(require_comparable)?;
            self.compare_rows(left_plan, right_plan, &columns, operation)?
        };
        let mut relation = Relation::new(plan, columns);
        relation.names.hidden = hidden;
        for (new, old) in relation.names.columns.iter_mut().zip(&left.names.columns) {
            new.qualifier = Arc::clone(&old.qualifier);
        }
        if !is_union {
            // The rows are the left side's, so its DataFrames' columns still name them.
            let mut names = Namespace { tags: left.names.tags, ..Namespace::default() };
            for (old, new) in left.names.columns.iter().zip(relation.columns()) {
                names.follow(&old.source, &new.source);
            }
            relation.names.tags = names.tags;
        }
        if operation.all { Ok(relation) } else { self.distinct(relation) }
    }

    /// With `ALL`, the copies of each row are numbered, so that each copy cancels or matches only one.
    fn compare_rows(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        columns: &[Column],
        operation: &SetOperation,
    ) -> Result<LogicalPlan> {
        let mut with_keys = |plan: LogicalPlan| -> Result<(LogicalPlan, Vec<Expr>)> {
            let key = |(field, column): (Expr, &Column)| match column.data_type().is_collated() {
                true => functions::normalize_key(Typed { expr: field, ..column.typed() }).expr,
                false => field,
            };
            let keys = fields_of(&plan).into_iter().zip(columns).map(key).collect_vec();
            if !operation.all {
                return Ok((plan, keys));
            }
            let (plan, copy) = self.number_rows(plan, keys.clone(), Vec::new())?;
            Ok((plan, [keys, vec![copy]].concat()))
        };
        let ((left, left_keys), (right, right_keys)) = (with_keys(left)?, with_keys(right)?);
        let conditions = left_keys
            .into_iter()
            .zip(right_keys)
            .map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
        let kind = if operation.kind == SetKind::Intersect {
            JoinType::LeftSemi
        } else {
            JoinType::LeftAnti
        };
        join_on(left, right, kind, conditions.collect())
    }
}

/// Structs whose fields have the same types go together by position, under the left's names.
fn same_but_for_names(left: &DataType, right: &DataType) -> Option<DataType> {
    let unnamed = |part: DataType| match part {
        DataType::Struct(fields) => {
            let field = |field: &StructField| StructField::new("", field.data_type.clone(), true);
            DataType::Struct(fields.iter().map(field).collect())
        }
        other => other,
    };
    let [own, other] = [left, right].map(|side| side.as_nullable().transform(&unnamed));
    (own == other).then(|| left.as_nullable())
}

/// A result column's description, and its value on each side.
type Pair = (StructField, Typed, Typed);

fn pair_by_position(left: &[Column], right: &[Column]) -> Result<Vec<Pair>> {
    if left.len() != right.len() {
        return Err(width_mismatch(left, right));
    }
    Ok(left
        .iter()
        .zip(right)
        .map(|(left, right)| (left.field.as_ref().clone(), left.typed(), right.typed()))
        .collect())
}

fn pair_by_name(left: &[Column], right: &[Column], allow_missing: bool) -> Result<Vec<Pair>> {
    for side in [left, right] {
        if let Some(name) =
            side.iter().map(|column| column.name().to_lowercase()).duplicates().next()
        {
            return Err(crate::errors::duplicate_column(&name));
        }
    }
    let named = |side: &[Column], name: &str| {
        side.iter().find(|column| same_name(column.name(), name)).map(Column::typed)
    };
    let mut pairs = Vec::new();
    for column in left {
        let other = match named(right, column.name()) {
            Some(other) => other,
            None if allow_missing => Typed::null(column.data_type())?,
            None => {
                return Err(crate::errors::column_not_among(
                    column.name(),
                    right.iter().map(Column::name),
                ));
            }
        };
        let shape = all_fields(column.data_type(), &other.data_type, allow_missing)?;
        let [own, other] = [column.typed(), other].map(|value| {
            let shape = with_own_maps(&shape, &value.data_type);
            fields_by_name(value, &shape)
        });
        pairs.push((column.field.as_ref().clone(), own, other));
    }
    for column in right.iter().filter(|column| named(left, column.name()).is_none()) {
        if !allow_missing {
            return Err(width_mismatch(left, right));
        }
        pairs.push((
            column.field.as_ref().clone(),
            Typed::null(column.data_type())?,
            column.typed(),
        ));
    }
    Ok(pairs)
}

/// `left`, with the fields that only `right` has at the end of each struct.
fn all_fields(left: &DataType, right: &DataType, allow_missing: bool) -> Result<DataType> {
    use DataType::{Array, Struct};
    Ok(match (left, right) {
        (Struct(left), Struct(right)) => {
            let mut fields = Vec::new();
            for field in left.iter() {
                let data_type = match right.find(&field.name) {
                    Some((_, other)) => {
                        all_fields(&field.data_type, &other.data_type, allow_missing)?
                    }
                    None if allow_missing => field.data_type.clone(),
                    None => {
                        let known = right.iter().map(|it| quote_name(&it.name)).join(", ");
                        let name = quote_name(&field.name);
                        let message =
                            format!("The right side's struct has no field {name}, only {known}.");
                        return Err(Error::analysis("FIELD_NOT_FOUND", "42704", message)
                            .with("fieldName", name)
                            .with("fields", known));
                    }
                };
                fields.push(StructField { data_type, ..field.clone() });
            }
            if allow_missing {
                fields.extend(right.iter().filter(|it| left.find(&it.name).is_none()).cloned());
            } else if left.len() != right.len() {
                let (left, right) = (Struct(left.clone()), Struct(right.clone()));
                let message = format!("One side has {left} where the other has {right}.");
                return Err(Error::analysis("INCOMPATIBLE_COLUMN_TYPE", "42825", message));
            }
            Struct(fields.into_iter().collect())
        }
        (Array { element: left, .. }, Array { element: right, .. }) => {
            DataType::array(all_fields(left, right, allow_missing)?)
        }
        _ => left.clone(),
    })
}

/// `shape` with the maps of `own` as they are, as Spark matches the structs inside by position.
fn with_own_maps(shape: &DataType, own: &DataType) -> DataType {
    use DataType::{Array, Map, Struct};
    match (shape, own) {
        (Struct(wanted), Struct(given)) => {
            let field = |field: &StructField| match given.find(&field.name) {
                Some((_, given)) => {
                    let data_type = with_own_maps(&field.data_type, &given.data_type);
                    StructField { data_type, ..field.clone() }
                }
                None => field.clone(),
            };
            Struct(wanted.iter().map(field).collect())
        }
        (Array { element, .. }, Array { element: own, .. }) => {
            DataType::array(with_own_maps(element, own))
        }
        (Map { .. }, Map { .. }) => own.clone(),
        _ => shape.clone(),
    }
}

fn width_mismatch(left: &[Column], right: &[Column]) -> Error {
    let message = format!(
        "Both sides of a set operation need the same number of columns, but they have {} and {}.",
        left.len(),
        right.len()
    );
    Error::analysis("NUM_COLUMNS_MISMATCH", "42826", message)
}

/// A chain of unions becomes one union. The optimizer would do that too, but a step at a time, and
/// with a new projection over every earlier input in each.
fn union(left: LogicalPlan, fields: Vec<Expr>, right: LogicalPlan) -> Result<LogicalPlan> {
    let is_renaming = |fields: &[Expr], input: &LogicalPlan| {
        fields.iter().cloned().map(Expr::unalias).eq(fields_of(input))
    };
    let earlier = match &left {
        LogicalPlan::Projection(top) if is_renaming(&top.expr, &top.input) => top.input.as_ref(),
        other => other,
    };
    let (LogicalPlan::Union(earlier), true) = (earlier, is_renaming(&fields, &left)) else {
        let inputs = vec![Arc::new(project(left, fields)?), Arc::new(right)];
        return Ok(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?));
    };
    let names = right.schema().columns();
    let renamed = |plan: &LogicalPlan, names: Vec<PlanColumn>| -> Vec<Expr> {
        fields_of(plan).into_iter().zip(names).map(|(field, it)| field.alias(it.name)).collect()
    };
    let as_earlier = renamed(&right, earlier.schema.columns());
    let mut inputs = earlier.inputs.clone();
    inputs.push(Arc::new(project(right, as_earlier)?));
    let all = LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?);
    let fields = renamed(&all, names);
    project(all, fields)
}
