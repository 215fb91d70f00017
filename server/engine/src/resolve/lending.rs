//! A permanent view lets its readers read those tables and views that have the same owner as it.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use deltawire_functions::Typed;
use deltawire_syntax::sql::parse_expression;
use deltawire_types::{Error, Result};

use super::Resolver;
use super::fence::fence;
use super::relation::{Namespace, Relation};
use crate::access::Access;
use crate::catalog::{Securable, TableName, denied, is_denial};

#[derive(Default)]
pub(super) struct Lending {
    /// The permanent view being resolved.
    pub lender: Option<Securable>,
    /// How many tables and views the request reads that its caller could not read directly.
    pub loans: usize,
    pub is_in_stored_expression: bool,
}

impl Resolver {
    pub(crate) fn access(&self) -> &Access {
        &self.access
    }

    /// For the rest of the statement.
    pub(crate) fn set_access(&mut self, access: Access) {
        self.access = access;
    }

    pub(super) fn with_access<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let own = std::mem::replace(&mut self.access, access);
        let outcome = work(self);
        self.access = own;
        outcome
    }

    /// A table's constraint, default or generated column, which someone else may have written.
    pub(crate) fn stored_expression(&mut self, sql: &str, names: &Namespace) -> Result<Typed> {
        let expr = parse_expression(sql)?;
        let before = std::mem::replace(&mut self.lending.is_in_stored_expression, true);
        let value = self.expression(&expr, names);
        self.lending.is_in_stored_expression = before;
        value
    }

    /// It would read with the writer's privileges, into a table of whoever wrote the expression.
    pub(super) fn refuse_stored_subquery(&self) -> Result<()> {
        if self.lending.is_in_stored_expression && self.access.is_checked() {
            return Err(Error::unsupported(
                "a subquery in a constraint, default or generated column",
            ));
        }
        Ok(())
    }

    /// Plans and lists of files tell more of a view's tables than its rows do.
    pub(crate) fn refuse_loans(&self) -> Result<()> {
        if self.lending.loans == 0 {
            return Ok(());
        }
        let lack = "needs SELECT on all that a view reads, to see its plan or its files";
        Err(denied(&self.session.identity(), lack))
    }

    pub(super) fn as_lent_by(
        &mut self,
        view: &TableName,
        resolve: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let Some((who, policy)) = self.access.policy()? else { return resolve(self) };
        let lender = Securable::of(view);
        let reads_as_owner =
            who.is_administrator || policy.owner(&lender).is_none_or(|it| it.includes(who));
        let (enclosing, loans) = (self.lending.lender.replace(lender), self.lending.loans);
        // A cache of a lent table would outlive the loan.
        let relation = if reads_as_owner { resolve(self) } else { self.without_caches(resolve) };
        self.lending.lender = enclosing;
        if self.lending.loans == loans {
            return relation;
        }
        self.sealed(relation.map_err(|error| without_details(view, error))?)
    }

    /// Keeps the reader's conditions off the rows that the view leaves out. One that raises an
    /// error would show their values.
    fn sealed(&mut self, relation: Relation) -> Result<Relation> {
        let keeps_rows = |node: &LogicalPlan| {
            use LogicalPlan::{Projection, SubqueryAlias, TableScan, Union};
            matches!(node, Projection(_) | SubqueryAlias(_) | TableScan(_) | Union(_))
        };
        if !relation.plan.exists(|node| Ok(!keeps_rows(node)))? {
            return Ok(relation);
        }
        let Relation { plan, names } = relation;
        let values = names.columns.iter().map(|column| {
            (column.name().to_owned(), Typed { expr: fence(column.expr()), ..column.typed() })
        });
        let (plan, mut columns) = self.extend(plan, values.collect())?;
        for (new, old) in columns.iter_mut().zip(names.columns) {
            new.field = old.field;
        }
        Ok(Relation::new(plan, columns))
    }
}

/// The error could show other columns of the view's tables, or what the views under it read.
fn without_details(view: &TableName, error: Error) -> Error {
    let message = match is_denial(&error) {
        true => format!("The view {view} reads something that its owner cannot lend."),
        false => format!("The view {view} cannot be read. Its owner can see why."),
    };
    Error::new(error.kind(), error.condition(), error.sql_state(), message)
}
