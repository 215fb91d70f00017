//! `CREATE VIEW` and `ALTER VIEW`.

use deltawire_types::{Error, Options, Result, quote_path};

use crate::plan::{
    Command, CreateMode, CreateView, Plan, SchemaMode, Securable, ViewChange, ViewKind,
};
use crate::sql::parser::Parser;

impl Parser<'_> {
    pub(super) fn create_view(&mut self, replace: bool, kind: ViewKind) -> Result<Command> {
        let temporary = kind != ViewKind::Permanent;
        let mode = match (replace, self.eat("IF NOT EXISTS")) {
            (true, true) => {
                let message = "Give either OR REPLACE or IF NOT EXISTS, not both.";
                let condition = "CREATE_VIEW_WITH_IF_NOT_EXISTS_AND_REPLACE";
                return Err(self.error(condition, "42601", message));
            }
            (false, true) if temporary => {
                return Err(self.invalid("A temporary view takes OR REPLACE, not IF NOT EXISTS."));
            }
            (false, true) => CreateMode::IfNotExists,
            (true, false) => CreateMode::CreateOrReplace,
            (false, false) => CreateMode::Create,
        };
        let token = self.peek();
        let name = self.name()?;
        if temporary && name.len() > 1 {
            let message = "A temporary view belongs to no database, so its name has one part.";
            return Err(self
                .error_at(token, "INVALID_TEMP_OBJ_QUALIFIER", "42602", message)
                .with("objectName", quote_path(&name)));
        }
        if temporary && self.same_level().take(2).any(|offset| self.ahead(offset).is("USING")) {
            return Ok(Command::CreateView(CreateView::new(name, kind, mode, self.view_source()?)));
        }
        let column =
            |parser: &mut Self| Ok((parser.identifier()?, parser.after("COMMENT", Self::string)?));
        let columns = if self.at("(") { self.parenthesized_list(column)? } else { Vec::new() };
        let (mut comment, mut properties, mut schema_mode) = (None, None, None);
        while self.clause("COMMENT", &mut comment, Self::string)?
            || self.clause("TBLPROPERTIES", &mut properties, Self::table_properties)?
            || self.clause("WITH SCHEMA", &mut schema_mode, Self::schema_mode)?
        {}
        self.refuse(&[("DEFAULT COLLATION", "a view's default collation")])?;
        if temporary && (properties.is_some() || schema_mode.is_some()) {
            return Err(self.invalid("A temporary view takes no TBLPROPERTIES or WITH SCHEMA."));
        }
        let (query, text) = self.view_query()?;
        Ok(Command::CreateView(CreateView {
            columns,
            text: Some(text),
            comment,
            properties: properties.unwrap_or_default(),
            schema_mode: schema_mode.unwrap_or_default(),
            ..CreateView::new(name, kind, mode, query)
        }))
    }

    pub(super) fn alter_view(&mut self) -> Result<Command> {
        let name = self.name()?;
        if let Some(command) = self.new_owner(Securable::Table(name.clone()))? {
            return Ok(command);
        }
        let change = if self.eat("RENAME TO") {
            return Ok(Command::Rename { from: name, to: self.name()?, is_view: true });
        } else if self.eat("SET TBLPROPERTIES") {
            ViewChange::SetProperties(self.table_properties()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            // As for a table, a key that is not there is no error.
            self.eat("IF EXISTS");
            ViewChange::UnsetProperties(self.parenthesized_list(Self::property_key)?)
        } else if self.eat("WITH SCHEMA") {
            ViewChange::SchemaMode(self.schema_mode()?)
        } else if self.at_any(&["ADD", "DROP"]) {
            return Err(Error::unsupported("partitions of a view"));
        } else {
            self.eat("AS");
            let (query, text) = self.query_and_text()?;
            ViewChange::Query { query, text }
        };
        Ok(Command::AlterView { name, change })
    }

    pub(super) fn query_and_text(&mut self) -> Result<(Plan, String)> {
        let first = self.position;
        let query = self.query()?;
        Ok((query, self.text_since(first).to_owned()))
    }

    fn view_query(&mut self) -> Result<(Plan, String)> {
        self.expect("AS")?;
        self.query_and_text()
    }

    /// `[(columns)] USING format [OPTIONS (..)]`.
    fn view_source(&mut self) -> Result<Plan> {
        let columns = self.at("(").then(|| self.parenthesized_list(Self::field)).transpose()?;
        self.expect("USING")?;
        let format = Some(self.name()?.join("."));
        let options: Options =
            self.after("OPTIONS", Self::properties)?.into_iter().flatten().collect();
        let schema = columns.map(|columns| columns.into_iter().collect());
        Ok(Plan::Source { format, paths: Vec::new(), schema, options })
    }

    fn schema_mode(&mut self) -> Result<SchemaMode> {
        let mode = SchemaMode::ALL.into_iter().find(|mode| self.eat(mode.name()));
        mode.ok_or_else(|| self.expected("BINDING, COMPENSATION, TYPE EVOLUTION or EVOLUTION"))
    }
}
