//! The commit that creates or replaces a Delta table.

use deltawire_delta::actions::Metadata;
use deltawire_delta::clustering::{Key, key_list};
use deltawire_delta::{Operation, Table, properties, schema};
use deltawire_syntax::plan::{CreateMode, CreateTable, SaveMode};
use deltawire_types::{Error, Result};
use serde_json::{Value, json};

use super::{Origin, existing, not_empty};
use crate::column_values;
use crate::resolve::{Relation, Resolver};
use crate::statements::alter_table::{clustering, collation};
use crate::statements::save::write_operation;
use crate::write::{self, Replaced, WriteOptions, evolution};

pub(super) async fn create(
    resolver: &mut Resolver,
    creation: &CreateTable,
    table: &Table,
    managed: bool,
    rows: Option<Relation>,
    origin: Origin,
) -> Result<()> {
    if creation.buckets.is_some() {
        let message = "A Delta table has no buckets. Use CLUSTER BY.";
        return Err(Error::analysis("DELTA_OPERATION_NOT_ALLOWED_DETAIL", "0AKDC", message));
    }
    let options = WriteOptions::new(&creation.options, resolver.session().settings())?;
    let mut given = options.properties.clone();
    given.extend(properties::validate(creation.properties.iter().map(|(k, v)| (&**k, &**v)))?);
    let columns = match &rows {
        Some(rows) => evolution::columns_for(&rows.schema())?,
        None => schema::to_stored(&creation.columns.iter().cloned().collect()),
    };
    let columns = collation::declare(creation, columns, &mut given)?;

    let replace = matches!(creation.mode, CreateMode::Replace | CreateMode::CreateOrReplace);
    if !replace && origin != Origin::Writer(SaveMode::Append) {
        // Giving a name to a table writes nothing, so it works whatever the table's features.
        if let (None, Some(found)) = (&rows, table.latest().await?) {
            return existing::check_same(&found, &columns, creation, given);
        }
        if table.store().has_files().await? {
            return Err(not_empty(table.location()));
        }
    }

    clustering::check_new_properties(given.keys())?;
    let replaced = match origin {
        _ if !replace => Replaced::Nothing,
        Origin::Writer(_) => Replaced::by_overwrite(&options),
        Origin::Statement if options.replace_where.is_some() => {
            return Err(Error::unsupported("replaceWhere when a table is replaced"));
        }
        // The definition is new, so no old file may stay, whatever the session says of overwrites.
        Origin::Statement => Replaced::Everything,
    };
    let mut transaction = write::begin(resolver, table).await?;
    let keeps_table = transaction.snapshot().is_some() && origin != Origin::Statement;
    if keeps_table {
        evolution::make_room(
            &mut transaction,
            &columns,
            &creation.partition_by,
            &replaced,
            &options,
        )?;
    } else {
        let mut configuration = write::default_properties(resolver.session().settings())?;
        configuration.extend(given);
        transaction.set_table_id(uuid::Uuid::new_v4().to_string());
        transaction.replace_metadata(Metadata {
            description: creation.comment.clone(),
            ..evolution::new_metadata(&columns, &creation.partition_by, configuration)
        })?;
    }

    if rows.is_none() {
        column_values::check_declared(resolver, transaction.definition()?)?;
    }
    let redefines = !keeps_table || replaced.replaces_schema(&options, &creation.partition_by)?;
    let keys = clustering::settle(&mut transaction, creation.cluster_by.as_ref(), redefines)?;

    let metadata = transaction.definition()?.metadata();
    let mut operation = operation(creation.mode, rows.is_some(), managed, metadata, &keys);
    match replaced {
        Replaced::Where(_) if transaction.snapshot().is_some() => {
            operation = write_operation(SaveMode::Overwrite, &creation.partition_by);
        }
        _ if origin == Origin::Writer(SaveMode::Overwrite) => {
            operation.parameters.push(("isV1SaveAsTableOverwrite", true.into()));
        }
        _ => {}
    }
    operation.parameters.extend(options.history_parameters(replace));

    write::load(resolver, transaction, rows.map(Into::into), replaced, operation, &options).await
}

fn operation(
    mode: CreateMode,
    has_query: bool,
    managed: bool,
    table: &Metadata,
    keys: &[Key],
) -> Operation {
    let (plain, with_query) = match mode {
        CreateMode::Create | CreateMode::IfNotExists => ("CREATE TABLE", "CREATE TABLE AS SELECT"),
        CreateMode::Replace => ("REPLACE TABLE", "REPLACE TABLE AS SELECT"),
        CreateMode::CreateOrReplace => {
            ("CREATE OR REPLACE TABLE", "CREATE OR REPLACE TABLE AS SELECT")
        }
    };
    let parameters: Vec<(_, Value)> = vec![
        ("partitionBy", json!(table.partition_columns).to_string().into()),
        ("clusterBy", key_list(keys).into()),
        ("description", table.description.clone().into()),
        ("isManaged", managed.to_string().into()),
        ("properties", json!(table.configuration).to_string().into()),
    ];
    Operation {
        name: if has_query { with_query } else { plain },
        parameters,
        ..Operation::default()
    }
}
