//! Guesses how many rows an operator gives, from the tables' row counts and bounds.

use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, DFSchema, Result, ScalarValue, Statistics};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan, TableScan};
use deltawire_delta::scan::FileTable;
use itertools::Itertools;

use super::{selectivity, small};

/// Small tables are built before a source of unknown size, and large ones after it.
const UNKNOWN_ROWS: f64 = 3e6;
/// How many rows share a value where they are expected to, but nothing tells how many.
const USUAL_REPEATS: f64 = 4.;

#[derive(Clone, Debug, Default)]
pub(super) struct Estimate {
    pub rows: f64,
    /// One for each field.
    pub columns: Vec<Values>,
}

/// The values of one column.
#[derive(Clone, Copy, Debug)]
pub(super) struct Values {
    /// How many differ, after filters and joins.
    pub distinct: f64,
    /// How many differ in the column's table, at least and at most.
    pub fewest: f64,
    pub most: f64,
    /// Whether only the number of rows limits `most`.
    pub is_guess: bool,
    pub table_rows: f64,
    /// For whole numbers and dates: the least, and the one after the greatest.
    pub range: Option<(f64, f64)>,
}

impl Values {
    pub fn unknown(rows: f64) -> Self {
        Self {
            distinct: rows,
            fewest: 1.,
            most: rows,
            is_guess: true,
            table_rows: rows,
            range: None,
        }
    }

    fn of(column: &ColumnStatistics, rows: f64) -> Self {
        let bound = |bound: &Precision<ScalarValue>| bound.get_value().and_then(number);
        let range = bound(&column.min_value).zip(bound(&column.max_value).map(|last| last + 1.));
        let range = range.filter(|(start, end)| start < end);
        let (fewest, most) = match (column.distinct_count.get_value(), range) {
            (Some(count), _) => (*count as f64, *count as f64),
            // As many rows as numbers: a serial key.
            (None, Some((start, end))) if end - start == rows => (rows, rows),
            (None, Some((start, end))) if end - start <= 2. * rows => {
                let most = rows.min(end - start);
                (most / USUAL_REPEATS, most)
            }
            _ => return Self { range, ..Self::unknown(rows) },
        };
        Self { distinct: most, fewest, most, is_guess: false, table_rows: rows, range }
    }
}

pub(super) fn number(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Int8(value) => value.map(f64::from),
        ScalarValue::Int16(value) => value.map(f64::from),
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => value.map(f64::from),
        ScalarValue::Int64(value) => value.map(|value| value as f64),
        _ => None,
    }
}

impl Estimate {
    /// For any operator but a join.
    pub fn of(plan: &LogicalPlan, inputs: Vec<Self>) -> Result<Self> {
        let width = plan.schema().fields().len();
        if let LogicalPlan::Union(_) = plan {
            return Ok(inputs.into_iter().reduce(Self::followed_by).unwrap_or_default());
        }
        let mut estimate = match (plan, inputs.into_iter().next()) {
            (LogicalPlan::TableScan(scan), _) => Self::of_scan(scan)?,
            (LogicalPlan::Values(values), _) => Self::unknown(values.values.len() as f64),
            (_, None) => Self::unknown(1.),
            (LogicalPlan::Filter(filter), Some(input)) => {
                selectivity::filtered(input, &filter.predicate, filter.input.schema())
            }
            (LogicalPlan::Projection(projection), Some(input)) => {
                let values = |expr| input.values(expr, projection.input.schema());
                Self { columns: projection.expr.iter().map(values).collect(), rows: input.rows }
            }
            (LogicalPlan::Aggregate(aggregate), Some(input)) => input.grouped(aggregate),
            (LogicalPlan::Limit(limit), Some(input)) => match limit.get_fetch_type()? {
                FetchType::Literal(Some(most)) => input.at_most(most as f64),
                _ => input,
            },
            (LogicalPlan::Sort(sort), Some(input)) => {
                input.at_most(sort.fetch.map_or(f64::MAX, |most| most as f64))
            }
            (LogicalPlan::Unnest(_), Some(input)) => Self::unknown(input.rows * USUAL_REPEATS),
            (_, Some(input)) => input,
        };
        estimate.columns.resize(width, Values::unknown(estimate.rows));
        Ok(estimate)
    }

    fn unknown(rows: f64) -> Self {
        Self { rows: rows.max(1.), columns: Vec::new() }
    }

    fn of_scan(scan: &TableScan) -> Result<Self> {
        let provider = source_as_provider(&scan.source)?;
        let statistics = match provider.downcast_ref::<FileTable>() {
            Some(files) => Some(files.estimate(&scan.filters)?),
            None => provider.statistics(),
        };
        let Some(Statistics { num_rows, column_statistics, .. }) = statistics else {
            return Ok(Self::unknown(small::local_rows(scan).map_or(UNKNOWN_ROWS, |it| it as f64)));
        };
        let rows = num_rows.get_value().map_or(UNKNOWN_ROWS, |rows| *rows as f64).max(1.);
        let all = || (0..column_statistics.len()).collect();
        let read = scan.projection.clone().unwrap_or_else(all).into_iter();
        let columns = read.map_while(|at| Some(Values::of(column_statistics.get(at)?, rows)));
        Ok(Self { rows, columns: columns.collect() })
    }

    /// A function of one column is taken to have as many values as that column.
    pub fn values(&self, expr: &Expr, schema: &DFSchema) -> Values {
        let read = expr.column_refs();
        if read.is_empty() && !expr.is_volatile() {
            return Values { is_guess: false, table_rows: self.rows, ..Values::unknown(1.) };
        }
        let only = read.into_iter().exactly_one().ok();
        let known = only.and_then(|it| self.columns.get(schema.maybe_index_of_column(it)?));
        match known {
            Some(values) if is_column(expr) => *values,
            Some(values) => Values { range: None, ..*values },
            None => Values::unknown(self.rows),
        }
    }

    pub fn at_most(self, rows: f64) -> Self {
        let rows = rows.min(self.rows);
        self.with_rows(rows)
    }

    pub fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.clamp(1., 1e30);
        self.columns.iter_mut().for_each(|values| values.distinct = values.distinct.min(self.rows));
        self
    }

    fn followed_by(mut self, other: Self) -> Self {
        self.rows += other.rows;
        for (values, more) in self.columns.iter_mut().zip(other.columns) {
            let table_rows = values.table_rows + more.table_rows;
            let wider = if more.distinct > values.distinct { more } else { *values };
            let range = values.range.zip(more.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
            *values = Values { table_rows, range, ..wider };
        }
        self
    }

    fn grouped(self, aggregate: &Aggregate) -> Self {
        if let [Expr::GroupingSet(_)] = aggregate.group_expr.as_slice() {
            return Self::unknown(self.rows);
        }
        let values = |key| self.values(key, aggregate.input.schema());
        let mut columns = aggregate.group_expr.iter().map(values).collect_vec();
        let combinations: f64 = columns.iter().map(|key| key.distinct).product();
        let rows = combinations.min(self.rows / USUAL_REPEATS).max(1.);
        if let [key] = columns.as_mut_slice() {
            key.most *= rows / key.distinct.max(rows);
            key.fewest = key.fewest.min(key.most);
        }
        Self { rows, columns }.with_rows(rows)
    }
}

/// Perhaps under another name.
pub(super) fn is_column(expr: &Expr) -> bool {
    match expr {
        Expr::Alias(alias) => is_column(&alias.expr),
        _ => matches!(expr, Expr::Column(_)),
    }
}
