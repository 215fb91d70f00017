//! A table's columns in a metastore: in Hive's fields, and as Spark's JSON in parameters.

use std::collections::HashMap;

use deltawire_delta::schema::DECLARED_TYPE_KEY;
use deltawire_metastores::{Column, Table};
use deltawire_syntax::plan::DEFAULT_KEY;
use deltawire_syntax::sql::parse_data_type;
use deltawire_types::{DataType, StructField, StructType, same_name};
use itertools::Itertools;

use super::Reading;
use super::spark_form::{is_sparks, parameter};
use crate::catalog::FileTable;

pub(super) const SCHEMA: &str = "spark.sql.sources.schema";
/// The longest value of a parameter in an older metastore.
const PART_LENGTH: usize = 4000;

/// Fills in the schema, the partition columns, and whether these forbid writing.
pub(super) fn read(record: &Table) -> Reading<FileTable> {
    let is_key = |field: &StructField, key: &Column| same_name(&field.name, &key.name);
    let mut fields = match of_spark(record)? {
        Some(fields) if is_sparks(record) => fields,
        // Hive forgets capitals. But if it has changed the table, Spark's copy is out of date.
        of_spark => {
            let of_hive = of_hive(record)?;
            let outline = |fields: &[StructField]| {
                let plain = DataType::Struct(fields.iter().cloned().collect()).without_lengths();
                plain.simple_name().to_lowercase()
            };
            of_spark.filter(|fields| outline(fields) == outline(&of_hive)).unwrap_or(of_hive)
        }
    };
    fields.sort_by_key(|field| record.partition_keys.iter().position(|key| is_key(field, key)));
    let keys =
        fields.iter().filter(|field| record.partition_keys.iter().any(|it| is_key(field, it)));
    let partition_columns = keys.map(|field| field.name.clone()).collect_vec();
    if fields.len() == partition_columns.len()
        || partition_columns.len() != record.partition_keys.len()
    {
        return Err("the catalog does not know all its columns".into());
    }
    if let Some(name) = fields.iter().map(|field| field.name.to_lowercase()).duplicates().next() {
        return Err(format!("it has two columns named {name}"));
    }
    let mut read_only = None;
    for field in &mut fields {
        let declared = field.metadata.get(DECLARED_TYPE_KEY).and_then(|it| it.as_str());
        let declared = declared.and_then(|it| parse_data_type(it).ok());
        let declared = declared.as_ref().unwrap_or(&field.data_type);
        if declared.contains(&|it| matches!(it, DataType::Char(_))) {
            return Err(format!("its column {} holds CHAR", field.name));
        }
        if [DEFAULT_KEY, "EXISTS_DEFAULT"].iter().any(|key| field.metadata.contains_key(*key)) {
            return Err(format!("its column {} has a default", field.name));
        }
        read_only = read_only.or(declared.has_lengths().then_some("it has a VARCHAR column"));
        field.data_type = field.data_type.without_lengths();
    }
    let schema = fields.into_iter().collect::<StructType>().as_nullable();
    Ok(FileTable { schema, partition_columns, read_only, ..FileTable::default() })
}

fn of_spark(record: &Table) -> Reading<Option<Vec<StructField>>> {
    let parts = (0..).map_while(|number| parameter(record, &format!("{SCHEMA}.part.{number}")));
    let text = parameter(record, SCHEMA).map_or_else(|| parts.collect(), str::to_owned);
    if text.is_empty() {
        return Ok(None);
    }
    let json =
        serde_json::from_str(&text).map_err(|cause| format!("its schema is no JSON: {cause}"))?;
    let schema = StructType::from_json(&json).map_err(|error| error.message().to_owned())?;
    Ok(Some(schema.fields.to_vec()))
}

fn of_hive(record: &Table) -> Reading<Vec<StructField>> {
    if is_sparks(record) && record.columns == [stand_in()] {
        return Ok(Vec::new());
    }
    let field = |Column { name, data_type, comment }: &Column| {
        let parsed = parse_data_type(data_type);
        let parsed = parsed.map_err(|_| format!("its column {name} has the type {data_type}"))?;
        let mut field = StructField::new(name, parsed, true);
        field.metadata.extend(comment.clone().map(|text| ("comment".to_owned(), text.into())));
        Ok(field)
    };
    record.columns.iter().chain(&record.partition_keys).map(field).collect()
}

pub(super) fn suit_hive(table: &FileTable) -> bool {
    table.schema.iter().all(|field| is_plain_name(&field.name) && suits_hive(&field.data_type))
}

pub(super) fn partition_keys(table: &FileTable) -> Vec<Column> {
    let key = |field: &StructField| match suits_hive(&field.data_type) {
        true => column(field),
        false => Column { data_type: "string".to_owned(), ..column(field) },
    };
    table
        .partition_columns
        .iter()
        .filter_map(|name| Some(key(table.schema.find(name)?.1)))
        .collect()
}

/// A column that the record has keeps its type, as Hive spells it.
pub(super) fn write(record: &mut Table, table: &FileTable, for_hive: bool) {
    if is_sparks(record) || record.parameters.keys().any(|key| key.starts_with(SCHEMA)) {
        write_json(record, &table.schema, &table.partition_columns);
    }
    let old: HashMap<_, _> = record.columns.drain(..).map(|it| (it.name, it.data_type)).collect();
    let kept = |new: Column| Column {
        data_type: old.get(&new.name).cloned().unwrap_or(new.data_type),
        ..new
    };
    let stored = table.schema.iter().filter(|field| !table.partition_columns.contains(&field.name));
    record.columns =
        if for_hive { stored.map(column).map(kept).collect() } else { vec![stand_in()] };
}

pub(super) fn write_none(record: &mut Table) {
    write_json(record, &StructType::default(), &[]);
    if record.columns.is_empty() {
        record.columns.push(stand_in());
    }
}

/// Lists a Delta table's columns. A comment that only the catalog has stays.
pub(super) fn show(record: &mut Table, schema: &StructType) {
    let old = record.columns.iter().chain(&record.partition_keys).filter(|it| **it != stand_in());
    let comments: HashMap<_, _> = old.map(|it| (&it.name, &it.comment)).collect();
    let commented = |mut new: Column| {
        new.comment = new.comment.or_else(|| comments.get(&new.name).copied().cloned().flatten());
        new
    };
    let mut columns = schema.iter().map(column).map(commented).collect_vec();
    let take =
        |key: &Column| Some(columns.remove(columns.iter().position(|it| it.name == key.name)?));
    record.partition_keys = record.partition_keys.iter().filter_map(take).collect();
    record.columns = columns;
}

fn write_json(record: &mut Table, schema: &StructType, partition_columns: &[String]) {
    let parameters = &mut record.parameters;
    let own = [".part", ".numPart"].map(|start| format!("{SCHEMA}{start}"));
    parameters.retain(|key, _| key != SCHEMA && !own.iter().any(|start| key.starts_with(start)));
    let mut put_list = |count: &str, item: &str, items: &[String]| {
        if !items.is_empty() {
            parameters.insert(format!("{SCHEMA}.{count}"), items.len().to_string());
        }
        let numbered = items.iter().enumerate();
        parameters.extend(numbered.map(|(at, it)| (format!("{SCHEMA}.{item}.{at}"), it.clone())));
    };
    put_list("numPartCols", "partCol", partition_columns);
    let text = schema.to_json().to_string();
    if text.len() <= PART_LENGTH {
        parameters.insert(SCHEMA.to_owned(), text);
    } else {
        // Java counts some characters twice.
        let chunks = text.chars().chunks(PART_LENGTH / 2);
        put_list("numParts", "part", &chunks.into_iter().map(String::from_iter).collect_vec());
    }
}

fn column(field: &StructField) -> Column {
    let nearest = field.data_type.transform(&|data_type| match data_type {
        DataType::TimestampNtz => DataType::Timestamp,
        DataType::Collated(_) => DataType::String,
        other => other,
    });
    let comment = field.metadata.get("comment").and_then(|comment| comment.as_str());
    Column::new(&field.name, nearest.simple_name(), comment)
}

/// What Spark lists where Hive could not read the real columns.
fn stand_in() -> Column {
    Column::new("col", "array<string>".to_owned(), Some("from deserializer"))
}

fn suits_hive(data_type: &DataType) -> bool {
    use DataType as T;
    !data_type.contains(&|part| match part {
        T::Struct(fields) => !fields.iter().all(|field| is_plain_name(&field.name)),
        T::Null | T::Collated(_) | T::TimestampNtz | T::Variant | T::CalendarInterval => true,
        other => matches!(other, T::YearMonthInterval { .. } | T::DayTimeInterval { .. }),
    })
}

fn is_plain_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
