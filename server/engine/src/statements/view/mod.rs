//! Views of all three kinds: making them here, and changing them in `alter`.

mod alter;

use std::cmp::Ordering;
use std::collections::HashMap;

pub(super) use alter::alter;
use deltawire_functions::{FunctionKind, function_kind};
use deltawire_syntax::plan::{CreateMode, CreateView, Expr, Plan, TransformKind, ViewKind};
use deltawire_types::{Error, Result, StructField, StructType, quote_name, quote_path};
use itertools::Itertools;

use crate::catalog::{Object, TableName, ViewEntry, table_exists};
use crate::errors::duplicate_column;
use crate::resolve::{Parameters, Resolver};
use crate::rows::Rows;
use crate::views::{View, ViewName};

pub(super) async fn create(resolver: &mut Resolver, creation: &CreateView) -> Result<Rows> {
    if creation.kind != ViewKind::Permanent {
        return create_temporary(resolver, creation);
    }
    let name = resolver.session().table_name(&creation.name)?;
    let entry = permanent_entry(resolver, &name, creation)?;
    let choose = |found: Option<Object>| match (found, creation.mode) {
        (Some(_), CreateMode::IfNotExists) => Ok(None),
        (Some(_), CreateMode::Create) => Err(table_exists(&name)),
        (Some(Object::Table(_)), _) => Err(not_a_view(&name, "CREATE OR REPLACE VIEW")),
        _ => Ok(Some(entry.clone())),
    };
    resolver.access().catalog().put_view(&name, &choose).await?;
    if creation.mode == CreateMode::CreateOrReplace {
        resolver.session().caches.remove_stored(|cached| *cached == name);
    }
    Ok(Rows::default())
}

fn create_temporary(resolver: &mut Resolver, creation: &CreateView) -> Result<Rows> {
    let (name, shown) = (creation.name.concat(), quote_path(&creation.name));
    let global = creation.kind == ViewKind::GlobalTemporary;
    let replace = creation.mode == CreateMode::CreateOrReplace;
    let schema = declared_schema(creation, query_schema(resolver, creation)?)?;
    let from_dataframe = matches!(creation.query, Plan::Tagged { .. });
    if replace
        && !from_dataframe
        && resolver.views_used().contains_key(&ViewName { global, name: name.to_lowercase() })
    {
        let message = format!("The view {shown} would be defined by itself.");
        return Err(Error::analysis("RECURSIVE_VIEW", "42K0H", message).with("viewIdent", shown));
    }
    let session = resolver.session();
    let view = View {
        plan: creation.query.clone(),
        columns: creation.columns.iter().map(|(name, _)| name.clone()).collect(),
        schema,
        database: session.database(),
        settings: session.settings().for_results(),
        parameters: resolver.parameters().clone(),
        built_on: from_dataframe.then(|| resolver.views_used().clone()),
    };
    match session.views(global).insert(&name, view, replace) {
        Some(old) if replace => session.caches.remove_view(&old),
        Some(_) => {
            let message = format!("There already is a temporary view named {shown}.");
            return Err(Error::analysis("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", message)
                .with("relationName", shown));
        }
        None => {}
    }
    Ok(Rows::default())
}

/// Checks that the query can stand alone, in any session.
fn permanent_entry(
    resolver: &mut Resolver,
    name: &TableName,
    creation: &CreateView,
) -> Result<ViewEntry> {
    let text = creation.text.clone().ok_or_else(|| Error::internal("A view lacks its text."))?;
    let own = query_schema(resolver, creation)?;
    if let Some(temporary) = resolver.views_used().keys().next() {
        let temporary = quote_name(&temporary.name);
        let message = format!("The view {name} would outlast the temporary view {temporary}.");
        return Err(Error::analysis("INVALID_TEMP_OBJ_REFERENCE", "42K0F", message)
            .with("objName", name)
            .with("tempObjName", temporary));
    }
    if creation.columns.is_empty() && has_unnamed_expression(&creation.query) {
        let message = format!("Each computed column of the view {name} needs a name. Use AS.");
        return Err(Error::analysis("CREATE_PERMANENT_VIEW_WITHOUT_ALIAS", "0A000", message)
            .with("name", name));
    }
    let schema = declared_schema(creation, own.clone())?;
    if let Some(field) = schema.iter().duplicates_by(|field| field.name.to_lowercase()).next() {
        return Err(duplicate_column(&field.name));
    }
    let session = resolver.session();
    let (database, settings) = (session.database(), session.settings().for_results());
    let alone = View {
        plan: deltawire_syntax::sql::parse_statement(&text)?,
        columns: Vec::new(),
        schema: own.clone(),
        database: database.clone(),
        settings: settings.clone(),
        parameters: Parameters::default(),
        built_on: Some(HashMap::new()),
    };
    resolver
        .without_caches(|resolver| resolver.view_query(name, alone))
        .map_err(|error| needing_variable(name, error))?;
    Ok(ViewEntry {
        name: name.clone(),
        text,
        database,
        settings,
        schema,
        query_columns: own.iter().map(|field| field.name.clone()).collect(),
        schema_mode: creation.schema_mode,
        comment: creation.comment.clone(),
        properties: creation.properties.iter().cloned().collect(),
    })
}

/// A name that only this session could resolve was one of its variables.
fn needing_variable(view: &TableName, error: Error) -> Error {
    let conditions = ["UNRESOLVED_COLUMN", "NOT_A_CONSTANT_STRING"];
    if !conditions.iter().any(|condition| error.condition().starts_with(condition)) {
        return error;
    }
    let message = format!("The view {view} would outlast a variable that it uses.");
    Error::analysis("INVALID_TEMP_OBJ_REFERENCE", "42K0F", message).with("objName", view)
}

/// A cache would hide the views that the query uses.
fn query_schema(resolver: &mut Resolver, creation: &CreateView) -> Result<StructType> {
    Ok(resolver.without_caches(|resolver| resolver.relation(&creation.query))?.schema())
}

/// The query's columns, with the names and comments that the view gives them.
fn declared_schema(creation: &CreateView, query: StructType) -> Result<StructType> {
    let (named, own) = (creation.columns.len(), query.len());
    let declare = |(field, (name, comment)): (&StructField, &(String, Option<String>))| {
        let mut field = StructField { name: name.clone(), ..field.clone() };
        field.metadata.extend(comment.clone().map(|text| ("comment".to_owned(), text.into())));
        field
    };
    let condition = match own.cmp(&named) {
        _ if named == 0 => return Ok(query),
        Ordering::Equal => return Ok(query.iter().zip(&creation.columns).map(declare).collect()),
        Ordering::Less => "CREATE_VIEW_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS",
        Ordering::Greater => "CREATE_VIEW_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS",
    };
    let view = quote_path(&creation.name);
    let message = format!("The view {view} names {named} columns, but its query has {own}.");
    Err(Error::analysis(condition, "21S01", message))
}

fn has_unnamed_expression(query: &Plan) -> bool {
    match query {
        Plan::Select(select) => select.items.iter().any(|item| {
            matches!(item, Expr::Call(call)
                if function_kind(&call.name.to_lowercase()) != Some(FunctionKind::Generator))
        }),
        Plan::SetOperation(operation) => has_unnamed_expression(&operation.left),
        Plan::Transform(hinted) if matches!(hinted.kind, TransformKind::Hint { .. }) => {
            has_unnamed_expression(&hinted.input)
        }
        Plan::Sort { input, .. }
        | Plan::Limit { input, .. }
        | Plan::Offset { input, .. }
        | Plan::With { input, .. } => has_unnamed_expression(input),
        _ => false,
    }
}

fn not_a_view(name: &TableName, statement: &str) -> Error {
    let message = format!("{statement} needs a view, but {name} is a table.");
    Error::analysis("EXPECT_VIEW_NOT_TABLE.NO_ALTERNATIVE", "42809", message)
        .with("operation", statement)
        .with("tableName", name)
}

pub(super) fn not_permanent(name: &[String], statement: &str) -> Error {
    let name = quote_path(name);
    let message = format!("{statement} needs a permanent view, but {name} is temporary.");
    Error::analysis("EXPECT_PERMANENT_VIEW_NOT_TEMP", "42809", message)
        .with("operation", statement)
        .with("viewName", name)
}
