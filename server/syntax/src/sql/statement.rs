//! Chooses the rule for a statement by its first words.

use deltawire_types::{Error, Result};

use super::parser::Parser;
use crate::plan::{Command, ExplainMode, Plan};

/// The first words of Spark's statements that have no rule here.
const OTHER_STATEMENTS: &str = "ADD BEGIN CALL CLOSE COMMIT DECLARE DFS EXECUTE \
    EXPORT FETCH IMPORT LIST LOAD LOCK OPEN ROLLBACK START UNLOCK";

/// What Spark can create, alter, drop, show or describe, and the words that may come before that.
const OBJECTS: &str = "CATALOG CATALOGS COLLATIONS CREATE CURRENT DATABASE FLOW FUNCTION \
    FUNCTIONS INDEX MACRO NAMESPACE PARTITIONS PROCEDURE PROCEDURES ROLE ROLES SCHEMA TABLE \
    TABLES VAR VARIABLE VIEW";
const MODIFIERS: &str =
    "ALL CACHED GLOBAL MATERIALIZED OR REPLACE STREAMING SYSTEM TEMP TEMPORARY USER";

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Plan> {
        let start = self.position;
        let command = match self.advance().text.to_ascii_uppercase().as_str() {
            "EXPLAIN" => Some(self.explain()?),
            "SET" => Some(self.set()?),
            "RESET" => Some(self.reset()?),
            "USE" => Some(self.use_database()?),
            "SHOW" => self.show()?,
            "DESC" | "DESCRIBE" => Some(self.describe()?),
            "REFRESH" => self.refresh()?,
            "CREATE" => self.create()?,
            "REPLACE" => self.replace_table()?,
            "ALTER" => self.alter()?,
            "CACHE" => Some(self.cache_table()?),
            "UNCACHE" => Some(self.uncache_table()?),
            "CLEAR" => Some(self.clear_cache()?),
            "MSCK" => self.after("REPAIR TABLE", Self::repair_table)?,
            "REPAIR" => self.after("TABLE", Self::repair_table)?,
            "COMMENT" => self.comment_on()?,
            "DROP" => self.drop_object()?,
            "TRUNCATE" => Some(self.truncate()?),
            "RESTORE" => Some(self.restore()?),
            "CONVERT" => Some(self.convert()?),
            "OPTIMIZE" => Some(self.optimize()?),
            "REORG" => Some(self.reorg()?),
            "GRANT" => Some(self.grant()?),
            "REVOKE" => Some(self.revoke()?),
            "VACUUM" => Some(self.vacuum()?),
            "GENERATE" => Some(self.generate()?),
            "ANALYZE" => self.after("TABLE", Self::analyze)?,
            _ => {
                self.position = start;
                return self.with_tables(Self::query_or_change);
            }
        };
        command.map(Plan::from).ok_or_else(|| {
            self.position = start;
            self.unknown_object()
        })
    }

    fn query_or_change(&mut self) -> Result<Plan> {
        let command = match self.peek().text.to_ascii_uppercase().as_str() {
            "INSERT" => self.insert()?,
            "DELETE" => self.delete()?,
            "UPDATE" => self.update()?,
            "MERGE" => self.merge()?,
            "SELECT" | "VALUES" | "TABLE" | "FROM" | "(" => return self.query_body(),
            word if is_among(word, OTHER_STATEMENTS) => {
                return Err(Error::unsupported(format_args!("{word} statements")));
            }
            _ => return Err(self.expected("a statement")),
        };
        Ok(command.into())
    }

    /// The error for a known verb with an object that has no rule, such as `CREATE INDEX`.
    fn unknown_object(&mut self) -> Error {
        let mut words = vec![self.advance().text];
        while is_among(self.peek().text, MODIFIERS) || self.at("ON") {
            words.push(self.advance().text);
        }
        if !is_among(self.peek().text, OBJECTS) {
            return self.expected("a kind of object, such as TABLE");
        }
        words.push(self.advance().text);
        if self.at_any(&["TABLE", "EXTENDED"]) {
            words.push(self.advance().text);
        }
        Error::unsupported(words.join(" ").to_ascii_uppercase())
    }

    fn explain(&mut self) -> Result<Command> {
        self.refuse(&[("CODEGEN", "EXPLAIN CODEGEN"), ("LOGICAL", "EXPLAIN LOGICAL")])?;
        let modes = [
            ("EXTENDED", ExplainMode::Extended),
            ("COST", ExplainMode::Cost),
            ("FORMATTED", ExplainMode::Formatted),
        ];
        let mode = modes.into_iter().find(|(word, _)| self.eat(word));
        let mode = mode.map_or(ExplainMode::Simple, |(_, mode)| mode);
        Ok(Command::Explain { input: self.nested(Self::statement)?, mode })
    }
}

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}
