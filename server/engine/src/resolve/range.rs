//! `range`: a column of evenly spaced integers, made as it is read.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::logical_expr::{self as logical, TableType};
use datafusion::physical_plan::ExecutionPlan;
use deltawire_functions::{self as functions, Typed};
use deltawire_syntax::plan::Expr;
use deltawire_types::{DataType, Error, ErrorKind, Result, ScalarValue};

use super::Resolver;
use super::relation::Relation;
use super::transform::partition_count;
use crate::execution::counting::{Counting, Slice};

/// Unless their number is given, a range is cut into partitions, one for each core, only if each gets this many rows.
const MIN_PARTITION_ROWS: i128 = 1 << 20;

impl Resolver {
    pub(super) fn range(&mut self, args: &[Expr]) -> Result<Relation> {
        let numbers =
            args.iter().map(|arg| self.range_argument(arg)).collect::<Result<Vec<_>>>()?;
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] | [start, end, step, _] => (start, end, step),
            _ => {
                return Err(Error::analysis(
                    "WRONG_NUM_ARGS.WITHOUT_SUGGESTION",
                    "42605",
                    format!("`range` takes 1 to 4 arguments, not {}.", args.len()),
                ));
            }
        };
        if step == 0 {
            return Err(Error::new(
                ErrorKind::IllegalArgument,
                "INVALID_PARAMETER_VALUE",
                "22023",
                "The step of a range cannot be 0.",
            ));
        }
        let rows = ((end - start + step - step.signum()) / step).max(0);
        let partitions = match numbers.get(3) {
            Some(count) if rows > 0 => Some(partition_count(*count)? as i128),
            _ => None,
        };
        let table = Counted { whole: Slice { first: start, step, rows }, partitions };
        self.scan("range", &Counting::columns(), Arc::new(table))
    }

    fn range_argument(&mut self, arg: &Expr) -> Result<i128> {
        let number = self.constant(arg)?.map(|number| {
            functions::cast(&self.context, Typed::literal(number), &DataType::Long)?.constant()
        });
        match number.transpose()?.flatten() {
            Some(ScalarValue::Int64(Some(number))) => Ok(number.into()),
            _ => Err(Error::analysis(
                "NON_FOLDABLE_ARGUMENT",
                "42K08",
                "The arguments of `range` must be constant integers.",
            )),
        }
    }
}

#[derive(Debug)]
struct Counted {
    whole: Slice,
    partitions: Option<i128>,
}

#[async_trait]
impl TableProvider for Counted {
    fn schema(&self) -> SchemaRef {
        Counting::columns().to_arrow()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    /// Tells the planner of joins how many rows there are.
    fn statistics(&self) -> Option<Statistics> {
        let rows = usize::try_from(self.whole.rows).unwrap_or(usize::MAX);
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Exact(rows)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[logical::Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let Slice { first, step, rows } = self.whole;
        let cores = state.config().target_partitions() as i128;
        let partitions = self.partitions.unwrap_or((rows / MIN_PARTITION_ROWS).clamp(1, cores));
        let slice = |partition: i128| {
            let (from, to) = (rows * partition / partitions, rows * (partition + 1) / partitions);
            Slice { first: first + from * step, step, rows: to - from }
        };
        let has_column = projection.is_none_or(|columns| !columns.is_empty());
        Ok(Counting::plan((0..partitions).map(slice).collect(), has_column, limit))
    }
}
