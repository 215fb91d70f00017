//! The arguments of a table function, which may be tables.

use deltawire_types::Result;

use super::parser::Parser;
use crate::plan::{Expr, Plan, TableArgument};

impl Parser<'_> {
    pub(super) fn table_arguments(&mut self) -> Result<Vec<Expr>> {
        if self.eat("( )") {
            Ok(Vec::new())
        } else {
            self.parenthesized_list(Self::argument_or_table)
        }
    }

    fn argument_or_table(&mut self) -> Result<Expr> {
        if self.ahead(1).is("=>") && self.at_table_argument(2) {
            let name = self.identifier()?;
            self.advance();
            return Ok(Expr::NamedArgument { name, value: Box::new(self.table_argument()?) });
        }
        if self.at_table_argument(0) { self.table_argument() } else { self.expr() }
    }

    fn at_table_argument(&self, offset: usize) -> bool {
        let next = self.ahead(offset + 1);
        self.ahead(offset).is("TABLE") && (next.is("(") || next.is_identifier())
    }

    fn table_argument(&mut self) -> Result<Expr> {
        self.expect("TABLE")?;
        let query = if self.at_subquery() {
            self.nested(|this| this.parenthesized(Self::query))?
        } else if self.at("(") {
            Plan::table(&self.parenthesized(Self::name)?)
        } else {
            Plan::table(&self.name()?)
        };
        let is_single_partition = self.eat("WITH SINGLE PARTITION");
        let (mut partition_by, mut order_by) = (Vec::new(), Vec::new());
        if !is_single_partition && self.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]) {
            partition_by = self.table_keys(Self::expr)?;
        }
        if (is_single_partition || !partition_by.is_empty())
            && self.eat_any(&["ORDER BY", "SORT BY"])
        {
            order_by = self.table_keys(Self::sort_key)?;
        }
        let argument = TableArgument { query, partition_by, order_by, is_single_partition };
        Ok(Expr::TableArgument(Box::new(argument)))
    }

    /// Several need parentheses, as a comma would begin the next argument.
    fn table_keys<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let after = self.ahead(self.peek().span);
        match self.at("(") && after.is_any(&[",", ")", "ORDER", "SORT"]) {
            true => self.parenthesized_list(rule),
            false => Ok(vec![rule(self)?]),
        }
    }
}
