//! Aggregate and window functions.

mod basic;
mod bitmap;
mod cardinality;
mod checked_sum;
mod distinct;
mod edged;
mod extreme;
mod fold;
mod framed;
mod histogram;
mod listagg;
mod measure;
mod metered;
mod mode;
mod moments;
mod ordering;
mod packed;
mod parameter;
mod percentile;
mod portable;
mod quantile_summary;
mod ranking;
mod regression;
mod sum;
mod top;

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    AggregateUDF, Expr, SortExpr, WindowFrame, WindowFunctionDefinition,
};
use deltawire_types::{DataType, Error, Result, quote_name};

use self::distinct::Distinct;
pub use self::edged::Edges;
use self::fold::{Fold, Folded};
pub use self::ordering::in_order;
pub(crate) use self::parameter::out_of_range;
use self::parameter::{null_parameter, require_integral, whole_parameter};
pub use self::portable::{PortableAggregate, PortableWindow};
use crate::call::Call;
use crate::collation::govern;
use crate::guard::{can_fail, case};
use crate::registry::{Form, Function};
use crate::{Context, Typed};

pub(crate) static FAMILIES: &[&[Function]] = &[
    basic::FUNCTIONS,
    bitmap::FUNCTIONS,
    cardinality::FUNCTIONS,
    extreme::FUNCTIONS,
    histogram::FUNCTIONS,
    listagg::FUNCTIONS,
    measure::FUNCTIONS,
    mode::FUNCTIONS,
    moments::FUNCTIONS,
    percentile::FUNCTIONS,
    quantile_summary::FUNCTIONS,
    ranking::FUNCTIONS,
    regression::FUNCTIONS,
    sum::FUNCTIONS,
];

#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    pub distinct: bool,
    pub ignore_nulls: bool,
    pub respect_nulls: bool,
    pub filter: Option<Expr>,
    pub within_group: Vec<(Typed, SortOptions)>,
    /// Over a window, these stand in for the offsets of a `RANGE` frame.
    pub edges: Option<Edges>,
}

#[derive(Clone, Debug)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortExpr>,
    pub frame: WindowFrame,
}

/// The result may be a scalar expression around one or more `Expr::AggregateFunction`s.
pub fn aggregate(
    ctx: &Context,
    name: &str,
    args: Vec<Typed>,
    modifiers: Modifiers,
) -> Result<Typed> {
    resolve(Call::new(ctx, name, args)?, Scope { modifiers, over: None })
}

/// The result may be a scalar expression around one or more `Expr::WindowFunction`s.
pub fn window(
    ctx: &Context,
    name: &str,
    args: Vec<Typed>,
    modifiers: Modifiers,
    over: Over,
) -> Result<Typed> {
    if modifiers.distinct {
        let message = format!("{} cannot be DISTINCT over a window.", quote_name(name));
        return Err(Error::analysis("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "0A000", message));
    }
    resolve(Call::new(ctx, name, args)?, Scope { modifiers, over: Some(over) })
}

/// The rows that a function sees.
#[derive(Clone)]
pub(crate) struct Scope {
    modifiers: Modifiers,
    over: Option<Over>,
}

fn resolve(call: Call, scope: Scope) -> Result<Typed> {
    const SKIP_NULLS: [&str; 6] = ["first", "last", "any_value", "lag", "lead", "nth_value"];
    let name = quote_name(call.name);
    let no_clause = |clause: &str| {
        let condition = "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX";
        Err(Error::analysis(condition, "42000", format!("{name} does not take {clause}."))
            .with("prettyName", &name)
            .with("syntax", clause))
    };
    let skips_nulls =
        SKIP_NULLS.contains(&call.function.name) || call.function.name.starts_with("collect_");
    let takes_order = ordering::TAKE_WITHIN_GROUP.contains(&call.function.name);
    match (call.function.form, &scope.over) {
        _ if !scope.modifiers.within_group.is_empty() && !takes_order => {
            no_clause("WITHIN GROUP (ORDER BY ...)")
        }
        _ if scope.modifiers.ignore_nulls && !skips_nulls => no_clause("IGNORE NULLS"),
        (Form::Aggregate(resolve), None) => govern(call, |call| resolve(call, scope)),
        (Form::Aggregate(resolve), Some(_)) => {
            let result = govern(call, |call| resolve(call, scope))?;
            if !result.data_type.is_nested() {
                return Ok(result);
            }
            Ok(Typed { expr: metered::metered(result.expr)?, ..result })
        }
        (Form::Window(_), None) => {
            let message = format!("{name} needs an OVER clause.");
            Err(Error::analysis("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "42601", message)
                .with("funcName", name))
        }
        (Form::Window(_), _) if scope.modifiers.filter.is_some() => no_clause("FILTER"),
        (Form::Window(_), Some(over)) if over.order_by.is_empty() => {
            let message = format!("{name} needs a window with ORDER BY.");
            Err(Error::analysis("WINDOW_FUNCTION_FRAME_NOT_ORDERED", "42601", message)
                .with("wf_name", name))
        }
        (Form::Window(resolve), _) => govern(call, |call| resolve(call, scope)),
        _ => {
            let message = format!("{name} is neither an aggregate nor a window function.");
            Err(Error::analysis("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", message))
        }
    }
}

impl Scope {
    /// Applies an aggregate that can take rows back exactly when a frame slides.
    fn apply(&self, function: Arc<AggregateUDF>, args: Vec<Expr>) -> Expr {
        if self.over.is_some() {
            return self.apply_window(function.into(), args);
        }
        let (distinct, filter) = (self.modifiers.distinct, self.modifiers.filter.clone());
        // DataFusion computes the arguments of every row, also of those that the filter drops.
        let guarded = |arg: Expr| match &filter {
            Some(filter) if arg.any_column_refs() && can_fail(&arg) => {
                case(vec![(filter.clone(), arg)], None)
            }
            _ => arg,
        };
        Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            args.into_iter().map(guarded).collect(),
            distinct,
            filter.map(Box::new),
            Vec::new(),
            self.null_treatment(),
        ))
    }

    /// Applies an aggregate that must start afresh for each sliding frame.
    pub fn apply_afresh(&self, function: Arc<AggregateUDF>, args: Vec<Expr>) -> Expr {
        let slides = self.over.as_ref().is_some_and(|over| !over.frame.is_ever_expanding());
        self.apply(if slides { framed::framed(function) } else { function }, args)
    }

    fn fold(&self, fold: impl Fold, args: Vec<Typed>, result: DataType) -> Typed {
        let (args, types) = args.into_iter().map(|arg| (arg.expr, arg.data_type)).unzip();
        let function = match self.modifiers.distinct {
            true => Folded::udf(Distinct { inner: fold, args: types }, result.clone()),
            false => Folded::udf(fold, result.clone()),
        };
        nullable(self.clone().without_distinct().apply_afresh(function, args), result)
    }

    fn apply_window(&self, function: WindowFunctionDefinition, args: Vec<Expr>) -> Expr {
        let mut filter = self.modifiers.filter.clone();
        let (function, args) = match self.modifiers.edges.clone() {
            Some(edges) => edged::edged(function, args, edges, filter.take()),
            None => (function, args),
        };
        let mut window = WindowFunction::new(function, args);
        if let Some(over) = self.over.clone() {
            window.params.partition_by = over.partition_by;
            window.params.order_by = over.order_by;
            window.params.window_frame = over.frame;
        }
        window.params.filter = filter.map(Box::new);
        window.params.null_treatment = self.null_treatment();
        window.into()
    }

    fn null_treatment(&self) -> Option<NullTreatment> {
        self.modifiers.ignore_nulls.then_some(NullTreatment::IgnoreNulls)
    }

    /// For functions to which a repeated value makes no difference.
    pub fn without_distinct(mut self) -> Self {
        self.modifiers.distinct = false;
        self
    }

    /// The argument as DISTINCT must compare it.
    fn keyed(&self, value: Typed) -> Typed {
        if self.modifiers.distinct { crate::normalize_key(value) } else { value }
    }
}

fn nullable(expr: Expr, data_type: DataType) -> Typed {
    Typed::new(expr, data_type, true)
}

/// Takes a last argument that says whether to skip NULLs.
fn ignore_nulls_argument(call: &mut Call, index: usize, scope: &mut Scope) -> Result<()> {
    match call.constant(index, "ignoreNulls")? {
        None => {}
        Some(deltawire_types::ScalarValue::Boolean(Some(ignore))) => {
            scope.modifiers.ignore_nulls |= ignore;
        }
        Some(_) => return Err(call.wrong_type(index, DataType::Boolean)),
    }
    call.args.truncate(index);
    Ok(())
}
