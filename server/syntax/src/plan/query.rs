//! Relations: everything that yields rows.

use arrow::array::RecordBatch;
use deltawire_types::{Options, Origin, StructType};

use super::{
    Command, Expr, HeldRows, Name, Observe, PlanId, SortKey, TableRef, TimeTravel, Transform,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Plan {
    /// One row of no columns: the input of a `SELECT` without `FROM`.
    OneRow,
    /// A common table expression, view or table. `` delta.`/path` `` arrives as a two-part name.
    Table {
        name: Name,
        options: Options,
        time_travel: Option<TimeTravel>,
        origin: Origin,
    },
    /// `spark.read.format(..).load(..)`. With no format, the session's default.
    Source {
        format: Option<String>,
        paths: Vec<String>,
        schema: Option<StructType>,
        options: Options,
    },
    /// `spark.readStream`, around a [`Plan::Table`] or [`Plan::Source`].
    Stream(Box<Plan>),
    Parse(Box<Parse>),
    /// `DeltaTable.forPath` and `forName`, which take nothing but a Delta table.
    DeltaTable(TableRef),
    /// Uploaded rows, in whatever Arrow types the client chose. Columns match `schema` by position.
    Local {
        schema: StructType,
        batches: Vec<RecordBatch>,
    },
    Values(Vec<Vec<Expr>>),
    /// `range(..)`, `table_changes(..)` and others. `spark.range` is `range` with literal arguments.
    TableFunction {
        name: String,
        args: Vec<Expr>,
        origin: Origin,
    },

    /// A SQL query block, or a DataFrame's `select` or `groupBy(..).agg(..)`.
    Select(Box<Select>),
    Filter {
        input: Box<Plan>,
        condition: Expr,
    },
    /// A filter that may hold window functions.
    Qualify {
        input: Box<Plan>,
        condition: Expr,
    },
    Pipe {
        input: Box<Plan>,
        operator: super::PipeOperator,
    },
    Join(Box<Join>),
    /// As the right side of a join, it may refer to the columns of the left.
    Lateral(Box<Plan>),
    LateralView(Box<LateralView>),
    SetOperation(Box<SetOperation>),
    /// With `global` false, only each partition is sorted.
    Sort {
        input: Box<Plan>,
        keys: Vec<SortKey>,
        global: bool,
    },
    Limit {
        input: Box<Plan>,
        limit: Expr,
    },
    Offset {
        input: Box<Plan>,
        offset: Expr,
    },
    Tail {
        input: Box<Plan>,
        limit: usize,
    },
    /// Keeps one row for each value of the named columns, or of all columns if none is named.
    Deduplicate {
        input: Box<Plan>,
        columns: Vec<String>,
        /// Whether a stream forgets a key once the watermark has passed its first row.
        within_watermark: bool,
    },
    Repartition {
        input: Box<Plan>,
        partitions: Option<usize>,
        keys: Vec<Expr>,
        shuffle: bool,
    },
    Transform(Box<Transform>),

    /// Names a relation and, if `columns` is not empty, its columns.
    Alias {
        input: Box<Plan>,
        name: String,
        columns: Vec<String>,
    },
    /// `toDF`: new names for all columns.
    RenameAll {
        input: Box<Plan>,
        names: Vec<String>,
    },
    /// `withColumnsRenamed`: pairs of old and new name, applied in order.
    Rename {
        input: Box<Plan>,
        renames: Vec<(String, String)>,
    },
    /// `withColumns`: each is an [`Expr::Alias`] that replaces the column of its name or is added.
    WithColumns {
        input: Box<Plan>,
        columns: Vec<Expr>,
    },
    Drop {
        input: Box<Plan>,
        columns: Vec<Expr>,
        names: Vec<String>,
    },
    /// The text of `show()` or, with `html`, of a notebook's table. A `truncate` of 0 keeps all.
    Show {
        input: Box<Plan>,
        rows: usize,
        truncate: usize,
        vertical: bool,
        html: bool,
    },

    Observe(Box<Observe>),
    /// A checkpoint.
    Held(HeldRows),

    /// Common table expressions, each visible to the later ones and to `input`.
    With {
        input: Box<Plan>,
        tables: Vec<(String, Plan)>,
    },
    Recursive(Box<super::Recursive>),
    /// SQL text that cannot be parsed without values from the session.
    Text(String),
    /// Values for the parameter markers in `input`.
    Parameters {
        input: Box<Plan>,
        named: Vec<(String, Expr)>,
        positional: Vec<Expr>,
    },
    /// Marks `input` as the DataFrame of that id.
    Tagged {
        input: Box<Plan>,
        id: PlanId,
    },
    Command(Box<Command>),
}

/// Aggregates when it has a `group_by`, or an aggregate function in `items` or `having`.
/// `ORDER BY` is a [`Plan::Sort`] around it. For a DataFrame, `items` starts with the group keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Select {
    pub input: Plan,
    pub items: Vec<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub distinct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupBy {
    /// May be empty, for one group of all rows.
    Keys(Vec<Expr>),
    /// `GROUP BY ALL`.
    All,
    /// `GROUPING SETS`. Front ends spell `ROLLUP` and `CUBE` out with the constructors here.
    Sets {
        /// Keys that were listed apart. They come first in `grouping_id`, and need be in no set.
        keys: Vec<Expr>,
        sets: Vec<Vec<Expr>>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub left: Plan,
    pub right: Plan,
    pub kind: JoinKind,
    pub criteria: JoinCriteria,
}

/// `input LATERAL VIEW [OUTER] function(args) name [AS columns]`.
#[derive(Clone, Debug, PartialEq)]
pub struct LateralView {
    pub input: Plan,
    pub function: String,
    pub args: Vec<Expr>,
    pub outer: bool,
    pub name: String,
    pub columns: Vec<String>,
}

/// A cross join is an inner join with no criteria.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JoinCriteria {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SetOperation {
    pub left: Plan,
    pub right: Plan,
    pub kind: SetKind,
    pub all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Union,
    UnionByName { allow_missing: bool },
    Intersect,
    Except,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainMode {
    Simple,
    Extended,
    Cost,
    Formatted,
}

impl Plan {
    /// `SELECT items FROM input`.
    pub fn select(input: Plan, items: Vec<Expr>) -> Self {
        Self::Select(Box::new(Select {
            input,
            items,
            group_by: None,
            having: None,
            distinct: false,
        }))
    }

    /// The table or view of that name, as it is now.
    pub fn table(name: &[String]) -> Self {
        let (options, origin) = Default::default();
        Self::Table { name: name.to_vec(), options, time_travel: None, origin }
    }

    /// The command that this plan is, under any tags, parameters and common table expressions.
    pub fn as_command(&self) -> Option<&Command> {
        match self {
            Self::Command(command) => Some(command),
            Self::Tagged { input, .. }
            | Self::Parameters { input, .. }
            | Self::With { input, .. } => input.as_command(),
            _ => None,
        }
    }
}

impl From<Command> for Plan {
    fn from(command: Command) -> Self {
        Self::Command(Box::new(command))
    }
}

impl GroupBy {
    /// The most keys that `CUBE` takes, as it makes a set for each subset of them.
    pub const MAX_CUBE_KEYS: usize = 12;

    pub fn sets(sets: Vec<Vec<Expr>>) -> Self {
        Self::Sets { keys: Vec::new(), sets }
    }

    /// Each element of `keys` is one key, or several that stand together in parentheses.
    pub fn rollup(keys: &[Vec<Expr>]) -> Vec<Vec<Expr>> {
        (0..=keys.len()).rev().map(|count| keys[..count].concat()).collect()
    }

    pub fn cube(keys: &[Vec<Expr>]) -> deltawire_types::Result<Vec<Vec<Expr>>> {
        if keys.len() > Self::MAX_CUBE_KEYS {
            return Err(deltawire_types::Error::unsupported(format_args!(
                "CUBE of more than {} keys",
                Self::MAX_CUBE_KEYS
            )));
        }
        Ok(keys.iter().rev().fold(vec![Vec::new()], |sets, key| {
            sets.iter()
                .map(|set| [key.as_slice(), set].concat())
                .chain(sets.iter().cloned())
                .collect()
        }))
    }
}

/// `spark.read.csv(frame)` and `spark.read.json(frame)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parse {
    pub input: Plan,
    /// `csv` or `json`.
    pub format: &'static str,
    pub schema: Option<StructType>,
    pub options: Options,
}
