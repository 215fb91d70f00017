//! Expressions.

use std::sync::Arc;

use deltawire_types::{DataType, FieldMetadata, Literal, Origin};

use super::{Name, Plan, PlanId, PythonFunction, TableArgument};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Literal),
    /// `DATE '..'` or `TIMESTAMP '..'`, whose value may depend on the session's time zone.
    TypedLiteral {
        data_type: DataType,
        text: String,
    },
    /// A column with any qualifiers before it and any struct fields after it. A bare
    /// `current_date` and the `DEFAULT` keyword arrive as columns too.
    Column {
        name: Name,
        plan_id: Option<PlanId>,
        origin: Origin,
    },
    /// `df.metadataColumn(name)`: a hidden column, even if a visible one has that name.
    MetadataColumn {
        name: Name,
        plan_id: Option<PlanId>,
    },
    /// `*`, `t.*` or `* EXCEPT (..)`.
    Star {
        qualifier: Name,
        except: Vec<Name>,
        plan_id: Option<PlanId>,
    },
    /// `DataFrame.colRegex`: the columns whose names match.
    ColumnPattern {
        qualifier: Name,
        pattern: String,
    },
    /// A position in the select list, from 1: a bare integer in `GROUP BY` or `ORDER BY` of SQL text.
    Ordinal(i64),
    NamedParameter(String),
    /// The `?` of that position in the text, from 0.
    PositionalParameter(usize),
    Alias {
        expr: Box<Expr>,
        name: String,
        metadata: Option<FieldMetadata>,
    },
    /// A name for each column of a generator.
    Aliases {
        expr: Box<Expr>,
        names: Vec<String>,
    },
    Call(Box<Call>),
    /// `name => value`.
    NamedArgument {
        name: String,
        value: Box<Expr>,
    },
    /// In SQL text a parameter hides the column of its name. A DataFrame's does not, and its body
    /// has an [`Expr::LambdaParameter`] for it.
    Lambda {
        parameters: Vec<String>,
        body: Box<Expr>,
        hides_columns: bool,
    },
    /// A parameter of an enclosing lambda, with any struct fields after it.
    LambdaParameter(Name),
    /// `withField` and `dropFields`, applied in order.
    UpdateFields {
        expr: Box<Expr>,
        edits: Vec<FieldEdit>,
    },
    Cast {
        expr: Box<Expr>,
        data_type: DataType,
        null_on_failure: bool,
        origin: Origin,
    },
    /// `expr.field` or `expr[key]`. A field is a string literal.
    Extract {
        expr: Box<Expr>,
        key: Box<Expr>,
        origin: Origin,
    },
    /// `expr:a.b[0]`, with the path as `variant_get` takes it, and its last key.
    VariantPath {
        expr: Box<Expr>,
        path: String,
        name: Option<String>,
    },
    ScalarSubquery(Box<Plan>),
    Exists(Box<Plan>),
    InSubquery {
        values: Vec<Expr>,
        query: Box<Plan>,
    },
    TableArgument(Box<TableArgument>),
}

/// Sets the field at `path`, or without a value drops it.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldEdit {
    pub path: Name,
    pub value: Option<Expr>,
}

/// A function or an operator, named as PySpark names it: `+`, `==` or `=`, `and`, `not`, `negative`,
/// `in`, `between`, `like`, `isnull`, `when` (conditions and values in turn, then any `ELSE`),
/// `struct` for a row in parentheses, `concat` for `||`, `extract` with the field as a string.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    pub name: String,
    /// A function that came with the call, which then has no `name`.
    pub python: Option<Arc<PythonFunction>>,
    pub args: Vec<Expr>,
    pub origin: Origin,
    pub distinct: bool,
    pub ignore_nulls: bool,
    /// `RESPECT NULLS` was written, which is the default but for the functions that collect.
    pub respect_nulls: bool,
    pub filter: Option<Expr>,
    pub within_group: Vec<SortKey>,
    /// The SQL front end replaces named windows with their definitions.
    pub over: Option<Window>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub unit: FrameUnit,
    pub start: FrameBound,
    pub end: FrameBound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameUnit {
    Rows,
    Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound {
    /// Unbounded preceding at the start, unbounded following at the end.
    Unbounded,
    CurrentRow,
    Preceding(Expr),
    /// A negative offset, as DataFrames give, counts backwards.
    Following(Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub expr: Expr,
    pub ascending: bool,
    pub nulls_first: bool,
}

impl Expr {
    pub fn literal(value: impl Into<Literal>) -> Self {
        Self::Literal(value.into())
    }

    pub fn column(name: Name) -> Self {
        Self::Column { name, plan_id: None, origin: Origin::default() }
    }

    pub fn star() -> Self {
        Self::Star { qualifier: Name::new(), except: Vec::new(), plan_id: None }
    }

    pub fn call(name: impl Into<String>, args: Vec<Expr>) -> Self {
        Self::Call(Box::new(Call { name: name.into(), args, ..Call::default() }))
    }

    #[must_use]
    pub fn alias(self, name: impl Into<String>) -> Self {
        Self::Alias { expr: Box::new(self), name: name.into(), metadata: None }
    }
}

impl SortKey {
    /// Spark's default order: ascending, NULL first.
    pub fn ascending(expr: Expr) -> Self {
        Self { expr, ascending: true, nulls_first: true }
    }
}
