//! `sample`, `randomSplit` and `sampleBy`. Without replacement, each row draws as `rand(seed)` does.

use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::{Expr, Sample, SortKey};
use deltawire_types::{DataType, Error, ErrorKind, Literal, Result};
use itertools::Itertools;

use super::{illegal, is_orderable};
use crate::execution::{Action, Step};
use crate::resolve::Resolver;
use crate::resolve::expression::{Scope, Value};
use crate::resolve::order::sort_expr;
use crate::resolve::relation::{Column, Relation};

/// The bounds of a `randomSplit` are sums, which may miss 1 by this much.
const ROUNDING: f64 = 1e-6;
const MAX_COPIES: f64 = 10_000.0;

impl Resolver {
    pub(super) fn sample(&mut self, mut rows: Relation, sample: &Sample) -> Result<Relation> {
        if self.is_stream(&rows.plan) {
            return Err(Error::unsupported("a sample of a stream").of_kind(ErrorKind::Analysis));
        }
        let fraction = sample.upper - sample.lower;
        let most = if sample.with_replacement { MAX_COPIES } else { 1.0 };
        if !(-ROUNDING..=most + ROUNDING).contains(&fraction) {
            return Err(illegal(format!(
                "This sample's fraction is from 0 to {most}, not {fraction}."
            )));
        }
        if sample.sorted {
            let ascending = SortKey::ascending(Expr::star());
            let key = |column: &Column| sort_expr(Value::of_column(column.clone()), &ascending);
            let columns = rows.columns().iter().filter(|it| is_orderable(it.data_type()));
            let keys = columns.map(key).try_collect()?;
            rows.plan = Step::plan(Action::Sort, keys, rows.plan)?;
        }
        let seed = sample.seed.unwrap_or_else(rand::random);
        if sample.with_replacement {
            let action = Action::Resample { mean: fraction.max(0.0).to_bits(), seed };
            return Ok(Relation { plan: Step::plan(action, Vec::new(), rows.plan)?, ..rows });
        }
        self.keep_drawn(rows, seed, sample.lower, Typed::literal(sample.upper))
    }

    pub(super) fn sample_by(
        &mut self,
        rows: Relation,
        stratum: &Expr,
        fractions: &[(Literal, f64)],
        seed: Option<i64>,
    ) -> Result<Relation> {
        let stratum = self.value(stratum, Scope::of(&rows.names))?.typed;
        let mut branches = Vec::new();
        for (value, fraction) in fractions {
            if !(0.0..=1.0).contains(fraction) {
                return Err(illegal(format!(
                    "A stratum's fraction is from 0 to 1, not {fraction}."
                )));
            }
            // A value of another kind than the column's matches no row.
            if value.data_type == DataType::Null
                || self.widest([&stratum.data_type, &value.data_type].into_iter()).is_some()
            {
                let value = Typed::literal(value.clone());
                branches.push(self.built_in("<=>", [stratum.clone(), value])?);
                branches.push(Typed::literal(*fraction));
            }
        }
        let mut fraction = Typed::literal(0.0_f64);
        if !branches.is_empty() {
            branches.push(fraction);
            fraction = functions::call(&self.context, "when", branches)?;
        }
        self.keep_drawn(rows, seed.unwrap_or_else(rand::random), 0.0, fraction)
    }

    fn keep_drawn(
        &mut self,
        rows: Relation,
        seed: i64,
        lower: f64,
        upper: Typed,
    ) -> Result<Relation> {
        let draw = self.built_in("rand", [Typed::literal(seed)])?;
        let (mut plan, drawn) = self.extend(rows.plan, vec![("draw".to_owned(), draw)])?;
        for draw in drawn {
            let lower = Typed::literal(lower).expr;
            let is_kept = draw.expr().gt_eq(lower).and(draw.expr().lt(upper.expr.clone()));
            plan = self.filter(plan, is_kept)?;
        }
        Ok(Relation { plan, ..rows })
    }
}
