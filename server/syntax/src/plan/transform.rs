//! Relations that work on one input as a whole: most of them are a method of `DataFrame`.

use deltawire_types::{Literal, StructType};

use super::{Expr, JoinCriteria, JoinKind, Name, Plan, SortKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub input: Plan,
    pub kind: TransformKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TransformKind {
    Missing(Missing),
    Statistic(Statistic),
    Pivot(Pivot),
    Unpivot(Unpivot),
    /// With no index, the first column gives the new names.
    Transpose {
        index: Option<Expr>,
    },
    Sample(Sample),
    /// Keeps each row with the chance that its stratum has.
    SampleBy {
        stratum: Expr,
        fractions: Vec<(Literal, f64)>,
        seed: Option<i64>,
    },
    AsOfJoin(AsOfJoin),
    NearestJoin(NearestJoin),
    /// `DataFrame.to`.
    ToSchema(StructType),
    /// Changes nothing in a batch.
    Watermark {
        column: String,
        delay: String,
    },
    /// `name` is in upper case.
    Hint {
        name: String,
        args: Vec<Expr>,
    },
    RepartitionByRange {
        partitions: Option<usize>,
        keys: Vec<SortKey>,
    },
    RepartitionById {
        partitions: Option<usize>,
        id: Expr,
    },
    Python(super::PythonRelation),
}

/// `DataFrame.na`. No `columns` means all of them.
#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    /// Fills those of the columns that are of the value's kind.
    Fill { columns: Vec<Name>, value: Literal },
    /// Casts each value to its column's type.
    FillEach(Vec<(Name, Literal)>),
    /// Keeps the rows with `least` values, or else with all.
    Drop { columns: Vec<Name>, least: Option<i32> },
    /// Pairs of old and new value.
    Replace { columns: Vec<Name>, pairs: Vec<(Literal, Literal)> },
}

/// `DataFrame.stat` and `summary`. Columns are as the client wrote them, which names the results.
#[derive(Clone, Debug, PartialEq)]
pub enum Statistic {
    Summary(Vec<String>),
    Crosstab([String; 2]),
    Correlation([String; 2]),
    Covariance([String; 2]),
    Quantiles { columns: Vec<String>, probabilities: Vec<f64>, error: f64 },
    FrequentItems { columns: Vec<String>, support: f64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pivot {
    /// In SQL there are none: the keys are the columns that nothing else here uses.
    pub keys: Option<Vec<Expr>>,
    pub column: Expr,
    /// Constants, perhaps with aliases. If there are none, the column's values are looked up.
    pub values: Vec<Expr>,
    pub aggregates: Vec<Expr>,
}

/// Of `ids` and `groups`, one that is absent is the columns which the other leaves.
#[derive(Clone, Debug, PartialEq)]
pub struct Unpivot {
    pub ids: Option<Vec<Expr>>,
    pub groups: Option<Vec<UnpivotGroup>>,
    pub label_column: String,
    pub value_columns: Vec<String>,
    pub keep_nulls: bool,
}

/// The values of one row of the result.
#[derive(Clone, Debug, PartialEq)]
pub struct UnpivotGroup {
    pub values: Vec<Expr>,
    pub label: Option<String>,
}

/// Keeps the rows whose draw is at least `lower` and below `upper`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub lower: f64,
    pub upper: f64,
    pub with_replacement: bool,
    pub seed: Option<i64>,
    /// Sorts each partition first, so that the parts of a `randomSplit` draw alike.
    pub sorted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AsOfJoin {
    pub right: Plan,
    pub kind: JoinKind,
    pub criteria: JoinCriteria,
    pub left_time: Expr,
    pub right_time: Expr,
    pub tolerance: Option<Expr>,
    pub allow_exact: bool,
    pub direction: AsOfDirection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsOfDirection {
    Backward,
    Forward,
    Nearest,
}

/// Joins each row to the `count` rows of `right` that rank best.
#[derive(Clone, Debug, PartialEq)]
pub struct NearestJoin {
    pub right: Plan,
    pub kind: JoinKind,
    pub rank: Expr,
    pub count: i32,
    pub largest_first: bool,
}

impl NearestJoin {
    /// The largest `count`.
    pub const MOST: i32 = 100_000;
}

impl TransformKind {
    /// The hints that change partitions. Others change nothing.
    pub const PARTITION_HINTS: [&str; 4] =
        ["COALESCE", "REBALANCE", "REPARTITION", "REPARTITION_BY_RANGE"];

    pub fn over(self, input: Plan) -> Plan {
        Plan::Transform(Box::new(Transform { input, kind: self }))
    }
}
