//! `array_sort`, with or without a comparator.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use deltawire_types::{DataType, Error, ErrorKind, Result};
use itertools::Itertools;

use super::closure::{self, Lambda};
use super::kernels::first;
use crate::Typed;
use crate::call::Call;
use crate::input::{Input, is_valid, natives};
use crate::nested::{Entries, gather};
use crate::registry::Function;
use crate::scalar::collection::rearrange;
use crate::scalar::comparison::collated_comparator;

pub(super) const ARRAY_SORT: Function = Function::custom("array_sort", 1..=2, resolve)
    .kernel(nulls_last)
    .fails()
    .named_by(|name, args| match args {
        [array] => format!("{name}({array}, {})", BY_DEFAULT.replace('?', "namedlambdavariable()")),
        _ => format!("{name}({})", args.join(", ")),
    });

/// How Spark shows the comparator that it adds.
const BY_DEFAULT: &str = "lambdafunction((IF(((? IS NULL) AND (? IS NULL)), 0, (IF((? IS NULL), 1, \
                          (IF((? IS NULL), -1, (IF((? < ?), -1, (IF((? > ?), 1, 0)))))))))), ?, ?)";

fn resolve(call: Call) -> Result<Typed> {
    let (element, _) = call.elements(0)?;
    if call.args.len() == 1 {
        call.require_ordering(&element)?;
        return call.finish_alike();
    }
    if *call.data_type(1) != DataType::Integer {
        let problem = format_args!("its comparator must give INT, not {}", call.data_type(1));
        return Err(call.mismatch("DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE", problem));
    }
    if element == DataType::Null {
        return call.into_args().map(|[array, _]| array);
    }
    let result = call.data_type(0).clone();
    closure::apply(call, 1, result)
}

fn nulls_last(input: &Input) -> Result<ArrayRef> {
    let DataType::Array { element, .. } = input.data_type(0) else {
        return Err(Error::internal("Only an array can be sorted."));
    };
    let entries = Entries::of(&input.array(0)?)?;
    let elements = entries.child(0)?;
    let (order, present) =
        (collated_comparator(elements, elements, element)?, elements.logical_nulls());
    let is_null = |position: usize| !is_valid(present.as_ref(), position);
    rearrange(input, &entries, |_, positions| {
        positions.sort_by(|a, b| {
            let (a, b) = (*a as usize, *b as usize);
            is_null(a).cmp(&is_null(b)).then_with(|| order(a, b))
        });
    })
}

/// Two neighbouring runs that are being merged, and where the next element goes.
struct Merge {
    row: usize,
    earlier: Range<usize>,
    later: Range<usize>,
    target: usize,
}

/// A stable merge sort, in which each call of the comparator advances every merge of every row.
pub(super) fn by_comparator(input: &Input, lambdas: &[Lambda]) -> Result<ArrayRef> {
    let entries = Entries::of(&input.array(0)?)?;
    let (elements, longest) = (entries.child(0)?, entries.longest());
    let mut order = (0..elements.len()).collect_vec();
    let widths = std::iter::successors(Some(1_usize), |width| width.checked_mul(2));
    for width in widths.take_while(|width| *width < longest) {
        let (mut merges, mut merged) = (merges_of(&entries, width), order.clone());
        while !merges.is_empty() {
            let rows = merges.iter().map(|merge| merge.row).collect_vec();
            let later = gather(elements, merges.iter().map(|merge| order[merge.later.start]))?;
            let earlier = gather(elements, merges.iter().map(|merge| order[merge.earlier.start]))?;
            let signs = first(lambdas)?.apply(&rows, &[later, earlier])?;
            if signs.null_count() > 0 {
                let message =
                    "The comparator of `array_sort` gave NULL, where it must give a number.";
                let condition = "COMPARATOR_RETURNS_NULL";
                return Err(Error::new(ErrorKind::Execution, condition, "22004", message));
            }
            for (merge, sign) in merges.iter_mut().zip(natives::<i32>(&signs)?.iter()) {
                merge.advance(*sign < 0, &order, &mut merged);
            }
            merges.retain(Merge::is_open);
        }
        order = merged;
    }
    entries.with(vec![gather(elements, order.into_iter())?]).into_array(input.result)
}

fn merges_of(entries: &Entries, width: usize) -> Vec<Merge> {
    let of_row = |row: usize| {
        let Range { start, end } = entries.range(row);
        (start..end).step_by(2 * width).map(move |target| {
            let middle = end.min(target + width);
            Merge { row, earlier: target..middle, later: middle..end.min(middle + width), target }
        })
    };
    (0..entries.rows()).flat_map(of_row).filter(Merge::is_open).collect()
}

impl Merge {
    fn is_open(&self) -> bool {
        !self.earlier.is_empty() && !self.later.is_empty()
    }

    fn advance(&mut self, takes_later: bool, order: &[usize], merged: &mut [usize]) {
        let taken = if takes_later { self.later.next() } else { self.earlier.next() };
        let rest = (!self.is_open()).then(|| self.earlier.clone().chain(self.later.clone()));
        for position in taken.into_iter().chain(rest.into_iter().flatten()) {
            merged[self.target] = order[position];
            self.target += 1;
        }
    }
}
