//! Applies a scan's filters, each to the rows that those before it have left.
//!
//! The query's own filters are exact, and run in order, so that one guards the next. Those that
//! joins and sorts supply while running are optional, and rest while they remove few rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    is_volatile, snapshot_generation, snapshot_physical_expr,
};
use deltawire_types::{Error, Result, ScalarValue};
use itertools::Itertools;

use super::batch_of;
use super::keys::{KeySet, KeyTest};

/// An optional filter that keeps more than this share of a batch is not worth its cost.
const USEFUL_SHARE: f64 = 0.8;
/// How many batches such a filter sits out before it gets another chance.
const RESTING_BATCHES: u32 = 24;

/// Column indices are those of the whole table.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub exact: Vec<PhysicalExprRef>,
    pub dynamic: Vec<PhysicalExprRef>,
    pub(super) keys: Vec<KeyTest>,
}

impl Filters {
    pub fn iter(&self) -> impl Iterator<Item = &PhysicalExprRef> {
        self.exact.iter().chain(&self.dynamic)
    }

    pub fn columns(&self) -> BTreeSet<usize> {
        let compared = self.iter().flat_map(collect_columns).map(|column| column.index());
        compared.chain(self.keys.iter().map(|test| test.column.index())).collect()
    }

    /// Changes whenever a dynamic filter does, or a join's keys arrive.
    pub fn generation(&self) -> u64 {
        let arrived = self.keys.iter().filter_map(KeyTest::keys).count() as u64;
        self.dynamic.iter().map(snapshot_generation).fold(arrived, u64::wrapping_add)
    }

    /// The filters with the dynamic ones as they stand now, split at each AND.
    pub fn current(&self) -> Result<Self> {
        let always = |filter: &PhysicalExprRef| {
            let literal = filter.downcast_ref::<Literal>();
            literal.is_some_and(|literal| literal.value() == &ScalarValue::Boolean(Some(true)))
        };
        let mut dynamic = Vec::new();
        for filter in &self.dynamic {
            let filter = snapshot_physical_expr(Arc::clone(filter))?;
            dynamic.extend(split_conjunction(&filter).into_iter().filter(|f| !always(f)).cloned());
        }
        Ok(Self { dynamic, ..self.clone() })
    }

    /// What statistics can be tested against.
    pub fn conditions(&self) -> Vec<PhysicalExprRef> {
        let range = |test: &KeyTest| Some(test.keys_to_skip_by()?.range_of(&test.column));
        self.iter().cloned().chain(self.keys.iter().filter_map(range)).collect()
    }
}

/// Gives each column of `expr` the index that `new_index` names.
pub fn renumber(
    expr: &PhysicalExprRef,
    new_index: impl Fn(usize) -> Option<usize>,
) -> Result<PhysicalExprRef> {
    let renumbered = Arc::clone(expr).transform_up(|node| {
        let Some(column) = node.downcast_ref::<Column>() else { return Ok(Transformed::no(node)) };
        let index = new_index(column.index())
            .ok_or_else(|| Error::internal(format!("A scan lacks the filter column {column}.")))?;
        Ok(Transformed::yes(Arc::new(Column::new(column.name(), index)) as PhysicalExprRef))
    });
    Ok(renumbered?.data)
}

/// Decodes the table's columns on demand. Each call asks for some of the rows of the call before.
pub trait Decoder {
    fn values(&mut self, column: usize, rows: &[u32]) -> Result<ArrayRef>;

    /// The rows' positions in the column's dictionary, if it is short and has them all. That of a
    /// NULL is past its end.
    fn codes(&mut self, column: usize, rows: &[u32]) -> Result<Option<(ArrayRef, Vec<u32>)>>;
}

pub struct RowFilter {
    /// The table's columns that it reads, in ascending order.
    pub columns: Vec<usize>,
    /// The exact ones come first.
    steps: Vec<Step>,
    exact: usize,
}

struct Step {
    test: Test,
    columns: Vec<usize>,
    /// Whether it may be tried on values that no remaining row has.
    fits_dictionary: bool,
    /// A dictionary, and which of its values and then NULL pass.
    verdicts: Option<(ArrayRef, Vec<bool>)>,
    may_rest: bool,
    resting: u32,
    /// The share of rows that passed last time.
    share: f64,
}

enum Test {
    Condition(PhysicalExprRef, SchemaRef),
    Keys(Arc<KeySet>),
}

impl RowFilter {
    /// `filters` come from [`Filters::current`].
    pub fn new(filters: &Filters, table: &Schema) -> Result<Self> {
        // The two ends of a range become one step, which reads their column once.
        let exact = filters.exact.iter().cloned().coalesce(|first, second| {
            if is_harmless(&first) && is_harmless(&second) && read_by(&first) == read_by(&second) {
                Ok(Arc::new(BinaryExpr::new(first, Operator::And, second)))
            } else {
                Err((first, second))
            }
        });
        let mut steps = Vec::new();
        for filter in exact {
            let is_unguarded = steps.is_empty() && !is_volatile(&filter);
            steps.push(Step::of(&filter, table, is_unguarded || is_harmless(&filter))?);
        }
        let exact = steps.len();
        for filter in &filters.dynamic {
            steps.push(Step { may_rest: true, ..Step::of(filter, table, is_harmless(filter))? });
        }
        for test in &filters.keys {
            let Some(keys) = test.keys() else { continue };
            let step = Step::new(Test::Keys(Arc::clone(keys)), vec![test.column.index()], true);
            steps.push(Step { may_rest: test.came_in_time.is_none(), ..step });
        }
        let columns = steps.iter().flat_map(|step| &step.columns).copied().sorted().dedup();
        Ok(Self { columns: columns.collect(), steps, exact })
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Keeps those of `rows` that pass.
    pub fn narrow(&mut self, rows: &mut Vec<u32>, decoder: &mut impl Decoder) -> Result<()> {
        for step in &mut self.steps {
            if rows.is_empty() {
                break;
            }
            if step.resting > 0 {
                step.resting -= 1;
                continue;
            }
            let before = rows.len();
            step.narrow(rows, decoder)?;
            step.share = rows.len() as f64 / before as f64;
            if step.may_rest && step.share > USEFUL_SHARE {
                step.resting = RESTING_BATCHES;
            }
        }
        self.steps[self.exact..].sort_by(|a, b| a.share.total_cmp(&b.share));
        Ok(())
    }
}

impl Step {
    fn new(test: Test, columns: Vec<usize>, fits_dictionary: bool) -> Self {
        Self {
            test,
            columns,
            fits_dictionary,
            verdicts: None,
            may_rest: false,
            resting: 0,
            share: 0.,
        }
    }

    fn of(filter: &PhysicalExprRef, table: &Schema, fits_dictionary: bool) -> Result<Self> {
        let columns = read_by(filter);
        let condition = renumber(filter, |index| columns.binary_search(&index).ok())?;
        let read = table.project(&columns)?;
        let fields = read.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let test = Test::Condition(condition, Arc::new(Schema::new(fields.collect_vec())));
        Ok(Self::new(test, columns, fits_dictionary))
    }

    fn narrow(&mut self, rows: &mut Vec<u32>, decoder: &mut impl Decoder) -> Result<()> {
        if let (true, &[column]) = (self.fits_dictionary, self.columns.as_slice())
            && let Some((dictionary, codes)) = decoder.codes(column, rows)?
            && let Some(verdicts) = self.verdicts_on(dictionary)
        {
            let (rows_left, null) = (rows.as_mut_slice(), verdicts.len() - 1);
            let mut kept = 0;
            for (at, code) in codes.into_iter().enumerate() {
                rows_left[kept] = rows_left[at];
                kept += usize::from(verdicts[null.min(code as usize)]);
            }
            rows.truncate(kept);
            return Ok(());
        }
        let values = self.columns.iter().map(|column| decoder.values(*column, rows));
        let passes = self.test.evaluate(values.collect::<Result<_>>()?, rows.len())?;
        if passes.count_set_bits() < rows.len() {
            let (rows_left, mut kept) = (rows.as_mut_slice(), 0);
            for at in passes.set_indices() {
                rows_left[kept] = rows_left[at];
                kept += 1;
            }
            rows.truncate(kept);
        }
        Ok(())
    }

    /// `None` if the test fails on some value, which may be that of no row that it should see.
    fn verdicts_on(&mut self, dictionary: ArrayRef) -> Option<&[bool]> {
        if !self.verdicts.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, &dictionary)) {
            let on = |values: ArrayRef| self.test.evaluate(vec![Arc::clone(&values)], values.len());
            let null = new_null_array(dictionary.data_type(), 1);
            let (Ok(values), Ok(null)) = (on(Arc::clone(&dictionary)), on(null)) else {
                self.fits_dictionary = false;
                return None;
            };
            self.verdicts = Some((dictionary, values.iter().chain(&null).collect()));
        }
        self.verdicts.as_ref().map(|(_, verdicts)| verdicts.as_slice())
    }
}

impl Test {
    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match (self, columns.as_slice()) {
            (Self::Keys(keys), [values]) => keys.contains(values),
            (Self::Keys(_), _) => Err(Error::internal("A join's key is not one column.")),
            (Self::Condition(condition, schema), _) => {
                let verdicts = condition.evaluate(&batch_of(schema, columns, rows)?)?;
                let verdicts = verdicts.into_array(rows)?;
                let verdicts = verdicts
                    .as_boolean_opt()
                    .ok_or_else(|| Error::internal("A scan's filter is not boolean."))?;
                Ok(match verdicts.nulls() {
                    Some(known) => verdicts.values() & known.inner(),
                    None => verdicts.values().clone(),
                })
            }
        }
    }
}

fn read_by(filter: &PhysicalExprRef) -> Vec<usize> {
    collect_columns(filter).iter().map(Column::index).sorted().dedup().collect()
}

/// Cheap and unable to fail, so it may see rows that are already ruled out.
fn is_harmless(expr: &PhysicalExprRef) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let itself = match expr.downcast_ref::<BinaryExpr>() {
        Some(binary) => matches!(binary.op(), And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq),
        None => {
            expr.is::<Column>()
                || expr.is::<Literal>()
                || expr.is::<InListExpr>()
                || expr.is::<IsNullExpr>()
                || expr.is::<IsNotNullExpr>()
                || expr.is::<NotExpr>()
                || expr.downcast_ref::<LikeExpr>().is_some_and(|it| it.pattern().is::<Literal>())
        }
    };
    itself && expr.children().into_iter().all(is_harmless)
}
