//! Statements about databases, and those that list, describe and drop.

mod cache;
mod function;
mod view;

use deltawire_types::{Error, Result, quote_path, same_name};

use super::lexer::Kind;
use super::parser::Parser;
use crate::plan::{Command, CreateMode, DatabaseChange, Name, Properties, Securable, ViewKind};

pub(super) const DATABASE: [&str; 3] = ["DATABASE", "SCHEMA", "NAMESPACE"];

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Option<Command>> {
        if self.eat_any(&DATABASE) {
            return self.create_database().map(Some);
        }
        let replace = self.eat("OR REPLACE");
        if self.at_any(&["TABLE", "EXTERNAL TABLE"]) {
            let mode = if replace { CreateMode::CreateOrReplace } else { CreateMode::Create };
            return self.create_table(mode).map(Some);
        }
        let kind = if self.eat("FUNCTION") {
            return self.create_function(replace).map(Some);
        } else if self.eat_any(&["GLOBAL TEMPORARY VIEW", "GLOBAL TEMP VIEW"]) {
            ViewKind::GlobalTemporary
        } else if self.eat_any(&["TEMPORARY VIEW", "TEMP VIEW"]) {
            ViewKind::Temporary
        } else if self.eat("VIEW") {
            ViewKind::Permanent
        } else {
            return Ok(None);
        };
        self.create_view(replace, kind).map(Some)
    }

    pub(super) fn alter(&mut self) -> Result<Option<Command>> {
        if self.eat_any(&DATABASE) {
            return self.alter_database().map(Some);
        }
        if self.eat("VIEW") {
            return self.alter_view().map(Some);
        }
        self.after("TABLE", Self::alter_table)
    }

    fn create_database(&mut self) -> Result<Command> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.name()?;
        let (mut comment, mut location, mut properties) = (None, None, None);
        while self.clause("COMMENT", &mut comment, Self::string)?
            || self.clause("LOCATION", &mut location, Self::location)?
            || self.clause("WITH DBPROPERTIES", &mut properties, Self::database_properties)?
            || self.clause("WITH PROPERTIES", &mut properties, Self::database_properties)?
        {}
        self.refuse(&[("DEFAULT COLLATION", "collations")])?;
        let properties = properties.unwrap_or_default();
        Ok(Command::CreateDatabase { name, if_not_exists, comment, location, properties })
    }

    fn alter_database(&mut self) -> Result<Command> {
        let name = self.name()?;
        if let Some(command) = self.new_owner(Securable::Database(name.clone()))? {
            return Ok(command);
        }
        let change = if self.eat_any(&["SET DBPROPERTIES", "SET PROPERTIES"]) {
            DatabaseChange::SetProperties(self.database_properties()?)
        } else if self.eat_any(&["UNSET DBPROPERTIES", "UNSET PROPERTIES"]) {
            DatabaseChange::UnsetProperties(self.parenthesized_list(Self::property_key)?)
        } else if self.eat("SET LOCATION") {
            DatabaseChange::Location(self.location()?)
        } else {
            self.refuse(&[("DEFAULT COLLATION", "a database's default collation")])?;
            return Err(self.expected("a change to the database"));
        };
        Ok(Command::AlterDatabase { name, change })
    }

    fn database_properties(&mut self) -> Result<Properties> {
        let properties = self.properties()?;
        match properties.iter().find(|(key, _)| key == "location" || key == "owner") {
            Some((key, _)) => {
                let message = format!("The database property '{key}' is reserved.");
                Err(self
                    .error("UNSUPPORTED_FEATURE.SET_NAMESPACE_PROPERTY", "0A000", message)
                    .with("property", key))
            }
            None => Ok(properties),
        }
    }

    pub(super) fn drop_object(&mut self) -> Result<Option<Command>> {
        if self.eat_any(&["TEMPORARY FUNCTION", "TEMP FUNCTION"]) {
            let (if_exists, name) = (self.eat("IF EXISTS"), self.identifier()?);
            return Ok(Some(Command::UnregisterFunction { name, if_exists }));
        }
        if !self.at_any(&DATABASE) && !self.at_any(&["TABLE", "VIEW", "FUNCTION"]) {
            return Ok(None);
        }
        let object = self.advance();
        let if_exists = self.eat("IF EXISTS");
        let name = self.name()?;
        Ok(Some(if object.is("TABLE") {
            // There is no trash, so every drop purges.
            self.eat("PURGE");
            Command::DropTable { name, if_exists }
        } else if object.is("VIEW") {
            Command::DropView { name, if_exists }
        } else if object.is("FUNCTION") {
            Command::DropFunction { name, if_exists }
        } else {
            let cascade = !self.eat("RESTRICT") && self.eat("CASCADE");
            Command::DropDatabase { name, if_exists, cascade }
        }))
    }

    pub(super) fn use_database(&mut self) -> Result<Command> {
        self.eat_before_name(&DATABASE);
        self.name().map(Command::Use)
    }

    pub(super) fn show(&mut self) -> Result<Option<Command>> {
        Ok(Some(if self.eat_any(&["DATABASES", "SCHEMAS", "NAMESPACES"]) {
            let catalog = match self.within()?.as_deref() {
                None => None,
                Some([catalog]) => Some(catalog.clone()),
                Some(_) => return Err(Error::unsupported("databases inside a database")),
            };
            Command::ShowDatabases { catalog, pattern: self.pattern()? }
        } else if self.eat("TABLES") {
            Command::ShowTables { database: self.within()?, pattern: self.pattern()? }
        } else if self.eat("TABLE EXTENDED") {
            let database = self.within()?;
            self.expect("LIKE")?;
            let pattern = self.string()?;
            self.refuse(&[("PARTITION", "SHOW TABLE EXTENDED of a partition")])?;
            Command::ShowTablesExtended { database, pattern }
        } else if self.eat("CREATE TABLE") {
            let table = self.name()?;
            self.refuse(&[("AS SERDE", "SHOW CREATE TABLE .. AS SERDE")])?;
            Command::ShowCreateTable { table }
        } else if self.eat("PARTITIONS") {
            let table = self.name()?;
            let partition = self.after("PARTITION", Self::partition_spec)?.unwrap_or_default();
            Command::ShowPartitions { table, partition, as_folders: false }
        } else if self.eat_any(&["GRANTS", "GRANT"]) {
            self.show_grants()?
        } else if self.eat("CATALOGS") {
            Command::ShowCatalogs { pattern: self.pattern()? }
        } else if self.eat_any(&["CURRENT DATABASE", "CURRENT SCHEMA", "CURRENT NAMESPACE"]) {
            Command::ShowCurrentDatabase
        } else if self.at_any(&["FUNCTIONS", "USER FUNCTIONS", "SYSTEM FUNCTIONS", "ALL FUNCTIONS"])
        {
            self.show_functions()?
        } else if self.eat("VIEWS") {
            Command::ShowViews { database: self.within()?, pattern: self.pattern()? }
        } else if self.eat("COLUMNS") {
            self.show_columns()?
        } else if self.eat("TBLPROPERTIES") {
            let table = self.name()?;
            let key = self.at("(").then(|| self.parenthesized(Self::property_key)).transpose()?;
            Command::ShowProperties { table, key }
        } else {
            return Ok(None);
        }))
    }

    fn show_columns(&mut self) -> Result<Command> {
        let mut table = self.within()?.ok_or_else(|| self.expected("FROM or IN"))?;
        if let Some(database) = self.within()? {
            match (table.iter().nth_back(1), database.last()) {
                (None, _) => table = [database, table].concat(),
                (Some(own), Some(given)) if same_name(own, given) => {}
                (Some(own), _) => {
                    let (given, own) = (quote_path(&database), quote_path(&[own]));
                    let message = format!("The table is in {own}, but the statement says {given}.");
                    return Err(Error::analysis(
                        "SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE",
                        "42K05",
                        message,
                    )
                    .with("namespaceA", given)
                    .with("namespaceB", own));
                }
            }
        }
        Ok(Command::ShowColumns { table })
    }

    fn within(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["FROM", "IN"]).then(|| self.name()).transpose()
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        (self.eat("LIKE") || self.peek().kind == Kind::String).then(|| self.string()).transpose()
    }

    pub(super) fn describe(&mut self) -> Result<Command> {
        if self.eat_before_name(&["HISTORY"]) {
            let table = self.table_ref()?;
            return Ok(Command::DescribeHistory {
                table,
                limit: self.after("LIMIT", Self::integer)?,
            });
        }
        if self.eat_before_name(&["DETAIL"]) {
            return Ok(Command::DescribeDetail { table: self.table_ref()? });
        }
        if self.eat_before_name(&DATABASE) {
            let extended = self.eat_before_name(&["EXTENDED"]);
            return Ok(Command::DescribeDatabase { name: self.name()?, extended });
        }
        if self.eat_before_name(&["FUNCTION"]) {
            self.eat_before_name(&["EXTENDED"]);
            return self.described_function().map(Command::DescribeFunction);
        }
        if self.eat_before_name(&["PROCEDURE"]) {
            return Err(Error::unsupported("DESCRIBE PROCEDURE"));
        }
        if self.eat_before_name(&["QUERY"])
            || self.at("(")
            || (self.query_keyword_at(0) && !self.at("TABLE"))
        {
            return self.query().map(Command::DescribeQuery);
        }
        self.eat_before_name(&["TABLE"]);
        let extended = self.eat_before_name(&["EXTENDED", "FORMATTED"]);
        let table = self.name()?;
        self.refuse(&[
            ("PARTITION (", "DESCRIBE of a partition"),
            ("AS JSON", "DESCRIBE AS JSON"),
        ])?;
        let column = self.peek().is_identifier().then(|| self.name()).transpose()?;
        Ok(Command::DescribeTable { table, extended, column })
    }

    /// Takes one of `keywords`, unless it is itself the name that must follow.
    pub(super) fn eat_before_name(&mut self, keywords: &[&str]) -> bool {
        !self.ahead(1).is_any(&["", "."]) && self.eat_any(keywords)
    }
}
