//! One call of a function while it is resolved: its arguments, and the checks on them.

use std::fmt::Display;

use deltawire_types::{DataType, Error, Literal, Result, ScalarValue, quote_name};
use itertools::Itertools;

use crate::cast::cast_in;
use crate::coercion::{casts_implicitly, promoted_operands, widest_type};
use crate::footprint::check_type_size;
use crate::names::call_name;
use crate::registry::{self, Form, Function, MANY};
use crate::statement::check_interrupt;
use crate::{Context, Mode, Settings, Typed, collation, errors, literal_name};

/// Resolves a scalar function or an operator.
pub fn call(ctx: &Context, name: &str, args: Vec<Typed>) -> Result<Typed> {
    check_interrupt()?;
    collation::govern(Call::new(ctx, name, args)?, |call| match call.function.form {
        Form::Fixed { params, result } => call.expect_all(params)?.finish(result.data_type()),
        Form::Custom(resolve) => resolve(call),
        _ => Err(Error::internal(format!("{name} is not a scalar function."))),
    })
}

/// What a parameter takes. Other types are cast to it where Spark does so implicitly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Param {
    Bool,
    Int,
    Long,
    Double,
    Str,
    Binary,
    Date,
    Timestamp,
    /// Any number as it is; anything else as a `DOUBLE`.
    Numeric,
    /// Either kind of timestamp as it is; anything else as a `TIMESTAMP`.
    AnyTimestamp,
    /// `BINARY` as it is; anything else as a `STRING`.
    StrOrBinary,
}

impl Param {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Integer,
            Self::Long => DataType::Long,
            Self::Double | Self::Numeric => DataType::Double,
            Self::Str | Self::StrOrBinary => DataType::String,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date,
            Self::Timestamp | Self::AnyTimestamp => DataType::Timestamp,
        }
    }

    fn keeps(self, data_type: &DataType) -> bool {
        match self {
            Self::Numeric => data_type.is_numeric(),
            Self::AnyTimestamp => *data_type == DataType::TimestampNtz,
            Self::Str => matches!(data_type, DataType::Collated(_)),
            Self::StrOrBinary => *data_type == DataType::Binary,
            _ => false,
        }
    }
}

pub(crate) struct Call<'a> {
    pub ctx: &'a Context,
    /// The name as it was called, which may be an alias.
    pub name: &'a str,
    pub function: &'static Function,
    pub args: Vec<Typed>,
    pub mode: Mode,
}

impl<'a> Call<'a> {
    pub fn new(ctx: &'a Context, name: &'a str, args: Vec<Typed>) -> Result<Self> {
        let function = registry::find(name)
            .filter(|function| !matches!(function.form, Form::Internal))
            .ok_or_else(|| errors::unknown_function(name))?;
        let mode = if name.starts_with("try_") { Mode::Try } else { ctx.settings().mode };
        let call = Self { ctx, name, function, args, mode };
        match (*function.arity.start(), *function.arity.end()) {
            _ if function.arity.contains(&call.args.len()) => Ok(call),
            (least, MANY) => Err(call.wrong_count(format_args!("at least {least}"))),
            (least, most) => Err(call.wrong_count((least..=most).join(" or "))),
        }
    }

    pub fn settings(&self) -> Settings {
        self.ctx.settings_in(self.mode)
    }

    /// The type of an argument; `VOID` for one that was left out.
    pub fn data_type(&self, index: usize) -> &DataType {
        self.args.get(index).map_or(&DataType::Null, |arg| &arg.data_type)
    }

    pub fn any_nullable(&self) -> bool {
        self.args.iter().any(|arg| arg.nullable)
    }

    /// Casts an argument, if it is there.
    pub fn cast(mut self, index: usize, to: &DataType) -> Result<Self> {
        let settings = self.settings();
        if let Some(arg) = self.args.get_mut(index) {
            let value = std::mem::replace(arg, Typed::literal(Literal::NULL));
            *arg = cast_in(self.ctx, settings, value, to)?;
        }
        Ok(self)
    }

    pub fn cast_all(self, to: &DataType) -> Result<Self> {
        (0..self.args.len()).try_fold(self, |call, index| call.cast(index, to))
    }

    pub fn expect(self, index: usize, param: Param) -> Result<Self> {
        let (from, to) = (self.data_type(index), param.data_type());
        if param.keeps(from) {
            Ok(self)
        } else if casts_implicitly(self.ctx, from, &to) {
            self.cast(index, &to)
        } else if param == Param::Numeric {
            Err(self.wrong_type(index, "NUMERIC"))
        } else {
            Err(self.wrong_type(index, to))
        }
    }

    pub fn expect_all(self, params: &[Param]) -> Result<Self> {
        params.iter().enumerate().try_fold(self, |call, (index, param)| call.expect(index, *param))
    }

    pub fn expect_each(self, param: Param) -> Result<Self> {
        (0..self.args.len()).try_fold(self, |call, index| call.expect(index, param))
    }

    /// Casts the arguments at `indices` to the type that they have in common, and gives that too.
    pub fn unify(
        self,
        indices: impl Iterator<Item = usize> + Clone,
        condition: &'static str,
    ) -> Result<(Self, DataType)> {
        let types = indices.clone().map(|index| self.data_type(index)).collect_vec();
        let common = widest_type(self.ctx, &types).ok_or_else(|| {
            let types = types.iter().map(errors::quoted).join(", ");
            self.mismatch(condition, format_args!("its values have no common type: {types}"))
                .with("functionName", quote_name(self.name))
                .with("dataType", format_args!("[{types}]"))
        })?;
        let call = indices.into_iter().try_fold(self, |call, index| call.cast(index, &common))?;
        Ok((call, common))
    }

    pub fn unify_all(self) -> Result<(Self, DataType)> {
        let count = self.args.len();
        self.unify(0..count, errors::DIFFERENT_TYPES)
    }

    pub fn require_ordering(&self, data_type: &DataType) -> Result<()> {
        let unordered = |part: &DataType| {
            matches!(part, DataType::Map { .. } | DataType::Variant | DataType::CalendarInterval)
        };
        if !data_type.contains(&unordered) {
            return Ok(());
        }
        let problem = format_args!("values of type {data_type} have no order");
        Err(self
            .mismatch("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", problem)
            .with("functionName", quote_name(self.name))
            .with("dataType", errors::quoted(data_type)))
    }

    /// The value of an argument that must not depend on the row, if it is there.
    pub fn constant(&self, index: usize, parameter: &str) -> Result<Option<ScalarValue>> {
        let Some(arg) = self.args.get(index) else { return Ok(None) };
        arg.constant()?.map(Some).ok_or_else(|| {
            let problem = format_args!("`{parameter}` must be a constant");
            self.mismatch("DATATYPE_MISMATCH.NON_FOLDABLE_INPUT", problem)
                .with("inputName", quote_name(parameter))
                .with("inputType", errors::quoted(&arg.data_type))
                .with("inputExpr", errors::quoted(self.describe(arg)))
        })
    }

    /// The function's own kernel over the arguments as they now are.
    pub fn finish(self, result: DataType) -> Result<Typed> {
        let function = self.function;
        self.finish_with(function, result)
    }

    /// Like `finish`, for a result that has the type of the first argument.
    pub fn finish_alike(self) -> Result<Typed> {
        let result = self.data_type(0).clone();
        self.finish(result)
    }

    pub fn finish_with(self, function: &'static Function, result: DataType) -> Result<Typed> {
        check_type_size(&result)?;
        Ok(function.apply(self.settings(), self.args, result))
    }

    pub fn into_args<const N: usize>(self) -> Result<[Typed; N]> {
        self.args.try_into().map_err(|_| Error::internal("A call has the wrong argument count."))
    }

    pub fn mismatch(&self, condition: &'static str, problem: impl Display) -> Error {
        let args = self.args.iter().map(|arg| self.describe(arg)).collect_vec();
        let sql = errors::quoted(call_name(self.name, &args, false));
        Error::analysis(condition, "42K09", format!("{sql} is not valid: {problem}."))
            .with("sqlExpr", sql)
    }

    pub fn wrong_type(&self, index: usize, required: impl Display) -> Error {
        let (position, found) = (index + 1, self.data_type(index));
        let problem = format_args!("argument {position} must be {required}, but is {found}");
        let input = self.args.get(index).map(|arg| self.describe(arg)).unwrap_or_default();
        let ordinal = ["first", "second", "third"].get(index);
        self.mismatch("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", problem)
            .with("paramIndex", ordinal.map_or(format!("{position}th"), |word| (*word).into()))
            .with("requiredType", errors::quoted(&required))
            .with("inputSql", errors::quoted(input))
            .with("inputType", errors::quoted(found))
    }

    pub fn different_operands(&self) -> Error {
        let (left, right) = (self.data_type(0), self.data_type(1));
        let problem = format_args!("{left} and {right} do not go together");
        self.mismatch("DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES", problem)
            .with("left", errors::quoted(left))
            .with("right", errors::quoted(right))
    }

    /// For an operator whose operands are not both of the `required` kind.
    pub fn wrong_operands(&self, required: &str) -> Error {
        let Some(found) = promoted_operands(self.ctx, self.data_type(0), self.data_type(1)) else {
            return self.different_operands();
        };
        let problem = format_args!("its operands must be {required}, but are {found}");
        self.mismatch("DATATYPE_MISMATCH.BINARY_OP_WRONG_TYPE", problem)
            .with("inputType", errors::quoted(required))
            .with("actualDataType", errors::quoted(found))
    }

    pub fn wrong_count(&self, expected: impl Display) -> Error {
        let (name, actual) = (quote_name(self.name), self.args.len());
        let message = format!("{name} takes {expected} argument(s), but was given {actual}.");
        Error::analysis("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", "42605", message)
            .with("functionName", name)
            .with("expectedNum", expected)
            .with("actualNum", actual)
    }

    /// Columns have only internal names here, so anything but a literal is shown by its type.
    fn describe(&self, arg: &Typed) -> String {
        let data_type = arg.data_type.clone();
        match arg.as_literal() {
            Some(value) => literal_name(self.ctx, &Literal { value: value.clone(), data_type }),
            None => format!("<{data_type}>"),
        }
    }
}
