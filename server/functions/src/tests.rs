//! What the scripts in `tests/scripts/functions` cannot reach through SQL.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, ListArray, StringViewArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use datafusion::logical_expr::{Expr, col};
use deltawire_types::{DataType, Error, Result};

use crate::*;

fn context(ansi: bool, zone: &str) -> Context {
    Context {
        ansi,
        last_map_key_wins: false,
        time_zone: TimeZone::parse(zone).unwrap(),
        query_time_micros: 0,
        seed_offset: 0,
        user: "user".into(),
        catalog: "spark_catalog".into(),
        database: "default".into(),
    }
}

fn column(data_type: DataType) -> Typed {
    Typed::new(col("c"), data_type, true)
}

fn shown(array: &ArrayRef, data_type: &DataType) -> Vec<String> {
    let cells = show_strings(&context(true, "UTC"), array, data_type).unwrap();
    cells.iter().flatten().map(str::to_owned).collect()
}

/// The value as `show()` prints it, or the error's condition.
fn outcome(value: Result<Typed>) -> String {
    match value.and_then(|value| Ok((value.constant()?.unwrap(), value.data_type))) {
        Ok((value, data_type)) => shown(&value.to_array().unwrap(), &data_type).concat(),
        Err(error) => error.condition().to_owned(),
    }
}

#[test]
fn a_function_is_rebuilt_from_its_binding() {
    let to_timestamp = |ansi, zone| {
        let value = cast(&context(ansi, zone), column(DataType::String), &DataType::Timestamp);
        let Expr::ScalarFunction(call) = value.unwrap().expr else { panic!("not a function") };
        call.func
    };
    let original = to_timestamp(true, "Asia/Tokyo");
    assert_eq!(
        Binding::of(&original).unwrap().clone().to_udf(Default::default()).unwrap(),
        *original
    );
    assert_ne!(original, to_timestamp(false, "Asia/Tokyo"));
    assert_ne!(original, to_timestamp(true, "UTC"));
}

#[test]
fn a_constant_takes_the_type_of_the_column_when_that_is_exact() {
    let compared = |data_type, constant| {
        call(&context(true, "UTC"), "<", vec![column(data_type), constant])
            .unwrap()
            .expr
            .to_string()
    };
    let money = DataType::Decimal { precision: 15, scale: 2 };
    assert_eq!(compared(DataType::Short, Typed::literal(5_i64)), "c < Int16(5)");
    assert_eq!(
        compared(DataType::Date, Typed::literal("2020-01-02")),
        r#"c < Date32("2020-01-02")"#
    );
    assert!(compared(money, Typed::literal(24)).starts_with("c < Decimal128("));
    assert_eq!(compared(DataType::Byte, Typed::literal(300)), "CAST(c AS Int32) < Int32(300)");
}

#[test]
fn store_assignment_is_strict_in_both_modes() {
    for ansi in [true, false] {
        let ctx = context(ansi, "UTC");
        let store = |value, to| outcome(assign(&ctx, value, &to, "c"));
        let texts = call(&ctx, "array", vec![Typed::literal("a")]).unwrap();
        assert_eq!(store(Typed::literal(1.9), DataType::Integer), "1");
        assert_eq!(store(Typed::literal(300), DataType::Byte), "CAST_OVERFLOW_IN_TABLE_INSERT");
        assert_eq!(
            store(Typed::literal("1"), DataType::Integer),
            "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST"
        );
        assert_eq!(store(Typed::literal("é   "), DataType::Varchar(2)), "é ");
        assert_eq!(store(Typed::literal(123), DataType::Varchar(2)), "EXCEED_LIMIT_LENGTH");
        assert_eq!(store(texts, DataType::array(DataType::Char(3))), "[a  ]");
    }
}

#[test]
fn a_requirement_fails_unless_it_is_true() {
    let check = |holds| outcome(Ok(require(Typed::literal(1), holds, Error::internal("no"))));
    assert_eq!(check(Typed::literal(true)), "1");
    assert_eq!(check(Typed::literal(false)), "INTERNAL_ERROR");
    assert_eq!(check(Typed::null(&DataType::Boolean).unwrap()), "INTERNAL_ERROR");
}

#[test]
fn a_cast_ignores_values_that_a_slice_or_a_null_hides() {
    let elements = StringViewArray::from(vec!["sliced off", "1", "under a NULL", "2"]);
    let lists: ArrayRef = Arc::new(ListArray::new(
        Field::new_list_field(DataType::String.to_arrow(), true).into(),
        OffsetBuffer::from_repeated_length(1, 4),
        Arc::new(elements),
        Some(vec![true, true, false, true].into()),
    ));
    let (from, to) = (DataType::array(DataType::String), DataType::array(DataType::Integer));
    let numbers = cast_array(&context(true, "UTC"), &lists.slice(1, 3), &from, &to, false);
    assert_eq!(shown(&numbers.unwrap(), &to), ["[1]", "NULL", "[2]"]);
}

#[test]
fn the_farthest_dates_print_and_read_back() {
    let ctx = context(true, "Europe/Paris");
    let days: ArrayRef = Arc::new(Int32Array::from(vec![i32::MIN, i32::MAX]));
    let dates = deltawire_types::conform(&days, &DataType::Date.to_arrow()).unwrap();
    let texts = cast_array(&ctx, &dates, &DataType::Date, &DataType::String, false).unwrap();
    assert_eq!(shown(&texts, &DataType::String), ["-5877641-06-23", "+5881580-07-11"]);
    assert_eq!(
        &cast_array(&ctx, &texts, &DataType::String, &DataType::Date, false).unwrap(),
        &dates
    );
}

/// Each scalar function, on the extremes of each type, gives a value of its type or a named error.
#[test]
fn no_function_panics_or_strays_from_its_type() {
    let ctx = context(true, "America/New_York");
    let read = |text: &str, to| cast(&ctx, Typed::literal(text), &to).unwrap().folded();
    let decimal = |precision, scale| DataType::Decimal { precision, scale };
    let named = |name, args| call(&ctx, name, args).unwrap().folded();
    let hours = deltawire_types::DayTimeField::Hour;
    let values = [
        Typed::null(&DataType::Null).unwrap(),
        Typed::literal(true),
        Typed::literal(i32::MIN),
        Typed::literal(i64::MAX),
        Typed::literal(f64::NAN),
        Typed::literal(f64::MIN),
        Typed::literal("é"),
        named("collate", vec![Typed::literal("É "), Typed::literal("de_CI_RTRIM")]),
        named("collate", vec![Typed::literal("İ"), Typed::literal("UTF8_LCASE")]),
        Typed::literal(vec![0xff]),
        read(&"9".repeat(38), decimal(38, 0)),
        read("-0.9", decimal(38, 38)),
        read("2562047788", DataType::DayTimeInterval { start: hours, end: hours }),
        named("date_from_unix_date", vec![Typed::literal(i32::MAX)]),
        named("timestamp_micros", vec![Typed::literal(i64::MIN)]),
        named("array", vec![Typed::null(&DataType::Null).unwrap()]),
        named("map", vec![Typed::literal(1), Typed::literal(2)]),
    ];
    let pairs = itertools::iproduct!(&values, &values).map(|(a, b)| vec![a.clone(), b.clone()]);
    let calls: Vec<_> = values.iter().map(|value| vec![value.clone()]).chain(pairs).collect();
    let scalar = function_names().filter(|name| function_kind(name) == Some(FunctionKind::Scalar));
    let mut faults = Vec::new();
    // The pads would fill two gigabytes. The resolver supplies lambdas, and `arrays_zip`'s names.
    let skipped =
        |name: &str| matches!(name, "lpad" | "rpad" | "arrays_zip") || takes_lambdas(name);
    for name in scalar.filter(|name| !skipped(name)) {
        let fault = calls.iter().find_map(|args| Some((fault_of(&ctx, name, args)?, args)));
        faults.extend(fault.map(|(fault, args)| format!("{name}: {fault}: {args:?}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fault_of(ctx: &Context, name: &str, args: &[Typed]) -> Option<String> {
    let outcome = call(ctx, name, args.to_vec()).and_then(|value| Ok((value.constant()?, value)));
    let (result, value) = match outcome {
        Ok((result, value)) => (result?, value),
        Err(error) => {
            let ours = matches!(error.condition(), "INTERNAL_ERROR" | "EXECUTION_FAILED");
            return ours.then(|| error.to_string());
        }
    };
    let must_be_null = registry::find(name).unwrap().stops_at_null.is_some()
        && args.iter().any(|arg| arg.data_type == DataType::Null);
    if result.data_type() != value.data_type.to_arrow() {
        Some(format!("{} for {}", result.data_type(), value.data_type))
    } else if result.is_null() {
        (!value.nullable).then(|| "NULL, but not nullable".into())
    } else {
        must_be_null.then(|| "strict, but not NULL".into())
    }
}
