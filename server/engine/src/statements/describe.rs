//! `DESCRIBE` of a table, a column or a query, `SHOW COLUMNS` and `SHOW TBLPROPERTIES`.

use chrono::{DateTime, SecondsFormat};
use deltawire_delta::Snapshot;
use deltawire_delta::column_statistics::TableStatistics;
use deltawire_syntax::plan::{DEFAULT_KEY, Plan};
use deltawire_types::{Error, Result, ScalarValue, StructField, quote_name, quote_path};
use itertools::Itertools;

use super::listing::{listing, optional_text, text};
use super::subject::{Identity, Subject, comment_of, table_type};
use crate::Session;
use crate::access::Need;
use crate::catalog::{Statistics, ViewEntry};
use crate::errors::unresolved_column;
use crate::resolve::Resolver;
use crate::rows::Rows;

type Line = [ScalarValue; 3];

pub(super) async fn table(session: &Session, name: &[String], extended: bool) -> Result<Rows> {
    let subject = Subject::find(session, name).await?;
    let mut lines: Vec<_> = subject.schema.iter().map(column_line).collect();
    if !subject.partition_columns.is_empty() {
        lines.push(line("# Partition Information", ""));
        lines.push(["# col_name", "data_type", "comment"].map(Into::into));
        let fields = subject.partition_columns.iter().filter_map(|name| subject.schema.find(name));
        lines.extend(fields.map(|(_, field)| column_line(field)));
    }
    if extended && !matches!(subject.identity, Identity::Temporary(_)) {
        lines.extend([line("", ""), line("# Detailed Table Information", "")]);
        lines.extend(details(&subject).iter().map(|(name, value)| line(name, value)));
        if let Some(snapshot) = &subject.snapshot
            && let Some(TableStatistics { bytes, rows, .. }) =
                TableStatistics::read(snapshot).await?
        {
            lines.push(line("Statistics", &format!("{bytes} bytes, {rows} rows")));
        }
        if let Some(snapshot) = &subject.snapshot {
            lines.extend(uniform_lines(session, snapshot).await?);
        }
        let defaults = subject.schema.iter().filter_map(default_line).collect_vec();
        if !defaults.is_empty() {
            lines.extend([line("", ""), line("# Column Default Values", "")]);
            lines.extend(defaults);
        }
    }
    description(lines)
}

async fn uniform_lines(session: &Session, snapshot: &Snapshot) -> Result<Vec<Line>> {
    let (format, iceberg, version) = if snapshot.definition().has_iceberg() {
        let converted = snapshot.iceberg().await?;
        ("Iceberg", converted.clone(), converted.map(|it| it.version))
    } else if snapshot.definition().has_hudi() {
        ("Hudi", None, snapshot.hudi_version().await?)
    } else {
        return Ok(Vec::new());
    };
    let mut lines = vec![line("", ""), line(&format!("# Delta Uniform {format}"), "")];
    lines.extend(iceberg.as_ref().map(|it| line("Metadata location", &it.metadata_location)));
    lines.extend(version.map(|it| line("Converted delta version", &it.to_string())));
    if let Some(time) = iceberg.and_then(|it| DateTime::from_timestamp_millis(it.timestamp_millis))
    {
        let time = time.to_rfc3339_opts(SecondsFormat::Millis, true);
        lines.push(line("Converted delta timestamp", &time));
    }
    let access = session.access();
    let table = access.delta_table(snapshot.store().location(), Need::Read)?;
    if version < Some(snapshot.version()) {
        lines.push(line("Latest delta version", &snapshot.version().to_string()));
        lines.extend(table.conversion_failure().map(|it| line("Conversion error", it.message())));
    }
    access.catch_up_uniform(&table, snapshot);
    Ok(lines)
}

fn default_line(field: &StructField) -> Option<Line> {
    let sql = field.metadata.get(DEFAULT_KEY)?.as_str()?;
    Some([field.name.as_str(), &field.data_type.simple_name(), sql].map(Into::into))
}

pub(super) async fn column(
    session: &Session,
    table: &[String],
    name: &[String],
    extended: bool,
) -> Result<Rows> {
    let subject = Subject::find(session, table).await?;
    let shown = quote_path(name);
    let Some((position, field)) = name.first().and_then(|first| subject.schema.find(first)) else {
        return Err(unresolved_column(name, &subject.schema));
    };
    if name.len() > 1 {
        let message = format!("DESCRIBE takes a top-level column, which {shown} is not.");
        return Err(Error::analysis("UNSUPPORTED_FEATURE", "0A000", message));
    }
    let mut rows = vec![
        ("col_name", Some(field.name.clone())),
        ("data_type", Some(field.data_type.simple_name())),
        ("comment", comment_of(field).map(str::to_owned)),
    ];
    if extended
        && let Some(snapshot) = &subject.snapshot
        && let Some(statistics) = TableStatistics::read(snapshot).await?
        && let Some(column) = statistics.column(snapshot, position)
    {
        rows.extend([
            ("min", column.min.clone()),
            ("max", column.max.clone()),
            ("num_nulls", Some(column.nulls.to_string())),
            ("distinct_count", Some(column.distinct.to_string())),
            ("avg_col_len", column.average_length.map(|length| length.to_string())),
            ("max_col_len", column.longest.map(|length| length.to_string())),
        ]);
    }
    let rows = rows.iter().map(|(name, value)| [*name, value.as_deref().unwrap_or("NULL")]);
    listing([text("info_name"), text("info_value")], rows)
}

pub(super) fn query(resolver: &mut Resolver, plan: &Plan) -> Result<Rows> {
    description(resolver.relation(plan)?.schema().iter().map(column_line).collect())
}

pub(super) async fn column_names(session: &Session, table: &[String]) -> Result<Rows> {
    let schema = Subject::find(session, table).await?.schema;
    listing([text("col_name")], schema.iter().map(|field| [field.name.as_str()]))
}

pub(super) async fn properties(
    session: &Session,
    table: &[String],
    key: Option<&str>,
) -> Result<Rows> {
    let Subject { identity, properties, .. } = Subject::find(session, table).await?;
    let name = match identity {
        Identity::Table(table) => table.name.parts().join("."),
        _ => table.join("."),
    };
    let rows: Vec<_> = match key {
        None => properties.into_iter().map(|(key, value)| [key, value]).collect(),
        Some(key) => {
            let absent = || format!("Table {name} does not have property: {key}");
            vec![[key.to_owned(), properties.get(key).cloned().unwrap_or_else(absent)]]
        }
    };
    listing([text("key"), text("value")], rows)
}

/// What `EXTENDED` adds.
pub(super) fn details(subject: &Subject) -> Vec<(&'static str, String)> {
    let (table, location) = match &subject.identity {
        Identity::Temporary(view) => {
            return vec![("Table", view.name.clone()), ("Type", "VIEW".to_owned())];
        }
        Identity::View(view) => return view_details(view),
        Identity::Table(table) => (Some(table), &table.location),
        Identity::Path(location) => (None, location),
    };
    let mut facts = Vec::new();
    if let Some(table) = table {
        facts.extend([
            ("Catalog", table.name.catalog.clone()),
            ("Namespace", table.name.database.clone()),
            ("Database", table.name.database.clone()),
            ("Table", table.name.table.clone()),
            ("Type", table_type(table).to_owned()),
        ]);
    }
    facts.extend(subject.comment.clone().map(|comment| ("Comment", comment)));
    facts.push(("Location", location.to_string()));
    facts.push(("Provider", table.map_or("delta", |table| &table.provider).to_owned()));
    if table.is_some_and(|table| table.managed) {
        facts.push(("Is_managed_location", "true".to_owned()));
    }
    if let Some(buckets) = subject.buckets() {
        facts.extend([
            ("Num Buckets", buckets.count.to_string()),
            ("Bucket Columns", quoted_list(&buckets.columns)),
            ("Sort Columns", quoted_list(&buckets.sorted_by)),
        ]);
    }
    if let Some(definition) = table.and_then(|table| table.definition.as_ref()) {
        facts.push(("Storage Properties", bracketed(definition.options.iter())));
        if let Some(Statistics { bytes, rows }) = definition.statistics {
            facts.push(("Statistics", format!("{bytes} bytes, {rows} rows")));
        }
    }
    let properties = subject.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    facts.push(("Table Properties", bracketed(properties)));
    facts
}

fn view_details(view: &ViewEntry) -> Vec<(&'static str, String)> {
    let mut facts = vec![
        ("Catalog", view.name.catalog.clone()),
        ("Database", view.name.database.clone()),
        ("Table", view.name.table.clone()),
        ("Type", "VIEW".to_owned()),
    ];
    facts.extend(view.comment.clone().map(|comment| ("Comment", comment)));
    facts.extend([
        ("View Text", view.text.clone()),
        ("View Original Text", view.text.clone()),
        ("View Schema Mode", view.schema_mode.name().to_owned()),
        ("View Catalog and Namespace", view.database.parts().join(".")),
        ("View Query Output Columns", quoted_list(&view.query_columns)),
    ]);
    if !view.properties.is_empty() {
        facts.push((
            "Table Properties",
            bracketed(view.properties.iter().map(|(k, v)| (&**k, &**v))),
        ));
    }
    facts
}

fn quoted_list(names: &[String]) -> String {
    format!("[{}]", names.iter().map(|name| quote_name(name)).join(", "))
}

fn bracketed<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    format!("[{}]", pairs.map(|(key, value)| format!("{key}={value}")).join(","))
}

fn description(lines: Vec<Line>) -> Result<Rows> {
    listing([text("col_name"), text("data_type"), optional_text("comment")], lines)
}

fn column_line(field: &StructField) -> Line {
    [field.name.as_str().into(), field.data_type.simple_name().into(), comment_of(field).into()]
}

fn line(name: &str, value: &str) -> Line {
    [name, value, ""].map(Into::into)
}
