//! Aggregates. The state of a group is what DataFusion passes from a partial aggregate to a final one.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::datatypes::DataType as Arrow;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Aggregate, EmitTo, Expr, GroupsAccumulator, LogicalPlan};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;
use deltawire_syntax::plan::OutputMode;
use deltawire_types::{Error, ErrorKind, Result};
use futures::TryStreamExt;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Run, numbered, projected, types_of};
use crate::memory::{BATCH_ROWS, must_fit};
use crate::streaming::state::{Key, State};
use crate::streaming::tap::event_times;

/// The groups that a batch gathers before it merges them into the state.
const GROUPS_AT_ONCE: usize = 1 << 16;

/// The input has the keys, and then each function's arguments and filter.
pub(super) struct Grouping {
    pub keys: Vec<Arrow>,
    time: Option<usize>,
    functions: Vec<Function>,
    input: Vec<Arrow>,
}

struct Function {
    call: Arc<AggregateFunctionExpr>,
    args: Range<usize>,
    filter: Option<usize>,
    /// Its columns among the state's values.
    state: Range<usize>,
}

/// The groups that rows have come for, with their event times.
struct Gathered {
    groups: IndexMap<Key, Option<i64>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl Grouping {
    pub fn new(aggregate: &Aggregate, time: Option<usize>) -> Result<(Self, LogicalPlan)> {
        let calls: Vec<_> = aggregate.aggr_expr.iter().map(storable_call).try_collect()?;
        let args =
            calls.iter().flat_map(|it| it.params.args.iter().chain(it.params.filter.as_deref()));
        let fields = aggregate.group_expr.iter().chain(args).cloned();
        let plan = projected(aggregate.input.as_ref().clone(), fields)?;
        let (input, width) = (types_of(&plan), aggregate.group_expr.len());
        let (schema, mut functions) = (numbered(input.clone()), Vec::new());
        let (mut next, mut stored) = (width, 0);
        for AggregateFunction { func, params } in calls {
            let args = next..next + params.args.len();
            let filter = params.filter.is_some().then_some(args.end);
            let columns = args.clone().map(|at| Arc::new(Column::new(&at.to_string(), at)) as _);
            let call = AggregateExprBuilder::new(Arc::clone(func), columns.collect())
                .schema(Arc::clone(&schema))
                .alias("state")
                .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls))
                .build()?;
            let state = stored..stored + call.state_fields()?.len();
            (next, stored) = (args.end + usize::from(filter.is_some()), state.end);
            functions.push(Function { call: Arc::new(call), args, filter, state });
        }
        let keys = input.iter().take(width).cloned().collect();
        Ok((Self { keys, time, functions, input }, plan))
    }

    pub fn state_types(&self) -> Result<Vec<Arrow>> {
        let fields = self.functions.iter().map(|it| it.call.state_fields()).flatten_ok();
        Ok(fields.map_ok(|field| field.data_type().clone()).try_collect()?)
    }

    pub fn function_names(&self) -> Vec<String> {
        self.functions.iter().map(|it| it.call.fun().name().to_owned()).collect()
    }

    pub async fn run(&self, run: &mut Run<'_>, mode: OutputMode) -> Result<()> {
        let expires = self.time.is_some() && mode != OutputMode::Complete;
        let memory = must_fit("the groups of a stream's batch", &run.task);
        let mut gathered = self.gathering()?;
        if self.keys.is_empty() {
            // The one group exists without rows. It gets a row that no function takes.
            let row = self.input.iter().map(|data_type| new_null_array(data_type, 1)).collect_vec();
            self.add(&mut gathered, run.state, &row, 1, Some(&BooleanArray::from(vec![false])))?;
        }
        while let Some(batch) = run.input.try_next().await? {
            self.add(&mut gathered, run.state, batch.columns(), batch.num_rows(), None)?;
            memory.try_resize(gathered.accumulators.iter().map(|it| it.size()).sum())?;
            if gathered.groups.len() >= GROUPS_AT_ONCE {
                self.merge(std::mem::replace(&mut gathered, self.gathering()?), run, expires)?;
            }
        }
        self.merge(gathered, run, expires)?;

        run.tally.updated = run.state.changed().len();
        let shown = match mode {
            OutputMode::Append => Vec::new(),
            OutputMode::Update => run.state.changed().collect(),
            OutputMode::Complete => run.state.all().collect(),
        };
        let evicted = if expires { run.state.evict(run.watermark) } else { Vec::new() };
        run.tally.removed = evicted.len();
        for groups in if mode == OutputMode::Append { &evicted } else { &shown }.chunks(BATCH_ROWS)
        {
            let mut columns = run.state.keys.decode(groups.iter().map(|(key, _)| &**key))?;
            let values = run.state.values.decode(groups.iter().map(|(_, value)| &**value))?;
            let (count, all) = (groups.len(), (0..groups.len()).collect_vec());
            for function in &self.functions {
                let mut accumulator = function.accumulator()?;
                accumulator.merge_batch(part(&values, &function.state)?, &all, count)?;
                columns.push(accumulator.evaluate(EmitTo::All)?);
            }
            run.emit(&columns, count)?;
        }
        Ok(())
    }

    fn gathering(&self) -> Result<Gathered> {
        let accumulators = self.functions.iter().map(Function::accumulator).try_collect()?;
        Ok(Gathered { groups: IndexMap::new(), accumulators })
    }

    fn add(
        &self,
        Gathered { groups, accumulators }: &mut Gathered,
        state: &State,
        columns: &[ArrayRef],
        rows: usize,
        only: Option<&BooleanArray>,
    ) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let keys = state.keys.encode(part(columns, &(0..self.keys.len()))?, rows)?;
        let times = self.time.and_then(|at| columns.get(at)).map(event_times).transpose()?;
        let number = |(row, key): (usize, &[u8])| {
            groups.get_index_of(key).unwrap_or_else(|| {
                let time = times.as_ref().filter(|it| it.is_valid(row)).map(|it| it.value(row));
                groups.insert_full(key.into(), time).0
            })
        };
        let numbers = keys.iter().enumerate().map(number).collect_vec();
        for (function, accumulator) in self.functions.iter().zip(accumulators) {
            let filter = function.filter.and_then(|at| columns.get(at)?.as_boolean_opt());
            let args = part(columns, &function.args)?;
            accumulator.update_batch(args, &numbers, only.or(filter), groups.len())?;
        }
        Ok(())
    }

    /// The stored state goes in first, as `first` and `collect_list` keep the order of arrival.
    fn merge(
        &self,
        Gathered { groups, accumulators }: Gathered,
        run: &mut Run<'_>,
        expires: bool,
    ) -> Result<()> {
        let state = &mut *run.state;
        if groups.is_empty() {
            return Ok(());
        }
        // An accumulator takes every group below the count that it is told for one that has a value,
        // so those that are stored are numbered before the others.
        let stored = groups.keys().filter_map(|key| state.get(key)).collect_vec();
        let (old, count) = (stored.len(), groups.len());
        let mut counters = [old, 0];
        let mut number = |key: &Key| {
            let counter = &mut counters[usize::from(state.get(key).is_some())];
            std::mem::replace(counter, *counter + 1)
        };
        let numbers = groups.keys().map(&mut number).collect_vec();
        let stored = state.values.decode(stored.into_iter())?;
        let mut merged = Vec::new();
        for (function, mut new) in self.functions.iter().zip(accumulators) {
            let mut both = function.accumulator()?;
            if old > 0 {
                both.merge_batch(part(&stored, &function.state)?, &(0..old).collect_vec(), old)?;
            }
            both.merge_batch(&new.state(EmitTo::All)?, &numbers, count)?;
            merged.extend(both.state(EmitTo::All)?);
        }
        let merged = state.values.encode(&merged, count)?;
        for ((key, time), number) in groups.iter().zip(numbers) {
            if expires && time.is_some_and(|time| time <= run.late) {
                run.tally.late += 1;
            } else {
                state.put(key, merged.get(number), *time);
            }
        }
        state.account()
    }
}

impl Function {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if self.call.groups_accumulator_supported() {
            return Ok(self.call.create_groups_accumulator()?);
        }
        let call = Arc::clone(&self.call);
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || call.create_accumulator())))
    }
}

fn storable_call(expr: &Expr) -> Result<&AggregateFunction> {
    let refuse = |what| Err(Error::unsupported(what).of_kind(ErrorKind::Analysis));
    match expr {
        Expr::Alias(alias) => storable_call(&alias.expr),
        Expr::AggregateFunction(call) if call.params.distinct => {
            refuse("DISTINCT aggregates on a stream (approx_count_distinct works)")
        }
        Expr::AggregateFunction(call) if call.params.order_by.is_empty() => Ok(call),
        _ => refuse("ordered aggregates on a stream"),
    }
}

fn part<'a>(columns: &'a [ArrayRef], range: &Range<usize>) -> Result<&'a [ArrayRef]> {
    columns.get(range.clone()).ok_or_else(|| Error::internal("An aggregate lacks a column."))
}
