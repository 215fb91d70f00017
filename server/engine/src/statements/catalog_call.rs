//! The methods of `spark.catalog`. Clients read these results by position.

use arrow::datatypes::DataType as Arrow;
use deltawire_storage::Location;
use deltawire_syntax::plan::{CatalogCall, CreateTable, Plan, TableRef};
use deltawire_types::{DataType, Result, ScalarValue, StructField, StructType, same_name};
use futures::StreamExt;

use super::function::{self, Function};
use super::listing::{flag, listing, optional_text, text};
use super::subject::{Identity, Subject, comment_of, table_type};
use super::{create_table, database, show_tables};
use crate::Session;
use crate::access::Need;
use crate::catalog::{
    DEFAULT_CATALOG, DatabaseEntry, GLOBAL_TEMP_DATABASE, is_denial, is_unreadable,
};
use crate::resolve::Resolver;
use crate::rows::Rows;
use crate::tables::delta_path;
use crate::views::ViewName;

/// How many tables' logs a listing reads at once, for their comments.
const CONCURRENT_TABLES: usize = 8;

pub(super) async fn run(resolver: &mut Resolver, call: &CatalogCall) -> Result<Rows> {
    let session = &std::sync::Arc::clone(resolver.session());
    let answer = |value: bool| listing([flag("value")], [[value]]);
    match call {
        CatalogCall::CurrentCatalog => listing([text("value")], [[session.database().catalog]]),
        CatalogCall::SetCurrentCatalog(name) => database::choose_catalog(session, name),
        CatalogCall::ListCatalogs { pattern } => {
            let rows = database::catalogs(session, pattern.as_deref())
                .into_iter()
                .map(|name| [Some(name), None]);
            listing([text("name"), optional_text("description")], rows)
        }
        CatalogCall::CurrentDatabase => listing([text("value")], [[session.database().database]]),
        CatalogCall::SetCurrentDatabase(name) => database::make_current(session, name).await,
        CatalogCall::ListDatabases { pattern } => databases(
            database::matching(session, &session.database().catalog, pattern.as_deref()).await?,
        ),
        CatalogCall::GetDatabase(name) => databases(vec![database::find(session, name).await?]),
        CatalogCall::DatabaseExists(name) => {
            let name = session.database_name(name)?;
            answer(session.catalog().database(&name).await?.is_some())
        }
        CatalogCall::ListTables { database, pattern, only_views } => {
            list_tables(session, database.as_deref(), pattern.as_deref(), *only_views).await
        }
        CatalogCall::GetTable(name) => {
            let subject = Subject::find(session, name).await?;
            tables(vec![(subject.identity, subject.comment)])
        }
        CatalogCall::TableExists(name) => answer(table_exists(session, name).await?),
        CatalogCall::ListColumns(name) => columns(&Subject::find(session, name).await?),
        CatalogCall::DropTemporaryView { name, global } => {
            let name = ViewName { global: *global, name: name.to_lowercase() };
            answer(session.drop_temporary_view(&name))
        }
        CatalogCall::CreateTable(creation) => {
            create_table::run(resolver, creation).await?;
            Ok(Rows { schema: created_schema(resolver, creation)?, batches: Vec::new() })
        }
        CatalogCall::ListFunctions { database, pattern } => {
            functions(function::matching(session, database.as_deref(), pattern.as_deref()).await?)
        }
        CatalogCall::GetFunction(name) => functions(vec![function::require(session, name).await?]),
        CatalogCall::FunctionExists(name) => answer(function::find(session, name).await?.is_some()),
    }
}

/// The columns of the DataFrame that `createTable` gives back.
pub(super) fn created_schema(
    resolver: &mut Resolver,
    creation: &CreateTable,
) -> Result<StructType> {
    let table = match &creation.table {
        TableRef::Name(name) => Plan::table(name),
        path => Plan::DeltaTable(path.clone()),
    };
    Ok(resolver.relation(&table)?.schema())
}

async fn table_exists(session: &Session, name: &[String]) -> Result<bool> {
    if let Some(path) = delta_path(name) {
        return session.access().delta_table(&Location::parse(path)?, Need::Read)?.exists().await;
    }
    if session.temporary_view(name).is_some() {
        return Ok(true);
    }
    match session.catalog().find(&session.table_name(name)?).await {
        Err(error) if is_denial(&error) => Ok(false),
        Err(error) if is_unreadable(&error) => Ok(true),
        found => Ok(found?.is_some()),
    }
}

async fn list_tables(
    session: &Session,
    database: Option<&[String]>,
    pattern: Option<&str>,
    only_views: bool,
) -> Result<Rows> {
    let (entries, views) = show_tables::matching(session, database, pattern, only_views).await?;
    let with_comments = futures::stream::iter(entries).map(|entry| async move {
        // A table whose log cannot be read is still listed, so that it can be found and dropped.
        let subject = Subject::of_object(session, entry.clone()).await;
        (Identity::from(entry), subject.ok().and_then(|subject| subject.comment))
    });
    let mut found: Vec<_> = with_comments.buffered(CONCURRENT_TABLES).collect().await;
    found.extend(views.into_iter().map(|view| (Identity::Temporary(view), None)));
    tables(found)
}

fn databases(entries: Vec<DatabaseEntry>) -> Result<Rows> {
    let row = |DatabaseEntry { name, location, comment, .. }| {
        [name.database, name.catalog, comment.unwrap_or_default(), location]
    };
    let columns = ["name", "catalog", "description", "locationUri"].map(optional_text);
    listing(columns, entries.into_iter().map(row))
}

/// Each comes with its comment.
fn tables(found: Vec<(Identity, Option<String>)>) -> Result<Rows> {
    let row = |(identity, comment): (Identity, Option<String>)| -> [ScalarValue; 6] {
        let (name, database, kind) = match &identity {
            Identity::View(view) => {
                (view.name.table.clone(), Some(view.name.database.as_str()), "VIEW")
            }
            Identity::Temporary(view) => {
                (view.name.clone(), view.global.then_some(GLOBAL_TEMP_DATABASE), "TEMPORARY")
            }
            Identity::Table(table) => {
                (table.name.table.clone(), Some(table.name.database.as_str()), table_type(table))
            }
            Identity::Path(location) => (location.to_string(), Some("delta"), "EXTERNAL"),
        };
        let temporary = matches!(identity, Identity::Temporary(_));
        let catalog = match &identity {
            Identity::Table(table) => &table.name.catalog,
            _ => DEFAULT_CATALOG,
        };
        [
            name.into(),
            (!temporary).then_some(catalog).into(),
            namespace(database),
            comment.as_deref().into(),
            kind.into(),
            temporary.into(),
        ]
    };
    let columns = [
        text("name"),
        optional_text("catalog"),
        namespace_column(),
        optional_text("description"),
        text("tableType"),
        flag("isTemporary"),
    ];
    listing(columns, found.into_iter().map(row))
}

fn functions(found: Vec<Function>) -> Result<Rows> {
    let row = |function: &Function| -> [ScalarValue; 6] {
        let (name, stored) = match function {
            Function::BuiltIn(name) | Function::Python(name) => (name, None),
            Function::Stored { name, class } => (&name.table, Some((&*name.database, &**class))),
        };
        [
            name.as_str().into(),
            stored.map(|_| DEFAULT_CATALOG).into(),
            stored.map_or(ScalarValue::Null, |(database, _)| namespace(Some(database))),
            function.usage().into(),
            stored.map(|(_, class)| class).into(),
            stored.is_none().into(),
        ]
    };
    let columns = [
        text("name"),
        optional_text("catalog"),
        namespace_column(),
        optional_text("description"),
        optional_text("className"),
        flag("isTemporary"),
    ];
    listing(columns, found.iter().map(row))
}

fn namespace_column() -> StructField {
    StructField::new("namespace", DataType::array(DataType::String), true)
}

fn namespace(database: Option<&str>) -> ScalarValue {
    let parts: Vec<ScalarValue> = database.into_iter().map(Into::into).collect();
    ScalarValue::List(ScalarValue::new_list_nullable(&parts, &Arrow::Utf8))
}

fn columns(subject: &Subject) -> Result<Rows> {
    let row = |field: &StructField| -> [ScalarValue; 7] {
        [
            field.name.as_str().into(),
            comment_of(field).into(),
            field.data_type.simple_name().into(),
            field.nullable.into(),
            subject.is_partition_column(field).into(),
            subject
                .buckets()
                .is_some_and(|it| it.columns.iter().any(|name| same_name(name, &field.name)))
                .into(),
            subject.clustering_keys.contains(&vec![field.name.clone()]).into(),
        ]
    };
    let columns = [
        text("name"),
        optional_text("description"),
        text("dataType"),
        flag("nullable"),
        flag("isPartition"),
        flag("isBucket"),
        flag("isCluster"),
    ];
    listing(columns, subject.schema.iter().map(row))
}
