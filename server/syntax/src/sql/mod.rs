//! Spark SQL text to the unresolved plan.
//!
//! A recursive-descent grammar that never backtracks: where Spark's grammar is ambiguous it looks
//! ahead, and every `(` knows its `)`. As in Spark, almost no keyword is reserved. Spark syntax that
//! the plan cannot express is refused by name.

mod alter_table;
mod call;
mod catalog;
mod column;
mod computed;
mod create_table;
mod data_type;
mod dml;
mod expr;
mod grants;
mod group_by;
mod hint;
mod interval;
mod lambda;
mod lexer;
mod literal;
mod maintenance;
mod nearest;
mod parser;
mod pipe;
mod query;
mod relation;
mod reshape;
mod script;
mod settings;
mod statement;
mod table_argument;
#[cfg(test)]
mod tests;
mod variable;
mod variant_path;
mod window;

use deltawire_types::{DataType, Error, Result};

use crate::plan::{Expr, Name, Plan};
pub use computed::Evaluate;
use parser::Parser;
pub use parser::{MAX_HEIGHT, MAX_NESTING};
pub use script::{ScriptStatement, split_script};

/// A statement whose very form depends on the session's values stays a [`Plan::Text`].
pub fn parse_statement(text: &str) -> Result<Plan> {
    if text.contains("${") {
        return Ok(Plan::Text(text.to_owned()));
    }
    match Parser::parse_all(text, Parser::outermost_statement) {
        Err(error) if error == computed::needs_session() => Ok(Plan::Text(text.to_owned())),
        parsed => parsed,
    }
}

/// Parses what a [`Plan::Text`] holds.
pub fn parse_in_session(text: &str, evaluate: Evaluate) -> Result<Plan> {
    Parser::parse_with(text, Some(evaluate), Parser::outermost_statement)
}

/// An expression, which may end in an alias.
pub fn parse_expression(text: &str) -> Result<Expr> {
    Parser::parse_all(text, Parser::named_expr)
}

pub fn parse_data_type(text: &str) -> Result<DataType> {
    Parser::parse_all(text, Parser::data_type)
}

/// A type as JSON, a type as SQL, or a column list such as `a INT, b STRING`.
pub fn parse_schema(text: &str) -> Result<DataType> {
    if let Ok(json) = serde_json::from_str(text) {
        return DataType::from_json(&json);
    }
    Parser::parse_all(text, Parser::schema)
}

/// A table name, such as `db.t` or `` delta.`/path` ``.
pub fn parse_name(text: &str) -> Result<Name> {
    Parser::parse_all(text, Parser::name)
}

/// A DataFrame's column name: dots outside backticks divide it, and any other character is allowed.
pub fn parse_column_path(text: &str) -> Result<Vec<String>> {
    let invalid = || {
        let message = format!(
            "The column name {text} is malformed: backticks must enclose a whole part, \
             and no part may be empty."
        );
        Error::analysis("INVALID_ATTRIBUTE_NAME_SYNTAX", "42601", message).with("name", text)
    };
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        let quoted = rest.starts_with('`');
        let length = match quoted {
            true => lexer::quoted_length(rest, b'`', false).ok_or_else(invalid)?,
            false => rest.find(['.', '`']).unwrap_or(rest.len()),
        };
        let (part, after) = rest.split_at(length);
        if part.is_empty() && !text.is_empty() {
            return Err(invalid());
        }
        parts.push(if quoted { lexer::unquote_name(part) } else { part.to_owned() });
        if after.is_empty() {
            return Ok(parts);
        }
        rest = after.strip_prefix('.').ok_or_else(invalid)?;
    }
}
