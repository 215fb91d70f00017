//! `DataFrameWriter`'s `save` and `saveAsTable`.

use datafusion::logical_expr::LogicalPlanBuilder;
use deltawire_delta::{Operation, Table};
use deltawire_storage::Location;
use deltawire_syntax::plan::{ClusterBy, CreateMode, CreateTable, Expr, Save, SaveMode, TableRef};
use deltawire_types::{Error, ErrorKind, Result, same_name};
use futures::TryStreamExt;

use super::alter_table::clustering;
use super::create_table::{self, Origin};
use super::{file_table, insert};
use crate::access::Need;
use crate::catalog::{Object, TableEntry};
use crate::files::Sink;
use crate::resolve::{Relation, Resolver};
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::write::{self, Replaced, WriteOptions, evolution};

pub(super) async fn run(resolver: &mut Resolver, save: &Save) -> Result<Rows> {
    resolver.session().settings().refuse_overrides(&save.options)?;
    if save.cluster_by.is_some() && !save.partition_by.is_empty() {
        let message = "Give either clusterBy or partitionBy, not both.";
        let condition = "SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED";
        return Err(Error::analysis(condition, "42908", message));
    }
    let rows = resolver.relation(&save.input)?;
    if resolver.is_stream(&rows.plan) {
        let message = "A stream is written with writeStream, not with write.";
        return Err(Error::analysis("CALL_ON_STREAMING_DATASET_UNSUPPORTED", "42KDE", message));
    }
    match (&save.target, save.options.get("path")) {
        (None | Some(TableRef::Path(_)), _) if same_name(&format_of(resolver, save), "noop") => {
            discard(resolver, save.mode, rows).await?;
        }
        (Some(TableRef::Name(name)), _) => match delta_path(name) {
            Some(path) => to_path(resolver, save, "delta", path, rows).await?,
            None => to_name(resolver, save, name, rows).await?,
        },
        (Some(TableRef::Path(path)), None) => {
            to_path(resolver, save, &format_of(resolver, save), path, rows).await?;
        }
        (None, Some(path)) => {
            to_path(resolver, save, &format_of(resolver, save), path, rows).await?
        }
        (None, None) => return Err(bad_argument("Saving needs a path.".into())),
        (Some(_), Some(_)) => {
            return Err(bad_argument("Give save() a path or set the option, not both.".into()));
        }
    }
    Ok(Rows::default())
}

/// The parameters that history shows for a `WRITE`.
pub(super) fn write_operation(mode: SaveMode, partition_by: &[String]) -> Operation {
    let partition_by = serde_json::Value::from(partition_by).to_string();
    let parameters =
        vec![("mode", format!("{mode:?}").into()), ("partitionBy", partition_by.into())];
    Operation { name: "WRITE", parameters, ..Operation::default() }
}

fn format_of(resolver: &Resolver, save: &Save) -> String {
    resolver.format_or_default(save.format.as_deref())
}

/// The format `noop`, which runs a query and keeps nothing.
async fn discard(resolver: &Resolver, mode: SaveMode, rows: Relation) -> Result<()> {
    if !matches!(mode, SaveMode::Append | SaveMode::Overwrite) {
        let message = "The format noop takes the mode append or overwrite.";
        return Err(Error::analysis("UNSUPPORTED_DATA_SOURCE_SAVE_MODE", "0A000", message));
    }
    let mut output = resolver.executor().run(rows).await?;
    while output.batches.try_next().await?.is_some() {}
    Ok(())
}

async fn to_path(
    resolver: &mut Resolver,
    save: &Save,
    format: &str,
    path: &str,
    rows: Relation,
) -> Result<()> {
    let table = resolver.access().delta_table(&Location::parse(path)?, Need::Modify)?;
    if same_name(format, "delta") {
        return to_delta(resolver, save, &table, rows).await;
    }
    // Plain files keep no clustering keys, so their rows are sorted once.
    let rows = match &save.cluster_by {
        Some(ClusterBy::Columns(keys)) => sorted(resolver, rows, keys)?,
        _ => rows,
    };
    if matches!(save.mode, SaveMode::Append | SaveMode::Overwrite) && table.exists().await? {
        let message =
            format!("{} is a Delta table. Write to it with format(\"delta\").", table.location());
        return Err(Error::analysis("DELTA_INVALID_FORMAT", "22000", message));
    }
    let Save { mode, partition_by, options, .. } = save;
    file_table::write(resolver, Sink { format, path, mode: *mode, partition_by, options }, rows)
        .await
        .map(drop)
}

fn sorted(resolver: &mut Resolver, rows: Relation, keys: &[Vec<String>]) -> Result<Relation> {
    let mut order = Vec::new();
    for key in keys {
        let key = resolver.expression(&Expr::column(key.clone()), &rows.names)?;
        order.push(key.expr.sort(true, true));
    }
    Ok(Relation { plan: LogicalPlanBuilder::from(rows.plan).sort(order)?.build()?, ..rows })
}

async fn to_delta(
    resolver: &mut Resolver,
    save: &Save,
    table: &Table,
    rows: Relation,
) -> Result<()> {
    let options = WriteOptions::new(&save.options, resolver.session().settings())?;
    let overwrite = save.mode == SaveMode::Overwrite;
    let replaced = if overwrite { Replaced::by_overwrite(&options) } else { Replaced::Nothing };
    let mut transaction = write::begin(resolver, table).await?;
    match (transaction.snapshot().is_some(), save.mode) {
        (true, SaveMode::Ignore) => return Ok(()),
        (true, SaveMode::ErrorIfExists) => {
            let path = table.location();
            let message =
                format!("There is a table at {path}. Choose the mode overwrite or append.");
            return Err(Error::analysis("DELTA_PATH_EXISTS", "42K04", message).with("path", path));
        }
        (true, _) => {
            let (schema, partition_by) = (rows.schema(), &save.partition_by);
            evolution::make_room(&mut transaction, &schema, partition_by, &replaced, &options)?;
        }
        (false, mode) => {
            clustering::check_new_properties(options.properties.keys())?;
            let mut properties = write::default_properties(resolver.session().settings())?;
            properties.extend(options.properties.clone());
            let columns = evolution::columns_for(&rows.schema())?;
            let metadata = evolution::new_metadata(&columns, &save.partition_by, properties);
            transaction.replace_metadata(metadata)?;
            if mode == SaveMode::Append && save.cluster_by.is_none() {
                transaction.join_equal_creation();
            }
        }
    }
    let redefines = transaction.snapshot().is_none()
        || replaced.replaces_schema(&options, &save.partition_by)?;
    clustering::settle(&mut transaction, save.cluster_by.as_ref(), redefines)?;
    let mut operation = write_operation(save.mode, &save.partition_by);
    operation.parameters.extend(options.history_parameters(overwrite));

    write::load(resolver, transaction, Some(rows.into()), replaced, operation, &options).await
}

async fn to_name(
    resolver: &mut Resolver,
    save: &Save,
    name: &[String],
    rows: Relation,
) -> Result<()> {
    match to_name_once(resolver, save, name, rows.clone()).await {
        // Another server made the table meanwhile. These modes then write to that.
        Err(error)
            if error.condition() == "TABLE_OR_VIEW_ALREADY_EXISTS"
                && matches!(save.mode, SaveMode::Append | SaveMode::Overwrite)
                && save.options.get("path").is_none() =>
        {
            to_name_once(resolver, save, name, rows).await
        }
        outcome => outcome,
    }
}

async fn to_name_once(
    resolver: &mut Resolver,
    save: &Save,
    name: &[String],
    rows: Relation,
) -> Result<()> {
    let (engine, full_name) = (resolver.engine(), resolver.session().table_name(name)?);
    let find = async || {
        let found = resolver.access().find_rival(&full_name).await;
        found.map(|found| if let Some(Object::Table(entry)) = found { Some(entry) } else { None })
    };
    let (mut entry, mut _turn) = (find().await?, None);
    if entry.is_none() {
        let turn = engine.turn_to_create(&full_name).await;
        entry = find().await?;
        _turn = entry.is_none().then_some(turn);
    }
    let mode = match (save.mode, &entry) {
        (SaveMode::Append, Some(entry)) => return append(resolver, save, entry, rows).await,
        (SaveMode::Append | SaveMode::ErrorIfExists, _) => CreateMode::Create,
        (SaveMode::Ignore, _) => CreateMode::IfNotExists,
        (SaveMode::Overwrite, _) => CreateMode::CreateOrReplace,
    };
    let creation = CreateTable {
        table: TableRef::Name(name.to_vec()),
        mode,
        format: save.format.clone().or(entry.map(|entry| entry.provider)),
        columns: Vec::new(),
        partition_by: save.partition_by.clone(),
        cluster_by: save.cluster_by.clone(),
        buckets: save.buckets.clone(),
        collation: None,
        location: None,
        comment: None,
        properties: Vec::new(),
        options: save.options.clone(),
        query: None,
    };
    create_table::create(resolver, &creation, Some(rows), Origin::Writer(save.mode)).await
}

async fn append(
    resolver: &mut Resolver,
    save: &Save,
    entry: &TableEntry,
    rows: Relation,
) -> Result<()> {
    create_table::check_format(entry, save.format.as_deref().unwrap_or(&entry.provider))?;
    let elsewhere = save.options.get("path").map(Location::parse).transpose()?;
    create_table::check_location(entry, elsewhere.as_ref())?;
    let target = insert::Target::open(resolver, Some(entry), &entry.location).await?;
    let stored = target.partition_columns();
    if !save.partition_by.is_empty() && !evolution::same_names(stored, &save.partition_by) {
        let (stored, given) = (stored.join(", "), save.partition_by.join(", "));
        return Err(bad_argument(format!(
            "The table is partitioned by ({stored}), not by ({given})."
        )));
    }
    let own = entry.definition.as_ref().and_then(|table| table.buckets.as_ref());
    if save.buckets.is_some() && save.buckets.as_ref() != own {
        return Err(bad_argument(format!("The table {} does not have these buckets.", entry.name)));
    }
    match &target {
        insert::Target::Delta(transaction, _) => {
            let mut table = transaction.snapshot().into_iter();
            table.try_for_each(|table| clustering::check_same(table, save.cluster_by.as_ref()))?;
        }
        insert::Target::Files(..) if save.cluster_by.is_some() => {
            return Err(Error::unsupported(format_args!("clustering {} files", entry.provider)));
        }
        insert::Target::Files(..) => {}
    }
    target.append_by_name(resolver, rows, &save.options).await
}

fn bad_argument(message: String) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_OPTION_VALUE", "22023", message)
}
