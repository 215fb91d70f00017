//! Offers the nearest names when a table is not found.

use deltawire_syntax::sql::parse_name;
use deltawire_types::{Error, quote_name};

use super::{Resolver, wait};
use crate::catalog::TableName;
use crate::errors::closest;

const QUESTION: &str = "Did you mean one of";

impl Resolver {
    /// If `error` says that there is no such table, adds those with the most similar names.
    pub(crate) fn suggesting_tables(&self, error: Error) -> Error {
        match self.similar_tables(&error).filter(|similar| !similar.is_empty()) {
            Some(similar) => error.adding(format_args!("{QUESTION} [{}]?", similar.join(", "))),
            None => error,
        }
    }

    fn similar_tables(&self, error: &Error) -> Option<Vec<String>> {
        if error.condition() != "TABLE_OR_VIEW_NOT_FOUND" || error.message().contains(QUESTION) {
            return None;
        }
        let (_, shown) = error.parameters().iter().find(|(key, _)| *key == "relationName")?;
        let name = parse_name(shown).ok()?;
        let full_name = TableName::resolve(&name, &self.database()).ok()?;
        let stored = wait(self.access.catalog().names(&full_name.database_name()));
        let mut known = stored.unwrap_or_default();
        if name.len() == 1 {
            known.extend(self.bindings.table_names());
            known.extend(self.session.views.names());
        }
        let missing = quote_name(&full_name.table);
        Some(closest(&missing, known.iter().map(|it| quote_name(it)).filter(|it| *it != missing)))
    }
}
