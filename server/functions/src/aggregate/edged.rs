//! Runs a function over a `RANGE` frame whose edges come as values beside each row.
//!
//! DataFusion finds the edges with Arrow's arithmetic, which gives up at a change of the clocks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, DynComparator, make_comparator, new_empty_array};
use arrow::compute::{SortOptions, filter};
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::Result as DataFusionResult;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    Accumulator, Expr, PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition,
    WindowUDF, WindowUDFImpl, lit,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use deltawire_types::{Error, Result, ScalarValue};

use crate::input::booleans;

/// Each edge is the row's key and the value at which its frame starts or ends, in one type.
/// `None` is unbounded.
#[derive(Clone, Debug)]
pub struct Edges {
    pub start: Option<[Expr; 2]>,
    pub end: Option<[Expr; 2]>,
    pub order: SortOptions,
}

/// The arguments that come before the function's own: two edges and the filter.
const ADDED: usize = 5;

pub(super) fn edged(
    inner: WindowFunctionDefinition,
    args: Vec<Expr>,
    edges: Edges,
    filter: Option<Expr>,
) -> (WindowFunctionDefinition, Vec<Expr>) {
    let function = Edged::new(inner, edges.order, edges.start.is_some());
    // Where all keys equal all edges, the frame is the whole partition.
    let sides = [edges.start, edges.end].map(|edge| edge.unwrap_or([lit(true), lit(true)]));
    let all = sides.into_iter().flatten().chain([filter.unwrap_or(lit(true))]).chain(args);
    (Arc::new(WindowUDF::from(function)).into(), all.collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Edged {
    name: String,
    pub inner: WindowFunctionDefinition,
    pub order: SortOptions,
    pub has_start: bool,
    signature: Signature,
}

impl Edged {
    pub fn new(inner: WindowFunctionDefinition, order: SortOptions, has_start: bool) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { name: format!("edged_{}", inner.name()), inner, order, has_start, signature }
    }
}

impl WindowUDFImpl for Edged {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> DataFusionResult<FieldRef> {
        let field = self.inner.return_field(own(args.input_fields()), args.name())?;
        Ok(Arc::new(field.as_ref().clone().with_name(args.name()).with_nullable(true)))
    }

    fn partition_evaluator(
        &self,
        args: PartitionEvaluatorArgs,
    ) -> DataFusionResult<Box<dyn PartitionEvaluator>> {
        let (exprs, fields) = (own(args.input_exprs()), own(args.input_fields()));
        let result = self.inner.return_field(fields, &self.name)?;
        let worker = match &self.inner {
            WindowFunctionDefinition::WindowUDF(function) => {
                let args = PartitionEvaluatorArgs::new(exprs, fields, false, args.ignore_nulls());
                Worker::Picks(function.partition_evaluator_factory(args)?)
            }
            WindowFunctionDefinition::AggregateUDF(function) => {
                let columns = fields.iter().enumerate().map(|(index, field)| {
                    Arc::new(Column::new(field.name(), index)) as Arc<dyn PhysicalExpr>
                });
                let aggregate = AggregateExprBuilder::new(Arc::clone(function), columns.collect())
                    .schema(Arc::new(Schema::new(fields.to_vec())))
                    .alias(self.name.as_str())
                    .with_ignore_nulls(args.ignore_nulls())
                    .build()?;
                let accumulator = match self.has_start {
                    true => aggregate.create_sliding_accumulator()?,
                    false => aggregate.create_accumulator()?,
                };
                Worker::Adds { accumulator, empty: aggregate.default_value(result.data_type())? }
            }
        };
        Ok(Box::new(Frames { worker, order: self.order, result }))
    }
}

fn own<T>(args: &[T]) -> &[T] {
    args.get(ADDED..).unwrap_or_default()
}

#[derive(Debug)]
enum Worker {
    Picks(Box<dyn PartitionEvaluator>),
    Adds { accumulator: Box<dyn Accumulator>, empty: ScalarValue },
}

#[derive(Debug)]
struct Frames {
    worker: Worker,
    order: SortOptions,
    result: FieldRef,
}

impl PartitionEvaluator for Frames {
    fn evaluate_all(&mut self, args: &[ArrayRef], rows: usize) -> DataFusionResult<ArrayRef> {
        let [start_keys, starts, end_keys, ends, kept, args @ ..] = args else {
            return Err(Error::internal("A frame lacks its edges.").into());
        };
        let to_start: DynComparator = make_comparator(start_keys, starts, self.order)?;
        let to_end: DynComparator = make_comparator(end_keys, ends, self.order)?;
        let kept = booleans(kept)?;
        let part = |range: Range<usize>| -> Result<Vec<ArrayRef>> {
            let kept = kept.slice(range.start, range.len());
            args.iter()
                .map(|arg| Ok(filter(&arg.slice(range.start, range.len()), &kept)?))
                .collect()
        };
        let (mut frame, mut values) = (0..0, Vec::with_capacity(rows));
        for row in 0..rows {
            let start = (frame.start..rows).find(|at| to_start(*at, row).is_ge()).unwrap_or(rows);
            let end = (frame.end.max(start)..rows).find(|at| to_end(*at, row).is_gt());
            let before = std::mem::replace(&mut frame, start..end.unwrap_or(rows));
            values.push(match &mut self.worker {
                Worker::Picks(_) if frame.is_empty() => {
                    ScalarValue::try_new_null(self.result.data_type())?
                }
                Worker::Picks(function) => function.evaluate(args, &frame)?,
                Worker::Adds { accumulator, empty } => {
                    if frame.end > before.end {
                        accumulator.update_batch(&part(before.end..frame.end)?)?;
                    }
                    if frame.start > before.start {
                        accumulator.retract_batch(&part(before.start..frame.start)?)?;
                    }
                    if frame.is_empty() { empty.clone() } else { accumulator.evaluate()? }
                }
            });
        }
        if values.is_empty() {
            return Ok(new_empty_array(self.result.data_type()));
        }
        ScalarValue::iter_to_array(values)
    }
}
