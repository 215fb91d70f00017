//! CSV text: one parser and one writer, for the functions here and for files.

mod dialect;
mod direct;
mod infer;
mod layout;
mod parser;
mod tokenizer;
mod writer;

use std::sync::Arc;

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Error, ErrorKind, Result, StructType};
pub use dialect::Dialect;
pub use infer::merge_columns;
pub use layout::Clues;
pub use parser::Csv;
use tokenizer::Tokenizer;
pub use writer::CsvWriter;

use crate::call::Call;
use crate::input::Input;
use crate::json::named_after_first;
use crate::nested::{Entries, build_struct};
use crate::records::{
    Target, constant_options, constant_text, kernel_options, malformed_record, parse_mode,
};
use crate::registry::Function;
use crate::variant::expect_text;
use crate::{Typed, errors};

pub(crate) const FUNCTIONS: &[Function] = &[
    Function::custom("from_csv", 2..=3, resolve_from)
        .kernel(from_csv)
        .fails()
        .named_by(named_after_first),
    Function::custom("to_csv", 1..=2, resolve_to)
        .kernel(to_csv)
        .fails()
        .nullable()
        .named_by(named_after_first),
    Function::custom("schema_of_csv", 1..=2, schema_of_csv).named_by(named_after_first),
    ROWS,
];

/// See [`crate::records::rows_of_text`].
pub(crate) const ROWS: Function = Function::internal("csv_rows", rows).fails();

/// The second argument has the schema as its type.
fn resolve_from(call: Call) -> Result<Typed> {
    let csv = Csv::new(&call.ctx.time_zone, &constant_options(&call, 2)?)?;
    let result = call.data_type(1).as_nullable();
    let DataType::Struct(schema) = &result else {
        let message = format!("The schema of a CSV record is a list of columns, not {result}.");
        return Err(Error::analysis("INVALID_SCHEMA.NON_STRUCT_TYPE", "42K07", message)
            .with("inputSchema", errors::quoted(&result))
            .with("dataType", errors::quoted(&result)));
    };
    if let Some(field) = schema.iter().find(|field| Csv::cannot_hold(&field.data_type)) {
        let message = format!("A field of a CSV record cannot be read as {}.", field.data_type);
        return Err(Error::new(ErrorKind::Unsupported, "UNSUPPORTED_DATATYPE", "0A000", message)
            .with("typeName", errors::quoted(&field.data_type)));
    }
    parse_mode(&call, &csv.malformed)?;
    Target::new(schema.clone(), &csv.malformed)?;
    let mut call = expect_text(call, 0)?;
    call.args.remove(1);
    call.finish(result)
}

fn from_csv(input: &Input) -> Result<ArrayRef> {
    let csv = Csv::new(input.zone, &kernel_options(input, 1)?)?;
    let target = Target::new(schema_in(&input.binding.result)?, &csv.malformed)?;
    let (texts, columns) = (input.texts(0)?, target.all_columns());
    let record = |row| texts.get(row).filter(|it| !csv.dialect.is_comment(it)).unwrap_or_default();
    let records = csv.read((0..input.rows).map(record).collect(), &target, &columns)?;
    let columns = target.batch(records, &columns, malformed_record)?.columns().to_vec();
    let nulls = input.array(0)?.logical_nulls();
    Ok(Arc::new(build_struct(input.result, columns, nulls, input.rows)?))
}

fn rows(input: &Input) -> Result<ArrayRef> {
    let csv = Csv::new(input.zone, &kernel_options(input, 1)?)?;
    let target = Target::new(schema_in(&input.binding.result)?, &csv.malformed)?;
    let (texts, header, columns) = (input.texts(0)?, input.texts(2)?, target.all_columns());
    let record =
        |row| texts.get(row).filter(|it| !csv.dialect.skips(it) && Some(*it) != header.get(0));
    let runs: Vec<_> = (0..input.rows).map(|row| usize::from(record(row).is_some())).collect();
    let records = csv.read((0..input.rows).filter_map(record).collect(), &target, &columns)?;
    let lengths = records.surviving(target.mode, &runs);
    let rows =
        arrow::array::StructArray::from(target.batch(records, &columns, malformed_record)?);
    Entries::new(lengths, None, vec![Arc::new(rows)])?.into_array(input.result)
}

/// The columns of a struct, or of the structs of an array.
pub(crate) fn schema_in(data_type: &DataType) -> Result<StructType> {
    match data_type {
        DataType::Struct(schema) => Ok(schema.clone()),
        DataType::Array { element, .. } => schema_in(element),
        other => Err(Error::internal(format!("{other} has no columns."))),
    }
}

fn resolve_to(call: Call) -> Result<Typed> {
    match call.data_type(0) {
        found @ DataType::Struct(schema) if !found.contains(&|it| *it == DataType::Variant) => {
            CsvWriter::new(&call.ctx.time_zone, schema.clone(), &constant_options(&call, 1)?)?;
        }
        found => {
            let problem = format_args!("it takes a struct without variants, not {found}");
            return Err(call
                .mismatch("DATATYPE_MISMATCH.UNSUPPORTED_INPUT_TYPE", problem)
                .with("functionName", "`to_csv`")
                .with("dataType", errors::quoted(found)));
        }
    }
    call.finish(DataType::String)
}

fn to_csv(input: &Input) -> Result<ArrayRef> {
    let schema = schema_in(input.data_type(0))?;
    let writer = CsvWriter::new(input.zone, schema, &kernel_options(input, 1)?)?;
    Ok(Arc::new(writer.texts(&input.array(0)?)?))
}

fn schema_of_csv(call: Call) -> Result<Typed> {
    let mut csv = Csv::new(&call.ctx.time_zone, &constant_options(&call, 1)?)?;
    csv.header = false;
    let record = constant_text(&call, "csv")?;
    let cells = csv.cells(&record);
    let mut types = vec![DataType::Null; cells.len()];
    csv.widen(&mut types, vec![&record], &[])?;
    Ok(Typed::literal(DataType::Struct(csv.schema(cells, types)).to_string()))
}
