//! Guesses how many rows a join gives.

use datafusion::logical_expr::{Join, JoinType};

use super::estimate::{Estimate, Values};
use super::selectivity::UNKNOWN_SHARE;

/// The least share of rows that an anti join is expected to keep.
const LEAST_UNMATCHED: f64 = 0.2;

/// Columns that a join makes equal.
pub(super) struct Key {
    /// How many values they draw from.
    pub domain: f64,
    /// The share of combinations of rows in which each has a value from that domain.
    within: f64,
    columns: i32,
}

impl Key {
    /// Filters are taken to leave values that the other columns have: whoever asks for one year of
    /// a long calendar picks a year with sales.
    pub fn of(columns: impl Iterator<Item = Values> + Clone) -> Self {
        let overlap = columns.clone().try_fold((f64::MIN, f64::MAX), |(start, end), values| {
            values.range.map(|range| (start.max(range.0), end.min(range.1)))
        });
        let overlapping = |values: &Values| match overlap.zip(values.range) {
            Some((overlap, range)) => (overlap.1 - overlap.0).max(1.) / (range.1 - range.0),
            None => 1.,
        };
        let (mut fewest, mut most, mut within, mut count) = (1_f64, f64::MAX, 1., 0);
        for values in columns {
            let share = overlapping(&values);
            (fewest, most) = (fewest.max(values.fewest * share), most.min(values.most * share));
            within *= (values.most * share / values.distinct).min(1.);
            count += 1;
        }
        Self { domain: most.max(fewest), within, columns: count }
    }

    /// The share of combinations of rows that agree.
    pub fn share(&self) -> f64 {
        self.within / self.domain.powi(self.columns - 1)
    }
}

/// How many times as many rows agree in several keys between two tables as would by chance. The
/// keys together are taken to name one row of the smaller table.
pub(super) fn dependence(keys: impl Iterator<Item = (Values, Values)>) -> f64 {
    let (mut combinations, mut widest, mut rows) = (1., 1_f64, (1_f64, 1_f64));
    for (left, right) in keys {
        let domain = Key::of([left, right].into_iter()).domain;
        (combinations, widest) = (combinations * domain, widest.max(domain));
        rows = (rows.0.max(left.table_rows), rows.1.max(right.table_rows));
    }
    (combinations / rows.0.min(rows.1).max(widest)).max(1.)
}

/// The share of rows that a semi or anti join keeps. Each key has the kept side first.
pub(super) fn kept_share(keys: impl Iterator<Item = (Values, Values)>, is_anti: bool) -> f64 {
    let found = |(own, other): (Values, Values)| {
        (Key::of([own, other].into_iter()).share() * other.distinct).min(1.)
    };
    let found = keys.map(found).reduce(f64::min).unwrap_or(0.5);
    if is_anti { (1. - found).max(LEAST_UNMATCHED) } else { found }
}

pub(super) fn of_join(join: &Join, left: Estimate, right: Estimate) -> Estimate {
    use JoinType as Kind;
    let keys = join.on.iter().map(|(own, other)| {
        (left.values(own, join.left.schema()), right.values(other, join.right.schema()))
    });
    let keys: Vec<_> = keys.collect();
    let agreeing: f64 = keys.iter().map(|it| Key::of([it.0, it.1].into_iter()).share()).product();
    let passing = if join.filter.is_some() { UNKNOWN_SHARE } else { 1. };
    let matches = left.rows * right.rows * agreeing * dependence(keys.iter().copied()) * passing;
    let is_anti = matches!(join.join_type, Kind::LeftAnti | Kind::RightAnti);
    let rows = match join.join_type {
        Kind::Inner => matches,
        Kind::Left => matches.max(left.rows),
        Kind::Right => matches.max(right.rows),
        Kind::Full => matches.max(left.rows + right.rows),
        Kind::LeftSemi | Kind::LeftAnti => left.rows * kept_share(keys.into_iter(), is_anti),
        Kind::RightSemi | Kind::RightAnti => {
            right.rows * kept_share(keys.into_iter().map(|(own, other)| (other, own)), is_anti)
        }
        Kind::LeftMark => left.rows,
        Kind::RightMark => right.rows,
    };
    let mut columns = match join.join_type {
        Kind::LeftSemi | Kind::LeftAnti | Kind::LeftMark => left.columns,
        Kind::RightSemi | Kind::RightAnti | Kind::RightMark => right.columns,
        _ => [left.columns, right.columns].concat(),
    };
    columns.resize(join.schema.fields().len(), Values::unknown(2.));
    Estimate { rows, columns }.with_rows(rows)
}
