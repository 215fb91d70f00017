//! Delta's statements for upkeep.

use deltawire_types::Result;

use super::lexer::Kind;
use super::parser::Parser;
use crate::plan::{Analysis, Command, TableRef};

impl Parser<'_> {
    /// A name, or a path as a string.
    pub(super) fn table_ref(&mut self) -> Result<TableRef> {
        match self.peek().kind {
            Kind::String => self.string().map(TableRef::Path),
            _ => self.name().map(TableRef::Name),
        }
    }

    pub(super) fn restore(&mut self) -> Result<Command> {
        self.eat_before_name(&["TABLE"]);
        let table = TableRef::Name(self.name()?);
        self.eat("TO");
        let to = self.time_travel()?;
        let to = to.ok_or_else(|| self.expected("VERSION AS OF or TIMESTAMP AS OF"))?;
        Ok(Command::Restore { table, to })
    }

    pub(super) fn convert(&mut self) -> Result<Command> {
        self.expect("TO DELTA")?;
        let table = self.name()?;
        let statistics = !self.eat("NO STATISTICS");
        let partitions = self.after("PARTITIONED BY", |p| p.parenthesized(Self::fields))?;
        Ok(Command::ConvertToDelta { table, partitions, statistics, report_name: false })
    }

    pub(super) fn optimize(&mut self) -> Result<Command> {
        let table = self.table_ref()?;
        let full = self.eat("FULL");
        let filters = self.after("WHERE", Self::expr)?.into_iter().collect();
        let zorder_by = self.after("ZORDER BY", |parser| match parser.at("(") {
            true => parser.parenthesized_list(Self::name),
            false => parser.list(Self::name),
        })?;
        Ok(Command::Optimize { table, filters, zorder_by: zorder_by.unwrap_or_default(), full })
    }

    pub(super) fn reorg(&mut self) -> Result<Command> {
        self.expect("TABLE")?;
        let table = TableRef::Name(self.name()?);
        if self.eat("APPLY ( UPGRADE") {
            self.expect("UNIFORM ( ICEBERG_COMPAT_VERSION =")?;
            let version = self.integer()?;
            self.expect(") )")?;
            return Ok(Command::UpgradeUniform { table, version });
        }
        let filter = self.after("WHERE", Self::expr)?;
        self.expect("APPLY ( PURGE )")?;
        Ok(Command::Purge { table, filter })
    }

    pub(super) fn vacuum(&mut self) -> Result<Command> {
        let table = self.table_ref()?;
        let (mut retain_hours, mut dry_run, mut lite) = (None, None, None);
        while self.clause("RETAIN", &mut retain_hours, Self::hours)?
            || self.clause("DRY RUN", &mut dry_run, |_| Ok(()))?
            || self.clause("LITE", &mut lite, |_| Ok(true))?
            || self.clause("FULL", &mut lite, |_| Ok(false))?
        {}
        self.refuse(&[("USING INVENTORY", "VACUUM .. USING INVENTORY")])?;
        let (dry_run, lite) = (dry_run.is_some(), lite == Some(true));
        Ok(Command::Vacuum { table, retain_hours, dry_run, lite })
    }

    fn hours(&mut self) -> Result<f64> {
        let sign = if self.eat("-") { -1.0 } else { 1.0 };
        let token = self.peek();
        let hours = token.text.parse::<f64>().ok().filter(|_| token.kind == Kind::Number);
        let hours = hours.ok_or_else(|| self.expected("a number of hours"))?;
        self.advance();
        self.expect("HOURS")?;
        Ok(sign * hours)
    }

    pub(super) fn generate(&mut self) -> Result<Command> {
        let mode = self.identifier()?;
        self.expect("FOR TABLE")?;
        Ok(Command::Generate { table: TableRef::Name(self.name()?), mode })
    }

    pub(super) fn analyze(&mut self) -> Result<Command> {
        let table = self.name()?;
        self.refuse(&[("PARTITION", "ANALYZE of a partition")])?;
        if self.eat("COMPUTE DELTA STATISTICS") {
            return Ok(Command::Analyze { table, analysis: Analysis::Files });
        }
        self.expect("COMPUTE STATISTICS")?;
        let analysis = if self.eat("FOR ALL COLUMNS") {
            Analysis::AllColumns
        } else if self.eat("FOR COLUMNS") {
            Analysis::Columns(self.list(Self::identifier)?)
        } else {
            self.eat("NOSCAN");
            Analysis::Table
        };
        Ok(Command::Analyze { table, analysis })
    }
}
