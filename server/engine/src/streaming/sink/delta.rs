//! A Delta table as a sink. Each commit names the query and its batch, so a batch that runs again
//! is not written again.

use std::sync::Arc;

use deltawire_delta::schema::Fields;
use deltawire_delta::{Definition, Operation};
use deltawire_functions::records::{Lacking, refuse};
use deltawire_storage::Location;
use deltawire_syntax::plan::{
    ClusterBy, Command, CreateMode, CreateTable, OutputMode, TableRef, WriteStream,
};
use deltawire_types::{DataType, Error, ErrorKind, Options, Result, StructField, StructType};
use uuid::Uuid;

use crate::access::Need;
use crate::resolve::{Relation, Resolver};
use crate::statements::alter_table::clustering;
use crate::tables::delta_path;
use crate::write::casts::cast_to_column;
use crate::write::{self, Replaced, STREAMING_UPDATE, WriteOptions, evolution};
use crate::{Session, statements};

const LACKING: &Lacking = &[
    ("partitionOverwriteMode", Some("static")),
    ("replaceWhere", None),
    ("txnAppId", None),
    ("txnVersion", None),
];

pub(in crate::streaming) struct DeltaSink {
    pub location: Location,
    /// Known once the table exists.
    table_id: Option<String>,
    query: Uuid,
    mode: OutputMode,
    partition_by: Vec<String>,
    cluster_by: Option<ClusterBy>,
    options: Options,
}

pub(super) async fn exists(resolver: &Resolver, table: &TableRef) -> bool {
    resolver.session().delta_target(table, Need::Read).await.is_ok()
}

/// Refuses what is wrong with the request, before anything is written.
pub(super) fn check(resolver: &Resolver, request: &WriteStream) -> Result<()> {
    if request.mode == OutputMode::Update {
        let message = "A Delta table takes the output mode append or complete. To update rows, \
                       use foreachBatch with MERGE.";
        return Err(Error::analysis("DELTA_UNSUPPORTED_OUTPUT_MODE", "0AKDC", message));
    }
    if request.cluster_by.is_some() && !request.partition_by.is_empty() {
        let message = "Give either clusterBy or partitionBy, not both.";
        let condition = "SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED";
        return Err(Error::analysis(condition, "42908", message));
    }
    refuse(&request.options, LACKING)?;
    target(request)?;
    WriteOptions::new(&numbered(&request.options, Uuid::nil(), 0), resolver.session().settings())
        .map(drop)
}

impl DeltaSink {
    /// A table that is named is created now. One at a path is created by the first batch.
    pub async fn open(
        session: &Arc<Session>,
        request: &WriteStream,
        schema: &StructType,
        query: Uuid,
    ) -> Result<Self> {
        let target = target(request)?;
        evolution::columns_for(schema)?;
        if let TableRef::Name(name) = &target
            && delta_path(name).is_none()
            && session.access().find_rival(&session.table_name(name)?).await?.is_none()
        {
            let creation = Command::CreateTable(creation(request, target.clone(), schema));
            statements::run(&mut Resolver::new(session)?, &creation).await?;
        }
        let table = session.delta_target(&target, Need::Modify).await?.table;
        let given = request.options.get("path").map(Location::parse).transpose()?;
        if let Some(given) = given.filter(|given| given != table.location()) {
            let message = format!("The table is at {}, not at {given}.", table.location());
            return Err(Error::analysis("DELTA_TABLE_LOCATION_MISMATCH", "42613", message));
        }
        Ok(Self {
            location: table.location().clone(),
            table_id: table.latest().await?.map(|latest| latest.metadata().id.clone()),
            query,
            mode: request.mode,
            partition_by: request.partition_by.clone(),
            cluster_by: request.cluster_by.clone(),
            options: request.options.clone(),
        })
    }

    /// The operators' rows are held, so a write that loses a race is simply made again.
    pub async fn write(
        &mut self,
        resolver: &mut Resolver,
        batch: i64,
        rows: Relation,
    ) -> Result<()> {
        let mut reruns = resolver.session().most_reruns();
        loop {
            match self.write_once(resolver, batch, rows.clone()).await {
                Err(error) if reruns > 0 && matches!(error.kind(), ErrorKind::Conflict(_)) => {
                    reruns -= 1
                }
                outcome => return outcome,
            }
        }
    }

    async fn write_once(
        &mut self,
        resolver: &mut Resolver,
        batch: i64,
        mut rows: Relation,
    ) -> Result<()> {
        refuse_void(&rows.schema())?;
        let settings = resolver.session().settings();
        let options = WriteOptions::new(&numbered(&self.options, self.query, batch), settings)?;
        let table = resolver.access().delta_table(&self.location, Need::Modify)?;
        let latest = table.latest().await?;
        let id = latest.as_ref().map(|latest| latest.metadata().id.clone());
        if self.table_id.is_some() && self.table_id != id {
            let message = format!(
                "The table at {} was dropped or replaced while the stream wrote to it.",
                self.location
            );
            return Err(Error::new(
                ErrorKind::IllegalState,
                "DELTA_TABLE_NOT_FOUND",
                "42P01",
                message,
            ));
        }
        self.table_id = id;

        let mut transaction = table.begin(latest.clone())?;
        if transaction.read_app_version(&self.query.to_string()) >= Some(batch) {
            // The watermark still has to see the rows.
            return super::discard(resolver, rows).await;
        }
        let is_complete = self.mode == OutputMode::Complete;
        let replaced = if is_complete { Replaced::Everything } else { Replaced::Nothing };
        let redefines =
            latest.is_none() || replaced.replaces_schema(&options, &self.partition_by)?;
        match &latest {
            Some(table) => {
                let schema = if redefines {
                    rows.schema()
                } else {
                    as_cast(table.definition(), &rows.schema(), &options)
                };
                evolution::make_room(
                    &mut transaction,
                    &schema,
                    &self.partition_by,
                    &replaced,
                    &options,
                )?;
                rows = cast_to(resolver, rows, &schema)?;
            }
            None => {
                clustering::check_new_properties(options.properties.keys())?;
                let mut properties = write::default_properties(settings)?;
                properties.extend(options.properties.clone());
                let columns = evolution::columns_for(&rows.schema())?;
                transaction.replace_metadata(evolution::new_metadata(
                    &columns,
                    &self.partition_by,
                    properties,
                ))?;
            }
        }
        clustering::settle(&mut transaction, self.cluster_by.as_ref(), redefines)?;
        let parameters = vec![
            ("outputMode", format!("{:?}", self.mode).into()),
            ("queryId", self.query.to_string().into()),
            ("epochId", batch.into()),
        ];
        let operation = Operation { name: STREAMING_UPDATE, parameters, ..Operation::default() };
        write::load(resolver, transaction, Some(rows.into()), replaced, operation, &options).await
    }
}

fn target(request: &WriteStream) -> Result<TableRef> {
    let by_option = || request.options.get("path").map(|path| TableRef::Path(path.to_owned()));
    request.target.clone().or_else(by_option).ok_or_else(|| {
        let message = "A stream into a Delta table needs a path, or toTable.";
        Error::new(ErrorKind::IllegalArgument, "DELTA_PATH_NOT_SPECIFIED", "42601", message)
    })
}

fn creation(request: &WriteStream, table: TableRef, schema: &StructType) -> CreateTable {
    let properties =
        request.options.iter().filter(|(key, _)| key.to_lowercase().starts_with("delta."));
    CreateTable {
        table,
        mode: CreateMode::IfNotExists,
        format: Some("delta".to_owned()),
        columns: crate::column_values::as_copied(&schema.as_nullable()).fields.to_vec(),
        partition_by: request.partition_by.clone(),
        cluster_by: request.cluster_by.clone(),
        buckets: None,
        collation: None,
        location: request.options.get("path").map(str::to_owned),
        comment: None,
        properties: properties.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        options: Options::default(),
        query: None,
    }
}

fn numbered(options: &Options, query: Uuid, batch: i64) -> Options {
    let mut options = options.clone();
    options.insert("txnAppId", query.to_string());
    options.insert("txnVersion", batch.to_string());
    options
}

fn refuse_void(rows: &StructType) -> Result<()> {
    let void = rows.iter().find(|it| it.data_type.contains(&|it| *it == DataType::Null));
    let Some(StructField { name, .. }) = void else { return Ok(()) };
    let message = format!("A stream cannot write `{name}`, whose type has VOID in it. Cast it.");
    Err(Error::analysis("DELTA_NULL_SCHEMA_IN_STREAMING_WRITE", "42P18", message))
}

fn cast_to(resolver: &mut Resolver, rows: Relation, schema: &StructType) -> Result<Relation> {
    let mut columns = Vec::new();
    for (column, field) in rows.columns().iter().zip(schema.iter()) {
        let value = match *column.data_type() == field.data_type {
            true => column.typed(),
            false => cast_to_column(resolver.context(), column.typed(), field, Fields::ByName)?,
        };
        columns.push((field.name.clone(), value));
    }
    write::with_columns(resolver, rows, columns)
}

/// As in Spark, a stream's values are cast to the table's types, unless the table widens to theirs.
fn as_cast(table: &Definition, rows: &StructType, options: &WriteOptions) -> StructType {
    let widened = match options.merge_schema {
        true => evolution::widening(table, options).apply_to_fields(
            table.schema(),
            rows,
            Fields::ByName,
        ),
        false => table.schema().clone(),
    };
    with_types_of(rows, &widened)
}

fn with_types_of(rows: &StructType, table: &StructType) -> StructType {
    let cast = |field: &StructField| match table.find(&field.name) {
        Some((_, stored)) => StructField {
            data_type: with_leaves_of(&field.data_type, &stored.data_type),
            ..field.clone()
        },
        None => field.clone(),
    };
    rows.iter().map(cast).collect()
}

fn with_leaves_of(own: &DataType, stored: &DataType) -> DataType {
    use DataType::{Array, Map, Null, Struct};
    match (own, stored) {
        (Struct(own), Struct(stored)) => Struct(with_types_of(own, stored)),
        (Array { element, contains_null }, Array { element: stored, .. }) => {
            Array { element: with_leaves_of(element, stored).into(), contains_null: *contains_null }
        }
        (Map { key, value, value_contains_null }, Map { key: stored_key, value: stored, .. }) => {
            Map {
                key: with_leaves_of(key, stored_key).into(),
                value: with_leaves_of(value, stored).into(),
                value_contains_null: *value_contains_null,
            }
        }
        _ if own.is_nested() || stored.is_nested() || *stored == Null => own.clone(),
        _ => stored.clone(),
    }
}
