//! An expression with its Spark type, and the session state that resolving reads.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_expr::create_physical_expr;
use deltawire_types::{DataType, Literal, Result, ScalarValue};

use crate::{Mode, Settings, Strength, TimeZone, guard_value};

/// Begins the name of each Python function in a plan. One is never a constant: as in Spark, it is
/// called for each row whatever its arguments.
pub const PYTHON_PREFIX: &str = "python:";

/// `expr` always has the Arrow type `data_type.to_arrow()`.
#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    pub nullable: bool,
    pub strength: Strength,
}

#[derive(Clone, Debug)]
pub struct Context {
    pub ansi: bool,
    /// Whether a repeated key of a map takes its last value, and is no error.
    pub last_map_key_wins: bool,
    pub time_zone: TimeZone,
    pub query_time_micros: i64,
    /// Added to each seed, so that the batches of a stream do not all draw the same values.
    pub seed_offset: i64,
    pub user: String,
    pub catalog: String,
    pub database: String,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType, nullable: bool) -> Self {
        Self { expr, data_type, nullable, strength: Strength::Implicit }
    }

    pub fn literal(value: impl Into<Literal>) -> Self {
        let Literal { value, data_type } = value.into();
        Self::scalar(value, data_type)
    }

    pub fn null(data_type: &DataType) -> Result<Self> {
        let value = ScalarValue::try_new_null(&data_type.to_arrow())?;
        Ok(Self::new(lit(value), data_type.without_lengths(), true)
            .with_strength(Strength::Default))
    }

    /// The value, if it needs no row.
    pub fn constant(&self) -> Result<Option<ScalarValue>> {
        if let Expr::Literal(value, _) = &self.expr {
            return Ok(Some(value.clone()));
        }
        if self.expr.exists(|node| Ok(needs_row(node)))? {
            return Ok(None);
        }
        let schema = DFSchema::empty();
        let physical = create_physical_expr(
            &guard_value(self.expr.clone())?,
            &schema,
            &ExecutionProps::new(),
            &PhysicalPlanningContext::default(),
        )?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch =
            RecordBatch::try_new_with_options(Arc::clone(schema.inner()), vec![], &one_row)?;
        Ok(Some(ScalarValue::try_from_array(&physical.evaluate(&batch)?.into_array(1)?, 0)?))
    }

    pub(crate) fn scalar(value: ScalarValue, data_type: DataType) -> Self {
        let nullable = value.is_null();
        Self::new(lit(value), data_type, nullable).with_strength(Strength::Default)
    }

    pub(crate) fn boolean(expr: Expr, nullable: bool) -> Self {
        Self::new(expr, DataType::Boolean, nullable)
    }

    /// A literal in place of a constant. One that fails stays, as no row may ever reach it.
    pub(crate) fn folded(self) -> Self {
        match self.constant() {
            Ok(Some(value)) => Self { expr: lit(value), ..self },
            _ => self,
        }
    }

    pub(crate) fn as_literal(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    pub(crate) fn with_nullable(self, nullable: bool) -> Self {
        Self { nullable, ..self }
    }

    pub(crate) fn with_strength(self, strength: Strength) -> Self {
        Self { strength, ..self }
    }
}

impl Context {
    pub(crate) fn settings(&self) -> Settings {
        self.settings_in(if self.ansi { Mode::Ansi } else { Mode::Legacy })
    }

    pub(crate) fn settings_in(&self, mode: Mode) -> Settings {
        Settings { mode, zone: self.time_zone.clone() }
    }
}

fn needs_row(node: &Expr) -> bool {
    match node {
        Expr::ScalarFunction(call) => {
            node.is_volatile_node() || call.name().starts_with(PYTHON_PREFIX)
        }
        Expr::Literal(..)
        | Expr::Alias(_)
        | Expr::BinaryExpr(_)
        | Expr::Like(_)
        | Expr::Not(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotTrue(_)
        | Expr::IsNotFalse(_)
        | Expr::Case(_)
        | Expr::Cast(_)
        | Expr::InList(_) => false,
        _ => true,
    }
}
