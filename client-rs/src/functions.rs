//! Columns, values and common functions. [`call`] reaches every other function by its SQL name.
//!
//! ```
//! use deltawire_client::functions::{call, col, lit, round, when};
//!
//! let band = when(col("price").lt(50), "cheap").otherwise("dear");
//! let price = round("price", 1);
//! let padded = call("lpad", [col("brand"), lit(12), lit(".")]);
//! ```

use deltawire_proto::spark::connect::expression::{self as proto, ExprType};

use crate::{Column, IntoColumn, IntoExpr, When};

/// A column by its name, such as `price`, `events.price`, `` `odd name` `` or `*`.
pub fn col(name: &str) -> Column {
    Column::named(name, None)
}

/// A constant.
pub fn lit(value: impl Into<Column>) -> Column {
    value.into()
}

/// NULL.
pub fn null() -> Column {
    crate::literal::null()
}

/// An expression as SQL text.
pub fn expr(sql: &str) -> Column {
    let expression = sql.to_owned();
    Column::new(|_| ExprType::ExpressionString(proto::ExpressionString { expression }))
}

/// Any function of the server, by its SQL name.
pub fn call(name: &str, args: impl IntoIterator<Item = Column>) -> Column {
    function(name, args, false)
}

/// Any aggregate, over the distinct values of its arguments.
pub fn call_distinct(name: &str, args: impl IntoIterator<Item = Column>) -> Column {
    function(name, args, true)
}

fn function(name: &str, args: impl IntoIterator<Item = Column>, is_distinct: bool) -> Column {
    Column::new(|children| {
        ExprType::UnresolvedFunction(proto::UnresolvedFunction {
            function_name: name.to_owned(),
            arguments: children.all(args),
            is_distinct,
            ..Default::default()
        })
    })
}

/// Begins a `CASE`.
pub fn when(condition: impl IntoExpr, value: impl Into<Column>) -> When {
    When(Vec::new()).when(condition, value)
}

/// Counts the values that are not NULL, or with `"*"` the rows.
pub fn count(column: impl IntoColumn) -> Column {
    let column = column.into_column();
    call("count", [if column.is_star() { lit(1) } else { column }])
}

/// Counts the distinct values that are not NULL.
pub fn count_distinct(column: impl IntoColumn) -> Column {
    call_distinct("count", [column.into_column()])
}

/// Packs columns into a struct, under their names.
pub fn struct_of(columns: impl IntoIterator<Item = impl IntoColumn>) -> Column {
    call("struct", columns.into_iter().map(IntoColumn::into_column))
}

/// Joins text with a separator, leaving NULL out.
pub fn concat_ws(separator: &str, columns: impl IntoIterator<Item = impl IntoColumn>) -> Column {
    let columns = columns.into_iter().map(IntoColumn::into_column);
    call("concat_ws", std::iter::once(lit(separator)).chain(columns))
}

/// Cuts a timestamp down to a unit, such as `hour`.
pub fn date_trunc(unit: &str, column: impl IntoColumn) -> Column {
    call("date_trunc", [lit(unit), column.into_column()])
}

/// The span of time, such as `1 hour` long, that a timestamp is in: a struct of `start` and `end`
/// named `window`.
pub fn window(time: impl IntoColumn, duration: &str) -> Column {
    call("window", [time.into_column(), lit(duration)])
}

/// Like [`window`], where one starts every `slide`. A row is repeated for each that it is in.
pub fn sliding_window(time: impl IntoColumn, duration: &str, slide: &str) -> Column {
    call("window", [time.into_column(), lit(duration), lit(slide)])
}

/// The field of a variant at a path such as `$.address.city`, cast to a type.
pub fn variant_get(column: impl IntoColumn, path: &str, data_type: &str) -> Column {
    call("variant_get", [column.into_column(), lit(path), lit(data_type)])
}

/// Defines functions that take columns, and then plain values.
macro_rules! functions {
    ($($name:ident($($column:ident),* $(; $($value:ident),*)?))*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "`.")]
        pub fn $name($($column: impl IntoColumn,)* $($($value: impl Into<Column>),*)?) -> Column {
            call(stringify!($name), [$($column.into_column(),)* $($($value.into()),*)?])
        }
    )*};
}

macro_rules! functions_of_lists {
    ($($name:ident)*) => {$(
        #[doc = concat!("SQL's `", stringify!($name), "`.")]
        pub fn $name(columns: impl IntoIterator<Item = impl IntoColumn>) -> Column {
            call(stringify!($name), columns.into_iter().map(IntoColumn::into_column))
        }
    )*};
}

functions_of_lists!(array coalesce concat greatest least);

functions! {
    sum(column) avg(column) min(column) max(column) first(column) last(column)
    stddev(column) variance(column) count_if(condition) collect_list(column) collect_set(column)
    min_by(column, order) max_by(column, order)

    row_number() rank() dense_rank() percent_rank() cume_dist() ntile(; buckets)
    lag(column; offset) lead(column; offset)

    abs(column) ceil(column) floor(column) sqrt(column) exp(column) ln(column)
    round(column; digits) pow(column; exponent) rand(; seed)

    upper(column) lower(column) trim(column) length(column) md5(column)
    substring(column; position, length) split(column; pattern) replace(column; search, with)
    regexp_extract(column; pattern, group) regexp_replace(column; pattern, with)

    current_date() current_timestamp() to_date(column) to_timestamp(column; pattern)
    year(column) month(column) day(column) hour(column) minute(column) second(column)
    date_add(column; days) date_sub(column; days) datediff(end, start) date_format(column; pattern)

    size(column) element_at(column; key) array_contains(column; value) explode(column)
    parse_json(column) to_json(column)
}
