//! The logical node of a function that takes a whole partition.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{Column, DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use deltawire_types::Error;
use itertools::Itertools;

use super::exec::{PythonExec, Wiring};
use super::task::Task;
use crate::execution::{Action, Step};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PythonNode {
    task: Arc<Task>,
    layout: Layout,
    /// The fields that the worker is sent.
    args: Vec<Column>,
    /// For [`Layout::Grouped`], the fields that the rows are sorted by.
    keys: Vec<Column>,
    made: Vec<Column>,
    input: LogicalPlan,
    schema: DFSchemaRef,
}

/// How the function's rows relate to the input's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    /// They replace them.
    Free,
    /// They replace them. A last column tells the worker which rows begin a group.
    Grouped,
    /// Each stands beside the input row of its position.
    RowByRow,
    /// Each stands beside a row of the batch that was sent last, which its last column numbers.
    Lateral,
}

impl Layout {
    pub(super) fn keeps_input(self) -> bool {
        matches!(self, Self::RowByRow | Self::Lateral)
    }
}

impl PythonNode {
    /// `made` names the fields for the task's output.
    pub fn plan(
        task: Arc<Task>,
        layout: Layout,
        args: Vec<Column>,
        keys: Vec<Column>,
        made: Vec<Column>,
        input: LogicalPlan,
    ) -> Result<LogicalPlan> {
        // The optimizer would drop a sort that only the function can see.
        let input = Step::plan(Action::Pin, Vec::new(), input)?;
        let schema = Arc::clone(input.schema());
        let node = Self { task, layout, args, keys, made, input, schema }.with_schema()?;
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(node) }))
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// The rows of a function over groups, below the pin and the sort that bring each group together.
    pub fn ungrouped_input(&self) -> Option<&LogicalPlan> {
        let sorted = self.input.inputs().pop().filter(|_| self.layout == Layout::Grouped)?;
        sorted.inputs().pop()
    }

    /// All that decides what it does, but for its input and expressions.
    pub fn fingerprint(&self) -> String {
        format!("python {:?} {} {:x}", self.layout, self.args.len(), self.task.digest)
    }

    pub fn physical(&self, inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = inputs else { return Err(no_input().into()) };
        let (partitions, cores) = (input.output_partitioning().partition_count(), self.task.cores);
        if self.task.description["options"]["barrier"] == true && partitions > cores {
            return Err(Error::unsupported(format_args!(
                "barrier mode over {partitions} partitions, as only {cores} run at once"
            ))
            .into());
        }
        let positions = |fields: &[Column]| {
            fields.iter().map(|field| self.input.schema().index_of_column(field)).try_collect()
        };
        let wiring = Wiring {
            task: Arc::clone(&self.task),
            layout: self.layout,
            args: positions(&self.args)?,
            keys: positions(&self.keys)?,
            schema: Arc::clone(self.schema.inner()),
        };
        Ok(Arc::new(PythonExec::new(Arc::new(wiring), Arc::clone(input))))
    }

    fn with_schema(mut self) -> Result<Self> {
        let made = self.made.iter().zip(self.task.output.iter());
        let made =
            made.map(|(name, field)| Field::new(&name.name, field.data_type.to_arrow(), true));
        let made = DFSchema::try_from(Schema::new(made.collect_vec()))?;
        let schema =
            if self.layout.keeps_input() { self.input.schema().join(&made)? } else { made };
        self.schema = Arc::new(schema);
        Ok(self)
    }
}

fn no_input() -> Error {
    Error::internal("A Python function has no input.")
}

impl PartialOrd for PythonNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.made, &self.input)
            .partial_cmp(&(&other.made, &other.input))
            .filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for PythonNode {
    fn name(&self) -> &str {
        "Python"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.args.iter().chain(&self.keys).cloned().map(Expr::Column).collect()
    }

    /// A function may keep state from row to row, so no filter passes it.
    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.schema.fields().iter().map(|field| field.name().clone()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Python {}({})", self.task.name, self.args.iter().format(", "))
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let input = inputs.pop().ok_or_else(no_input)?;
        let fields: Option<Vec<_>> = exprs.iter().map(|expr| expr.try_as_col().cloned()).collect();
        let mut args =
            fields.ok_or_else(|| Error::internal("A Python node takes only columns."))?;
        let keys = args.split_off(self.args.len().min(args.len()));
        let (task, made, schema) =
            (Arc::clone(&self.task), self.made.clone(), Arc::clone(&self.schema));
        Self { task, layout: self.layout, args, keys, made, input, schema }.with_schema()
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let kept = if self.layout.keeps_input() { self.input.schema().fields().len() } else { 0 };
        Some(vec![outputs.iter().copied().filter(|position| *position < kept).collect()])
    }
}
