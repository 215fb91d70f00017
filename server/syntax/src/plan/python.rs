//! Functions that a client wrote in Python, and the relations that run them.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use deltawire_types::DataType;

use super::{Expr, Plan, SortKey};

/// Code that only a worker can open.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Pickled {
    pub command: Bytes,
    /// The client's, such as `3.11`. A pickled function runs on no other.
    pub python_version: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PythonFunction {
    pub name: String,
    pub pickled: Pickled,
    pub shape: PythonShape,
    pub values: PythonValues,
    /// `None` for a table function whose `analyze` decides it.
    pub result: Option<DataType>,
    pub is_deterministic: bool,
}

/// What a function is called with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PythonShape {
    /// Gives a value for each row.
    Scalar,
    /// The same, from an iterator of batches.
    ScalarIterator,
    /// Gives a value for each group.
    Aggregate,
    AggregateIterator,
    /// Gives any rows for each partition.
    Map,
    /// Gives any rows for each group.
    Groups,
    GroupsIterator,
    Cogroups,
    Table,
}

/// The form in which a function takes and gives values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PythonValues {
    /// Python's own. A result of another type than was declared is NULL.
    Objects,
    /// Python's own. Arrow converts a result to the declared type.
    ObjectsByArrow,
    Pandas,
    Arrow,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PythonRelation {
    /// `mapInPandas` and `mapInArrow`. With `is_barrier`, all partitions must run at once.
    Map { function: Arc<PythonFunction>, is_barrier: bool },
    /// `applyInPandas` and `applyInArrow`. A cogroup has a second input with keys of its own.
    Groups { function: Arc<PythonFunction>, keys: Vec<Expr>, other: Option<(Plan, Vec<Expr>)> },
    /// A table function, whose input is [`Plan::OneRow`].
    Table { function: Arc<PythonFunction>, args: Vec<Expr> },
}

/// `TABLE(..)` as the argument of a table function.
#[derive(Clone, Debug, PartialEq)]
pub struct TableArgument {
    pub query: Plan,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub is_single_partition: bool,
}

impl PythonShape {
    pub fn is_aggregate(self) -> bool {
        matches!(self, Self::Aggregate | Self::AggregateIterator)
    }

    /// Whether it is called in an expression.
    pub fn gives_values(self) -> bool {
        self.is_aggregate() || matches!(self, Self::Scalar | Self::ScalarIterator)
    }
}

/// Plans are shown and logged, and a closure may hold secrets.
impl fmt::Debug for Pickled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes for Python {}", self.command.len(), self.python_version)
    }
}
