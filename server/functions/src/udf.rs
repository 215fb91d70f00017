//! Turns a kernel into a DataFusion function.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType as Arrow;
use datafusion::common::Result as DataFusionResult;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use deltawire_types::{DataType, Error, Origin, Result, ScalarValue, conform};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::input::{Input, Memory, put};
use crate::registry::{self, Function};
use crate::statement::{afford, making};
use crate::{TimeZone, Typed};

const FEW_ARGUMENTS: usize = 3;

/// What becomes of a value that is malformed or out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// An error.
    Ansi,
    /// Integers wrap, and most else is NULL.
    Legacy,
    /// NULL wherever `Ansi` has an error.
    Try,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Mode,
    pub zone: TimeZone,
}

/// All that a scalar function depends on. Equal bindings make equal functions, in any process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    #[serde(deserialize_with = "registered")]
    pub name: Name,
    pub args: Vec<DataType>,
    pub result: DataType,
    pub settings: Settings,
    /// What to raise, where the caller chooses that.
    pub error: Option<Error>,
}

/// Under another name, serde does not try to borrow it from the input.
type Name = &'static str;

fn registered<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    let name = String::deserialize(deserializer)?;
    let unknown = || serde::de::Error::custom(format_args!("there is no kernel named {name}"));
    registry::find(&name).map(|function| function.name).ok_or_else(unknown)
}

impl Mode {
    /// The outcome of a row that has no right value.
    pub(crate) fn fail<T>(self, error: impl FnOnce() -> Error) -> Result<Option<T>> {
        if self == Self::Ansi { Err(error()) } else { Ok(None) }
    }

    pub(crate) fn check<T>(
        self,
        value: Option<T>,
        error: impl FnOnce() -> Error,
    ) -> Result<Option<T>> {
        if value.is_some() { Ok(value) } else { self.fail(error) }
    }

    /// For faults that are errors even without ANSI mode.
    pub(crate) fn strict(self) -> Self {
        if self == Self::Try { self } else { Self::Ansi }
    }
}

impl Settings {
    /// For kernels that read neither setting.
    pub(crate) const NONE: Self = Self { mode: Mode::Ansi, zone: TimeZone::UTC };
}

impl Binding {
    /// The binding of one of this crate's functions.
    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref::<Udf>().map(|udf| &udf.binding)
    }

    /// The function says `origin` when it raises.
    pub fn to_udf(self, origin: Origin) -> Result<ScalarUDF> {
        let function = registry::find(self.name)
            .ok_or_else(|| Error::internal(format!("There is no kernel named {}.", self.name)))?;
        Ok(Udf { origin, ..Udf::new(function, self) }.into())
    }
}

impl Function {
    /// This function's kernel over `args`, which must have the types that it reads.
    pub fn apply(&'static self, settings: Settings, args: Vec<Typed>, result: DataType) -> Typed {
        self.apply_raising(settings, args, result, None)
    }

    pub fn apply_raising(
        &'static self,
        settings: Settings,
        args: Vec<Typed>,
        result: DataType,
        error: Option<Error>,
    ) -> Typed {
        let nullable =
            self.nullable || settings.mode == Mode::Try || args.iter().any(|arg| arg.nullable);
        let (exprs, args) = args.into_iter().map(|arg| (arg.expr, arg.data_type)).unzip();
        let binding = Binding { name: self.name, args, result: result.clone(), settings, error };
        let udf = Arc::new(Udf::new(self, binding).into());
        Typed::new(Expr::ScalarFunction(ScalarFunction::new_udf(udf, exprs)), result, nullable)
    }
}

/// Where the call of one of this crate's functions stands in the request.
pub fn origin_of(udf: &ScalarUDF) -> Option<&Origin> {
    udf.inner().downcast_ref::<Udf>().map(|udf| &udf.origin)
}

pub(crate) fn function_of(udf: &ScalarUDF) -> Option<&'static Function> {
    udf.inner().downcast_ref::<Udf>().map(|udf| udf.function)
}

/// Whether `udf` itself may raise on some row.
pub(crate) fn can_fail(udf: &ScalarUDF) -> bool {
    udf.inner().downcast_ref::<Udf>().is_some_and(|udf| (udf.function.can_fail)(&udf.binding))
}

/// Has the kernels that one call or cast resolved to say `origin` when they raise. They are the
/// top few nodes of `expr`, above the arguments, whose kernels have their own.
pub fn locate(expr: Expr, origin: &Origin) -> Result<Expr> {
    fn within(levels: usize, mut expr: Expr, origin: &Origin) -> DataFusionResult<Expr> {
        if let Expr::ScalarFunction(call) = &mut expr
            && let Some(udf) = call.func.inner().downcast_ref::<Udf>()
        {
            if udf.origin.place().is_some() {
                return Ok(expr);
            }
            if can_fail(&call.func) {
                let fresh = Udf::new(udf.function, udf.binding.clone());
                call.func = Arc::new(Udf { origin: origin.clone(), ..fresh }.into());
            }
        }
        let Some(levels) = levels.checked_sub(1) else { return Ok(expr) };
        Ok(expr.map_children(|child| within(levels, child, origin).map(Transformed::yes))?.data)
    }
    Ok(within(2, expr, origin)?)
}

#[derive(Debug)]
struct Udf {
    function: &'static Function,
    binding: Binding,
    signature: Signature,
    result: Arrow,
    memory: Memory,
    /// How its calls' names begin.
    head: OnceLock<String>,
    origin: Origin,
}

impl Udf {
    fn new(function: &'static Function, binding: Binding) -> Self {
        let volatility =
            if function.volatile { Volatility::Volatile } else { Volatility::Immutable };
        let signature = match binding.args.len() {
            0 => Signature::nullary(volatility),
            count => Signature::any(count, volatility),
        };
        let result = binding.result.to_arrow();
        Self {
            function,
            binding,
            signature,
            result,
            memory: Memory::default(),
            head: OnceLock::new(),
            origin: Origin::default(),
        }
    }

    /// The calls of a chain share one buffer, or each would copy the names of all below it.
    fn write_name(&self, out: &mut String, args: &[Expr]) {
        out.push_str(self.head.get_or_init(|| {
            let Binding { name, args: types, result, settings, .. } = &self.binding;
            let collated = types.iter().filter(|it| it.is_collated());
            let collated = collated.map(|it| format!(", {it}")).join("");
            format!("{name}<{result}, {:?}{collated}>(", settings.mode)
        }));
        for (position, arg) in args.iter().enumerate() {
            out.push_str(if position > 0 { ", " } else { "" });
            match arg {
                Expr::ScalarFunction(call) => match call.func.inner().downcast_ref::<Self>() {
                    Some(udf) => udf.write_name(out, &call.args),
                    None => put!(out, "{}", arg.schema_name()),
                },
                _ => put!(out, "{}", arg.schema_name()),
            }
        }
        out.push(')');
    }
}

impl PartialEq for Udf {
    fn eq(&self, other: &Self) -> bool {
        self.binding == other.binding
    }
}

impl Eq for Udf {}

impl Hash for Udf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Binding { name, args, result, settings, error: _ } = &self.binding;
        (name, args, result, settings).hash(state);
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        self.binding.name
    }

    /// DataFusion tells expressions apart by this name, so it includes what the arguments do not.
    fn schema_name(&self, args: &[Expr]) -> DataFusionResult<String> {
        let mut name = String::new();
        self.write_name(&mut name, args);
        Ok(name)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[Arrow]) -> DataFusionResult<Arrow> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let kernel = self.function.kernel.ok_or_else(|| {
            Error::internal(format!("The function {} has no kernel.", self.binding.name))
        })?;
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(&self.result)));
        }
        let constant = !self.function.volatile
            && call.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let rows = if constant { 1 } else { call.number_rows };
        let args = call.args.into_iter().map(|arg| arg.into_array(1)).try_collect()?;
        let input = Input::new(&self.binding, &self.result, &self.memory, args, rows);
        let output = making(constant, || {
            // Such a call may be given one large value many times, and copy each.
            if self.result.is_nested() && input.count() > FEW_ARGUMENTS {
                afford(input.copied_bytes())?;
            }
            conform(&kernel(&input)?, &self.result)
        });
        let output = output.map_err(|error| error.at(&self.origin))?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&output, 0)?)
        } else {
            ColumnarValue::Array(output)
        })
    }
}
