//! Bounds on a resolved plan. Views, common table expressions and aliases are expanded where they
//! are used, so a short request can stand for a plan of any size.

use std::sync::atomic::Ordering;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use deltawire_functions::statement::check_interrupt;
use deltawire_types::{Error, Result};

use super::Resolver;

const MAX_DEPTH: usize = 5_000;
const MAX_SIZE: usize = 500_000;
const MAX_COLUMNS: usize = 100_000;

impl Resolver {
    /// Runs `resolve` one relation deeper.
    pub(super) fn descend<T>(&mut self, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.spend(1)?;
        if self.depth >= MAX_DEPTH {
            return Err(too_large(format!("is more than {MAX_DEPTH} operators deep")));
        }
        self.depth += 1;
        let result = resolve(self);
        self.depth -= 1;
        result
    }

    pub(super) fn spend(&self, nodes: usize) -> Result<()> {
        check_interrupt()?;
        let before = self.size.fetch_add(nodes, Ordering::Relaxed);
        if before + nodes > MAX_SIZE {
            Err(too_large(format!("has more than {MAX_SIZE} parts")))
        } else {
            Ok(())
        }
    }
}

/// Functions such as `nullif` use an argument twice, so nesting them doubles an expression each time.
/// Constants do not count, as a list of them is no larger than it was written.
pub(super) fn check_expression(expr: &Expr) -> Result<()> {
    let mut size = 0;
    expr.apply(|part| {
        size += usize::from(part.as_literal().is_none());
        Ok(TreeNodeRecursion::Continue)
    })?;
    if size > MAX_SIZE {
        return Err(too_large(format!("has an expression of more than {MAX_SIZE} parts")));
    }
    Ok(())
}

pub(super) fn check_columns(count: usize) -> Result<()> {
    if count > MAX_COLUMNS {
        return Err(too_large(format!("has more than {MAX_COLUMNS} columns")));
    }
    Ok(())
}

pub(super) fn size_of_expr(expr: &Expr) -> usize {
    let mut size = 0;
    let _ = expr.apply(|_| {
        size += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    size
}

fn too_large(how: String) -> Error {
    let message = format!(
        "With its views and common table expressions expanded, the query {how}. Store an intermediate result in a table."
    );
    Error::analysis("PLAN_TOO_LARGE", "54001", message)
}
