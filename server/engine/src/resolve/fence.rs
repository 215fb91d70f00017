//! Stops the optimizer from writing out a long chain of computed columns.
//!
//! To move a filter below a projection, DataFusion replaces each column with its definition. When
//! each step of a chain uses the one before twice, that doubles the filter's size with every step.
//! It also merges projections, in time that grows with the cube of the chain's length.

use std::collections::HashSet;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, TypeSignature, Volatility,
};
use deltawire_types::Error;

use super::Resolver;
use super::call::has;
use super::relation::project;

const MAX_INLINED_SIZE: usize = 250;

/// Gives its first argument, and claims to be volatile, as the optimizer copies nothing that is.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fence(Signature);

impl Fence {
    pub fn udf(arguments: usize, is_volatile: bool) -> ScalarUDF {
        let volatility = if is_volatile { Volatility::Volatile } else { Volatility::Immutable };
        Self(Signature::any(arguments, volatility)).into()
    }

    /// What it was made from.
    pub fn form(&self) -> Option<(usize, bool)> {
        let TypeSignature::Any(arguments) = self.0.type_signature else { return None };
        Some((arguments, self.0.volatility == Volatility::Volatile))
    }
}

impl Resolver {
    /// If not, it notes the size of `definition`, which is to be computed as `field`.
    pub(super) fn is_too_large_to_inline(&mut self, field: &Column, definition: &Expr) -> bool {
        let mut size = 0;
        let _ = definition.apply(|part| {
            size += part.try_as_col().and_then(|used| self.inlined_sizes.get(used)).unwrap_or(&1);
            Ok(TreeNodeRecursion::Continue)
        });
        if size > MAX_INLINED_SIZE {
            return true;
        }
        self.inlined_sizes.insert(field.clone(), size);
        false
    }
}

/// Passes each of `large` to a fence twice, as no projection is merged into one that would then
/// compute a column twice.
pub(super) fn fence_columns(
    plan: LogicalPlan,
    large: &HashSet<Column>,
) -> deltawire_types::Result<LogicalPlan> {
    if large.is_empty() {
        return Ok(plan);
    }
    let fence = Fence::udf(2, true);
    let fields = plan.schema().columns().into_iter().map(|column| {
        let value = Expr::Column(column.clone());
        if large.contains(&column) {
            fence.call(vec![value.clone(), value]).alias_qualified(column.relation, column.name)
        } else {
            value
        }
    });
    project(plan, fields.collect())
}

pub(super) fn fence(value: Expr) -> Expr {
    Fence::udf(1, true).call(vec![value])
}

/// The same value, but not as a column that the optimizer knows things about.
pub(super) fn opaque(value: Expr) -> Expr {
    Fence::udf(1, false).call(vec![value])
}

pub(crate) fn has_fence(plan: &LogicalPlan) -> Result<bool> {
    let is_fence = |expr: &Expr| {
        matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Fence>())
            && expr.is_volatile_node()
    };
    let mut found = false;
    plan.apply_with_subqueries(|node| {
        found |= matches!(node, LogicalPlan::Projection(projection) if projection.expr.iter().any(|expr| has(expr, is_fence)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

impl ScalarUDFImpl for Fence {
    fn name(&self) -> &str {
        "fence"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        only(types)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        only(args.arg_fields)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        only(&args.args)
    }
}

fn only<T: Clone>(args: &[T]) -> Result<T> {
    Ok(args.first().cloned().ok_or_else(|| Error::internal("A fence has no argument."))?)
}
