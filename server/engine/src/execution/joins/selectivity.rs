//! Guesses the share of rows that a condition keeps.

use std::collections::BTreeMap;

use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use super::estimate::{Estimate, is_column, number};

/// How many values a column is taken to have, if it is compared with one and nothing is known.
const USUAL_VALUES: f64 = 10.;
const LIKE_SHARE: f64 = 0.1;
const NULL_SHARE: f64 = 0.05;
pub(super) const UNKNOWN_SHARE: f64 = 0.3;
/// Conditions that are nested deeper are not looked into.
const MAX_DEPTH: usize = 8;

pub(super) fn filtered(mut input: Estimate, condition: &Expr, schema: &DFSchema) -> Estimate {
    let shares = Conditions { input: &input, schema }.by_column(condition, MAX_DEPTH);
    let share = shares.values().product::<f64>().max(1. / input.rows);
    for (at, values) in input.columns.iter_mut().enumerate() {
        // A value is left if it passes the conditions on it, and one of its rows passes the others.
        let own = shares.get(&Some(at)).copied().unwrap_or(1.).max(share);
        let none_passes = (1. - share / own).powf(input.rows / values.distinct);
        values.distinct = (values.distinct * own * (1. - none_passes)).max(1.);
    }
    let rows = input.rows * share;
    input.with_rows(rows)
}

struct Conditions<'a> {
    input: &'a Estimate,
    schema: &'a DFSchema,
}

impl Conditions<'_> {
    /// The shares of the parts of an AND, by the one column that they read.
    fn by_column(&self, condition: &Expr, depth: usize) -> BTreeMap<Option<usize>, f64> {
        let (mut shares, mut ranges) = (BTreeMap::new(), BTreeMap::new());
        for part in split_conjunction(condition) {
            let only = part.column_refs().into_iter().exactly_one().ok();
            let column = only.and_then(|column| self.schema.maybe_index_of_column(column));
            match self.kept_range(part) {
                Some((start, end)) => {
                    let range = ranges.entry(column).or_insert((0_f64, 1_f64));
                    *range = (range.0.max(start), range.1.min(end));
                }
                None => *shares.entry(column).or_insert(1.) *= self.share(part, depth),
            }
        }
        for (column, (start, end)) in ranges {
            *shares.entry(column).or_insert(1.) *= (end - start).max(0.);
        }
        shares
    }

    /// The part of a column's range that a comparison with a constant keeps, where 0 to 1 is all.
    fn kept_range(&self, condition: &Expr) -> Option<(f64, f64)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (column, op, bound) = match (left.as_literal(), right.as_literal()) {
            (None, Some(bound)) => (left, *op, bound),
            (Some(bound), None) => (right, op.swap()?, bound),
            _ => return None,
        };
        let (start, end) = self.input.values(column, self.schema).range?;
        let (bound, place) = (number(bound)?, |bound: f64| (bound - start) / (end - start));
        match op {
            Operator::Lt => Some((0., place(bound))),
            Operator::LtEq => Some((0., place(bound + 1.))),
            Operator::Gt => Some((place(bound + 1.), 1.)),
            Operator::GtEq => Some((place(bound), 1.)),
            _ => None,
        }
    }

    fn share(&self, condition: &Expr, depth: usize) -> f64 {
        let Some(depth) = depth.checked_sub(1) else { return UNKNOWN_SHARE };
        let whole = |condition| self.by_column(condition, depth).values().product::<f64>();
        let unless = |is_negated: bool, share: f64| match is_negated {
            true => (1. - share).max(NULL_SHARE),
            false => share,
        };
        match condition {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                split_binary(condition, Operator::Or).into_iter().map(whole).sum::<f64>().min(1.)
            }
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::NotEq),
                right,
            }) => unless(
                *op == Operator::NotEq,
                self.of_one_value(left).min(self.of_one_value(right)),
            ),
            Expr::InList(test) => {
                let share = test.list.len() as f64 * self.of_one_value(&test.expr);
                unless(test.negated, share.min(1.))
            }
            Expr::Like(test) => unless(test.negated, LIKE_SHARE),
            Expr::Not(inner) => unless(true, whole(inner)),
            Expr::IsNull(_) => NULL_SHARE,
            Expr::IsNotNull(_) => 1. - NULL_SHARE,
            Expr::Literal(..) => 1.,
            _ => UNKNOWN_SHARE,
        }
    }

    fn of_one_value(&self, expr: &Expr) -> f64 {
        let values = self.input.values(expr, self.schema);
        let is_known = is_column(expr) && !values.is_guess;
        1. / if is_known { values.distinct } else { values.distinct.min(USUAL_VALUES) }
    }
}
