//! Groups by one integer or date without hashing, for as long as its values lie close together and
//! fit in memory. Otherwise DataFusion's grouping takes over what has been done.

mod slots;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType as Arrow, Int64Type, SchemaRef};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, aggregate_expressions};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use deltawire_types::{Error, Result};
use futures::{StreamExt, TryStreamExt, stream};
use slots::Slots;

use super::{fed, holding};
use crate::memory::{BATCH_ROWS, Batches, cut, may_spill};

/// A partial grouping passes on this many groups early, if no more rows seem to come for them.
const SETTLED_GROUPS: usize = 4 * BATCH_ROWS;

/// Runs DataFusion's grouping on some rows.
pub(super) type General = Box<dyn FnOnce(Batches) -> Result<Batches> + Send>;

pub(super) struct Numbered {
    is_partial: bool,
    key: PhysicalExprRef,
    aggregates: Vec<Aggregate>,
    /// Of the key and the aggregates' states, and of the output.
    state_schema: SchemaRef,
    schema: SchemaRef,
    slots: Slots,
    /// The group of each row of the last batch.
    groups: Vec<usize>,
    /// How many groups there were before that batch.
    older_groups: usize,
    memory: MemoryReservation,
}

struct Aggregate {
    arguments: Vec<PhysicalExprRef>,
    accumulator: Box<dyn GroupsAccumulator>,
}

impl Numbered {
    /// `None` for a grouping of another kind.
    pub fn new(node: &AggregateExec, task: &TaskContext) -> Result<Option<Self>> {
        use AggregateMode::{Final, FinalPartitioned, Partial};
        let (schema, [(key, _)]) = (node.schema(), node.group_expr().expr()) else {
            return Ok(None);
        };
        let is_partial = *node.mode() == Partial;
        let state_schema = if is_partial { node.schema() } else { node.input().schema() };
        let mut functions = node.aggr_expr().iter();
        let is_plain = matches!(node.mode(), Partial | Final | FinalPartitioned)
            && matches!(schema.field(0).data_type(), Arrow::Int32 | Arrow::Int64 | Arrow::Date32)
            && state_schema.fields().iter().all(|field| field.data_type().is_primitive())
            && *node.input_order_mode() == InputOrderMode::Linear
            && !node.group_expr().has_grouping_set()
            && node.limit_options().is_none()
            && node.filter_expr().iter().all(Option::is_none)
            && functions.all(|it| it.groups_accumulator_supported() && it.order_bys().is_empty());
        if !is_plain {
            return Ok(None);
        }
        let arguments = aggregate_expressions(node.aggr_expr(), node.mode(), 1)?;
        let mut aggregates = Vec::new();
        for (function, arguments) in node.aggr_expr().iter().zip(arguments) {
            aggregates
                .push(Aggregate { arguments, accumulator: function.create_groups_accumulator()? });
        }
        Ok(Some(Self {
            is_partial,
            key: Arc::clone(key),
            aggregates,
            state_schema,
            schema,
            slots: Slots::default(),
            groups: Vec::new(),
            older_groups: 0,
            memory: may_spill("a grouping", task),
        }))
    }

    pub fn run(self, input: Batches, general: General) -> Batches {
        let next = |state: Option<(Self, Batches, General)>| async move {
            let Some((mut this, mut input, general)) = state else { return Ok::<_, Error>(None) };
            while let Some(batch) = input.try_next().await? {
                if !this.has_room() || !this.add(&batch)? {
                    let rest = fed::stream_of(vec![batch]).chain(input).boxed();
                    return Ok(Some((this.hand_over(rest, general)?, None)));
                }
                if this.has_settled() {
                    let settled = fed::stream_of(this.take(false)?);
                    return Ok(Some((settled, Some((this, input, general)))));
                }
            }
            let all = fed::stream_of(this.take(!this.is_partial)?);
            Ok(Some((holding(all, this.memory), None)))
        };
        stream::try_unfold(Some((self, input, general)), next).try_flatten().boxed()
    }

    /// Asks for twice what it holds, as each of its arrays may be about to double.
    fn has_room(&self) -> bool {
        let states: usize = self.aggregates.iter().map(|it| it.accumulator.size()).sum();
        self.memory.try_resize(2 * (states + self.slots.bytes())).is_ok()
    }

    /// Does nothing, and says so, if the batch's keys lie too far apart.
    fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        let evaluate = |expr: &PhysicalExprRef| expr.evaluate(batch)?.into_array(batch.num_rows());
        let keys = cast(&evaluate(&self.key)?, &Arrow::Int64)?;
        let keys = keys.as_primitive::<Int64Type>();
        if min(keys).zip(max(keys)).is_some_and(|(least, most)| !self.slots.admits(least, most)) {
            return Ok(false);
        }
        self.slots.number(keys.values(), keys.nulls(), &mut self.groups);
        let count = self.slots.keys.len();
        for Aggregate { arguments, accumulator } in &mut self.aggregates {
            let values: Vec<ArrayRef> = arguments.iter().map(evaluate).collect::<Result<_, _>>()?;
            match self.is_partial {
                true => accumulator.update_batch(&values, &self.groups, None, count)?,
                false => accumulator.merge_batch(&values, &self.groups, count)?,
            }
        }
        Ok(true)
    }

    /// Whether the last batch has left the older groups alone, as in a table sorted by the key.
    fn has_settled(&mut self) -> bool {
        let older = std::mem::replace(&mut self.older_groups, self.slots.keys.len());
        self.is_partial
            && older >= SETTLED_GROUPS
            && self.groups.iter().all(|group| group + 1 >= older)
    }

    /// All groups so far, with the aggregates' results or with their states.
    fn take(&mut self, wants_results: bool) -> Result<Vec<RecordBatch>> {
        let Slots { keys, null_group, .. } = std::mem::take(&mut self.slots);
        self.older_groups = 0;
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let valid = null_group.map(|null| BooleanBuffer::collect_bool(keys.len(), |it| it != null));
        let keys = Int64Array::new(keys.into(), valid.map(NullBuffer::new));
        let mut columns = vec![cast(&keys, self.schema.field(0).data_type())?];
        for Aggregate { accumulator, .. } in &mut self.aggregates {
            match wants_results {
                true => columns.push(accumulator.evaluate(EmitTo::All)?),
                false => columns.extend(accumulator.state(EmitTo::All)?),
            }
        }
        let schema = if wants_results { &self.schema } else { &self.state_schema };
        let all = RecordBatch::try_new(Arc::clone(schema), columns)?;
        Ok(cut(all, BATCH_ROWS, RecordBatch::num_rows))
    }

    /// The states so far are output of a partial grouping, and input of a final one.
    fn hand_over(mut self, rest: Batches, general: General) -> Result<Batches> {
        let states = self.take(false)?;
        self.memory.resize(states.first().map_or(0, RecordBatch::get_array_memory_size));
        let mut memory = Some(self.memory);
        let release = stream::poll_fn(move |_| {
            drop(memory.take());
            std::task::Poll::Ready(None)
        });
        let states = fed::stream_of(states).chain(release);
        match self.is_partial {
            true => Ok(states.chain(general(rest)?).boxed()),
            false => general(states.chain(rest).boxed()),
        }
    }
}
