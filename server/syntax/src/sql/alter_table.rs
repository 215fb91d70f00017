//! `ALTER TABLE`, `REPAIR TABLE` and `COMMENT ON`.

use deltawire_types::{Error, Result, StructField, same_name};

use super::catalog::DATABASE;
use super::lexer::Kind;
use super::parser::Parser;
use crate::plan::{
    ColumnChange, Command, DatabaseChange, Name, NewColumn, PartitionChange, PartitionSpec,
    Securable, TableChange, TableRef,
};

/// The first words of the changes that Spark or Delta know and that have no rule here.
const OTHER_CHANGES: [&str; 7] = ["ADD", "CLUSTERED", "DROP", "NOT", "PARTITION", "RENAME", "SET"];

impl Parser<'_> {
    pub(super) fn alter_table(&mut self) -> Result<Command> {
        let table = self.name()?;
        if let Some(command) = self.new_owner(Securable::Table(table.clone()))? {
            return Ok(command);
        }
        if self.eat("RENAME TO") {
            return Ok(Command::Rename { from: table, to: self.name()?, is_view: false });
        }
        Ok(match self.partition_change()? {
            Some(change) => Command::AlterPartitions { table, change },
            None => {
                Command::AlterTable { table: TableRef::Name(table), change: self.table_change()? }
            }
        })
    }

    pub(super) fn repair_table(&mut self) -> Result<Command> {
        let table = self.name()?;
        let action = self.peek();
        self.eat_any(&["ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS"]);
        let (add, drop) = (!action.is("DROP"), action.is_any(&["DROP", "SYNC"]));
        Ok(Command::AlterPartitions { table, change: PartitionChange::Repair { add, drop } })
    }

    fn partition_change(&mut self) -> Result<Option<PartitionChange>> {
        Ok(Some(if self.eat("RECOVER PARTITIONS") {
            PartitionChange::Repair { add: true, drop: false }
        } else if self.at_any(&["ADD PARTITION", "ADD IF NOT EXISTS"]) {
            self.advance();
            let if_not_exists = self.eat("IF NOT EXISTS");
            let mut partitions = vec![self.one_partition()?];
            while self.at("PARTITION") {
                partitions.push(self.one_partition()?);
            }
            PartitionChange::Add { partitions, if_not_exists }
        } else if self.at_any(&["DROP PARTITION", "DROP IF EXISTS"]) {
            self.advance();
            let if_exists = self.eat("IF EXISTS");
            let partitions = self.list(Self::one_partition)?;
            self.eat("PURGE");
            PartitionChange::Drop { partitions, if_exists }
        } else {
            return Ok(None);
        }))
    }

    fn one_partition(&mut self) -> Result<PartitionSpec> {
        self.expect("PARTITION")?;
        let partition = self.partition_spec()?;
        self.refuse(&[("LOCATION", "a partition outside its table's folder")])?;
        Ok(partition)
    }

    fn table_change(&mut self) -> Result<TableChange> {
        Ok(if self.eat("SET TBLPROPERTIES") {
            TableChange::SetProperties(self.table_properties()?)
        } else if self.eat("UNSET TBLPROPERTIES") {
            let if_exists = self.eat("IF EXISTS");
            let keys = self.parenthesized_list(Self::property_key)?;
            TableChange::UnsetProperties { keys, if_exists }
        } else if self.eat("SET LOCATION") {
            TableChange::Location(self.location()?)
        } else if self.eat_any(&["ADD COLUMNS", "ADD COLUMN"]) {
            TableChange::AddColumns(self.column_list(Self::new_column)?)
        } else if self.eat_any(&["DROP COLUMNS", "DROP COLUMN"]) {
            let if_exists = self.eat("IF EXISTS");
            TableChange::DropColumns { columns: self.column_list(Self::name)?, if_exists }
        } else if self.eat("RENAME COLUMN") {
            let column = self.name()?;
            self.expect("TO")?;
            TableChange::RenameColumn { column, to: self.identifier()? }
        } else if self.eat("REPLACE COLUMNS") {
            TableChange::ReplaceColumns(self.parenthesized_list(Self::replacing_column)?)
        } else if self.eat_any(&["ALTER", "CHANGE"]) {
            self.alter_columns()?
        } else if self.eat("ADD CONSTRAINT") {
            self.add_constraint()?
        } else if self.eat("DROP CONSTRAINT") {
            let if_exists = self.eat("IF EXISTS");
            TableChange::DropConstraint { name: self.identifier()?, if_exists }
        } else if self.eat("DROP FEATURE") {
            let quoted = self.peek().kind == Kind::String;
            let name = if quoted { self.string()? } else { self.identifier()? };
            TableChange::DropFeature { name, truncate_history: self.eat("TRUNCATE HISTORY") }
        } else if self.eat("CLUSTER BY") {
            TableChange::ClusterBy(self.cluster_by()?)
        } else if self.eat("DEFAULT COLLATION") {
            TableChange::DefaultCollation(self.identifier()?)
        } else if self.at_any(&OTHER_CHANGES) {
            let words = format!("{} {}", self.peek().text, self.ahead(1).text).to_uppercase();
            return Err(Error::unsupported(format_args!("ALTER TABLE .. {words}")));
        } else {
            return Err(self.expected("a change to the table"));
        })
    }

    fn column_list<T>(&mut self, rule: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.parenthesized_list(rule) } else { self.list(rule) }
    }

    fn replacing_column(&mut self) -> Result<StructField> {
        let NewColumn { parent, field, position } = self.new_column()?;
        let has_more = field.metadata.keys().any(|key| key != "comment");
        if !parent.is_empty() || position.is_some() || !field.nullable || has_more {
            return Err(
                self.invalid("REPLACE COLUMNS takes a name, a type and a comment for each.")
            );
        }
        Ok(field)
    }

    /// Delta stores a condition as its tokens, with spaces between them.
    fn add_constraint(&mut self) -> Result<TableChange> {
        let name = self.identifier()?;
        if self.at_any(&["PRIMARY KEY", "FOREIGN KEY", "UNIQUE"]) {
            return Err(Error::unsupported("constraints other than CHECK"));
        }
        self.expect("CHECK")?;
        let condition = self.parenthesized(|parser| {
            let first = parser.position;
            parser.expr_text()?;
            Ok(parser.words_since(first))
        })?;
        Ok(TableChange::AddConstraint { name, condition })
    }

    fn alter_columns(&mut self) -> Result<TableChange> {
        self.eat("COLUMN");
        let mut column = self.name()?;
        if self.eat("SYNC IDENTITY") {
            return Ok(TableChange::SyncIdentity(column));
        }
        let mut changes = Vec::new();
        while let Some(change) = self.column_change()? {
            changes.push((column, vec![change]));
            if !self.eat(",") {
                return Ok(TableChange::AlterColumns(changes));
            }
            column = self.name()?;
        }
        if changes.is_empty() && self.peek().is_identifier() && self.ahead(1).is_identifier() {
            return self.redeclare_column(column);
        }
        Err(self.expected("a change to the column"))
    }

    fn column_change(&mut self) -> Result<Option<ColumnChange>> {
        Ok(Some(if self.eat("TYPE") {
            ColumnChange::Type(self.data_type()?)
        } else if self.eat("COMMENT") {
            ColumnChange::Comment(self.string()?)
        } else if self.eat("SET NOT NULL") {
            ColumnChange::Nullable(false)
        } else if self.eat("DROP NOT NULL") {
            ColumnChange::Nullable(true)
        } else if self.eat("SET DEFAULT") {
            ColumnChange::Default(Some(self.expr_text()?))
        } else if self.eat("DROP DEFAULT") {
            ColumnChange::Default(None)
        } else {
            return Ok(self.column_position()?.map(ColumnChange::Position));
        }))
    }

    /// Hive's form: `CHANGE a a INT COMMENT '..' FIRST`.
    fn redeclare_column(&mut self, column: Name) -> Result<TableChange> {
        let NewColumn { parent, mut field, position } = self.new_column()?;
        if !parent.is_empty() || !column.last().is_some_and(|last| same_name(last, &field.name)) {
            return Err(self.invalid("CHANGE COLUMN cannot rename. Use RENAME COLUMN."));
        }
        let comment = field.metadata.remove("comment");
        let comment = comment.and_then(|text| text.as_str().map(str::to_owned));
        if !field.nullable || !field.metadata.is_empty() {
            return Err(self.invalid("CHANGE COLUMN takes a type, a comment and a position."));
        }
        let changes = [
            Some(ColumnChange::Type(field.data_type)),
            comment.map(ColumnChange::Comment),
            position.map(ColumnChange::Position),
        ];
        Ok(TableChange::AlterColumns(vec![(column, changes.into_iter().flatten().collect())]))
    }

    pub(super) fn comment_on(&mut self) -> Result<Option<Command>> {
        let of_table = self.ahead(1).is("TABLE");
        if !self.eat("ON") || !(self.eat("TABLE") || self.eat_any(&DATABASE)) {
            return Ok(None);
        }
        let name = self.name()?;
        self.expect("IS")?;
        let comment = if self.eat("NULL") { None } else { Some(self.string()?) };
        Ok(Some(if of_table {
            let table = TableRef::Name(name);
            Command::AlterTable { table, change: TableChange::Comment(comment) }
        } else {
            Command::AlterDatabase { name, change: DatabaseChange::Comment(comment) }
        }))
    }
}
