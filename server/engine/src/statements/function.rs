//! Listing and describing functions, the session's own, and the catalog's record of those written for the JVM.

use std::sync::Arc;

use deltawire_functions::{FunctionKind, function_kind, function_names};
use deltawire_syntax::plan::{CreateMode, PythonFunction};
use deltawire_types::{Error, Result, quote_name, quote_path};
use itertools::Itertools;

use super::listing::{listing, text};
use super::pattern::NamePattern;
use crate::Session;
use crate::catalog::TableName;
use crate::resolve::TABLE_FUNCTIONS;
use crate::rows::Rows;

pub(super) enum Function {
    BuiltIn(String),
    Python(String),
    Stored { name: TableName, class: String },
}

impl Function {
    pub fn usage(&self) -> String {
        let Self::BuiltIn(name) = self else { return "N/A.".to_owned() };
        let kind = match function_kind(name) {
            Some(FunctionKind::Aggregate) => "aggregate",
            Some(FunctionKind::Window) => "window",
            Some(FunctionKind::Generator) => "generator",
            Some(_) => "scalar",
            None => "table",
        };
        format!("A built-in {kind} function.")
    }

    fn full_name(&self) -> String {
        match self {
            Self::BuiltIn(name) | Self::Python(name) => name.clone(),
            Self::Stored { name, .. } => name.parts().join("."),
        }
    }
}

pub(super) async fn create(
    session: &Session,
    name: &[String],
    class: &str,
    mode: CreateMode,
) -> Result<Rows> {
    let (name, replace) = (session.table_name(name)?, mode == CreateMode::CreateOrReplace);
    let created = session.catalog().put_function(&name, class, replace).await?;
    if !created && mode == CreateMode::Create {
        let message = format!("There is already a function {name}.");
        return Err(
            Error::analysis("ROUTINE_ALREADY_EXISTS", "42723", message).with("routineName", name)
        );
    }
    Ok(Rows::default())
}

pub(super) fn register(session: &Session, function: &Arc<PythonFunction>) -> Result<Rows> {
    session.require_python()?;
    session.python.register(function).map(|()| Rows::default())
}

pub(super) fn unregister(session: &Session, name: &str, if_exists: bool) -> Result<Rows> {
    if !session.python.unregister(name) && !if_exists {
        return Err(not_found(quote_name(name)));
    }
    Ok(Rows::default())
}

pub(super) async fn drop(session: &Session, name: &[String], if_exists: bool) -> Result<Rows> {
    let name = session.table_name(name)?;
    if !session.catalog().drop_function(&name).await? && !if_exists {
        return Err(not_found(name));
    }
    Ok(Rows::default())
}

pub(super) async fn show(
    session: &Session,
    database: Option<&[String]>,
    pattern: Option<&str>,
    built_in: bool,
    stored: bool,
) -> Result<Rows> {
    let is_wanted = |function: &&Function| {
        if matches!(function, Function::BuiltIn(_)) { built_in } else { stored }
    };
    let functions = matching(session, database, pattern).await?;
    let names = functions.iter().filter(is_wanted).map(Function::full_name).sorted();
    listing([text("function")], names.map(|name| [name]))
}

pub(super) async fn describe(session: &Session, name: &[String]) -> Result<Rows> {
    let function = require(session, name).await?;
    let mut lines = vec![format!("Function: {}", function.full_name())];
    if let Function::Stored { class, .. } = &function {
        lines.push(format!("Class: {class}"));
    }
    lines.push(format!("Usage: {}", function.usage()));
    listing([text("function_desc")], lines.into_iter().map(|line| [line]))
}

/// The built-in functions, the session's, and then those of a database.
pub(super) async fn matching(
    session: &Session,
    database: Option<&[String]>,
    pattern: Option<&str>,
) -> Result<Vec<Function>> {
    let database = session.database_or_current(database)?;
    let stored = session.catalog().functions(&database).await?;
    let pattern = NamePattern::new(pattern);
    let stored = stored.into_iter().filter(|(name, _)| pattern.matches(name));
    let stored =
        stored.map(|(name, class)| Function::Stored { name: database.table(&name), class });
    let built_in = built_in_names().filter(|name| pattern.matches(name)).sorted().dedup();
    let python = session.python.names().into_iter().filter(|name| pattern.matches(name));
    let built_in = built_in.map(|name| Function::BuiltIn(name.to_owned()));
    Ok(built_in.chain(python.map(Function::Python)).chain(stored).collect())
}

pub(super) async fn find(session: &Session, name: &[String]) -> Result<Option<Function>> {
    if let [name] = name
        && built_in_names().any(|known| known.eq_ignore_ascii_case(name))
    {
        return Ok(Some(Function::BuiltIn(name.to_lowercase())));
    }
    if let [name] = name
        && session.python.names().contains(&name.to_lowercase())
    {
        return Ok(Some(Function::Python(name.to_lowercase())));
    }
    let name = session.table_name(name)?;
    let class = match session.catalog().functions(&name.database_name()).await {
        Err(error) if error.condition() == "SCHEMA_NOT_FOUND" => None,
        functions => functions?.remove(&name.table),
    };
    Ok(class.map(|class| Function::Stored { name, class }))
}

pub(super) async fn require(session: &Session, name: &[String]) -> Result<Function> {
    find(session, name).await?.ok_or_else(|| {
        let name = quote_path(name);
        Error::analysis("UNRESOLVED_ROUTINE", "42883", format!("There is no function {name}."))
            .with("routineName", name)
    })
}

fn not_found(name: impl std::fmt::Display) -> Error {
    let message = format!("There is no function {name}.");
    Error::analysis("ROUTINE_NOT_FOUND", "42883", message).with("routineName", name)
}

fn built_in_names() -> impl Iterator<Item = &'static str> {
    function_names().chain(TABLE_FUNCTIONS)
}
