//! The logical node.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore,
};
use deltawire_types::Error;
use itertools::Itertools;

use crate::streaming::Tap;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    pub keys: Vec<SortExpr>,
    input: LogicalPlan,
    schema: DFSchemaRef,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Action {
    /// Changes nothing, and lets no filter, limit or sort pass.
    Pin,
    /// Joins neighbouring partitions, until there are at most this many.
    Coalesce(usize),
    /// Sorts each partition by the keys.
    Sort,
    Shuffle(Shuffle),
    /// Adds a field of this name, which counts the rows of all partitions from 0.
    Number(String),
    /// Samples with replacement. `mean` holds the bits of the mean number of copies of a row.
    Resample {
        mean: u64,
        seed: i64,
    },
    /// Shows a stream's rows to the tap, with the one key as their event time.
    Tap(Tap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Shuffle {
    pub scheme: Scheme,
    pub buckets: usize,
    /// Neighbouring buckets are joined by their size into this many partitions.
    pub joined_into: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum Scheme {
    InTurn,
    /// The one key is an `INT`, whose remainder is the bucket.
    ByNumber,
    ByRange,
}

impl Step {
    pub fn plan(action: Action, keys: Vec<SortExpr>, input: LogicalPlan) -> Result<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(Self::new(action, keys, input)?) }))
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(extension) = plan else { return None };
        extension.node.as_any().downcast_ref()
    }

    /// Whether `plan` is a step whose result depends on the order in which its rows arrive.
    pub fn draws(plan: &LogicalPlan) -> bool {
        Self::of(plan).is_some_and(|step| matches!(step.action, Action::Resample { .. }))
    }

    fn new(action: Action, keys: Vec<SortExpr>, input: LogicalPlan) -> Result<Self> {
        let schema = match &action {
            Action::Number(name) => {
                let number = Schema::new(vec![Field::new(name, DataType::Int64, false)]);
                Arc::new(input.schema().join(&DFSchema::try_from(number)?)?)
            }
            _ => Arc::clone(input.schema()),
        };
        Ok(Self { action, keys, input, schema })
    }
}

impl PartialOrd for Step {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.action, &self.keys, &self.input)
            .partial_cmp(&(&other.action, &other.keys, &other.input))
            .filter(|order| order.is_ne() || self == other)
    }
}

impl UserDefinedLogicalNodeCore for Step {
    fn name(&self) -> &str {
        "Step"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys.iter().map(|key| key.expr.clone()).collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        match self.action {
            Action::Coalesce(_) | Action::Sort | Action::Shuffle(_) => HashSet::new(),
            // As in Spark, a watermark sees only the rows that later filters on other columns keep.
            Action::Tap(_) if !self.keys.is_empty() => {
                let columns = self.keys.iter().flat_map(|key| key.expr.column_refs());
                columns.map(|column| column.name.clone()).collect()
            }
            _ => self.schema.fields().iter().map(|field| field.name().clone()).collect(),
        }
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.action, self.keys.iter().format(", "))
    }

    fn with_exprs_and_inputs(
        &self,
        exprs: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| Error::internal("A step has no input."))?;
        let keys = self.keys.iter().zip(exprs).map(|(key, expr)| key.with_expr(expr)).collect();
        Self::new(self.action.clone(), keys, input)
    }

    fn necessary_children_exprs(&self, outputs: &[usize]) -> Option<Vec<Vec<usize>>> {
        let width = self.input.schema().fields().len();
        Some(vec![outputs.iter().copied().filter(|position| *position < width).collect()])
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pin => f.write_str("KeepPartitions"),
            Self::Coalesce(count) => write!(f, "Coalesce {count}"),
            Self::Sort => f.write_str("SortWithinPartitions"),
            Self::Shuffle(Shuffle { scheme, buckets, joined_into }) => {
                write!(f, "Exchange {scheme:?} {buckets}")?;
                joined_into.map_or(Ok(()), |count| write!(f, " into {count}"))
            }
            Self::Tap(tap) => tap.fmt(f),
            Self::Number(name) => write!(f, "NumberRows {name}"),
            Self::Resample { mean, seed } => {
                write!(f, "SampleWithReplacement {} seed={seed}", f64::from_bits(*mean))
            }
        }
    }
}
