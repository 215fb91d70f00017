//! The configuration file. Its keys become flags, so that both have one definition.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use clap::{Command, Parser};
use toml::{Table, Value};

use crate::server::Result;

const VERSION: i64 = 1;

/// The file's tables, which may hold secrets and so have no flags.
pub struct Sections {
    pub storage: BTreeMap<String, String>,
    /// Only a server uses them.
    pub catalogs: BTreeMap<String, BTreeMap<String, String>>,
}

/// The file's values under those of the command line, and its tables.
pub fn under_command_line<Flags: Parser>(path: &Path) -> Result<(Flags, Sections)> {
    // The names of the program and of its command come first.
    load(path, std::env::args_os().skip(2))
        .map_err(|cause| format!("cannot use {}: {cause}", path.display()).into())
}

fn load<Flags: Parser>(
    path: &Path,
    command_line: impl Iterator<Item = OsString>,
) -> Result<(Flags, Sections)> {
    let mut table = parse(&std::fs::read_to_string(path)?)?;
    if table.remove("version").is_some_and(|version| version.as_integer() != Some(VERSION)) {
        return Err(format!("this build reads only version {VERSION} of the file").into());
    }
    let storage = section("storage", table.remove("storage").as_ref(), text)?;
    let catalog =
        |name: &str, value: &Value| section(&format!("catalogs.{name}"), Some(value), text);
    let catalogs = section("catalogs", table.remove("catalogs").as_ref(), catalog)?;
    let (command, mut arguments) = (Flags::command(), vec![OsString::from("deltawire")]);
    for (key, value) in &table {
        arguments.extend(flag(&command, key, value)?.map(OsString::from));
    }
    let config = Flags::try_parse_from(arguments.into_iter().chain(command_line));
    let config = config.map_err(|error| {
        let text = error.to_string();
        text.lines().next().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })?;
    Ok((config, Sections { storage, catalogs }))
}

/// The library's own message quotes the line, which may hold a secret.
fn parse(text: &str) -> Result<Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", before.matches('\n').count() + 1, error.message()).into()
    })
}

fn flag(command: &Command, key: &str, value: &Value) -> Result<Option<String>> {
    let known =
        command.get_arguments().find(|flag| flag.get_long() == Some(key) && key != "config");
    let known = known.ok_or_else(|| format!("`{key}` is not a setting"))?;
    match (known.get_action().takes_values(), value) {
        (true, _) => Ok(Some(format!("--{key}={}", text(key, value)?))),
        (false, Value::Boolean(on)) => Ok(on.then(|| format!("--{key}"))),
        (false, _) => Err(format!("`{key}` must be true or false").into()),
    }
}

fn section<T>(
    name: &str,
    value: Option<&Value>,
    read: impl Fn(&str, &Value) -> Result<T>,
) -> Result<BTreeMap<String, T>> {
    let table = value.map(|it| it.as_table().ok_or_else(|| format!("`{name}` must be a table")));
    let entries = table.transpose()?.into_iter().flatten();
    entries.map(|(key, value)| Ok((key.clone(), read(key, value)?))).collect()
}

fn text(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(flag.to_string()),
        _ => Err(format!("`{key}` must be text, a whole number, true or false").into()),
    }
}
