//! `min_by` and `max_by` with a count.

use arrow::array::ArrayRef;
use arrow::compute::SortOptions;
use deltawire_types::{DataType, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::measure::arrays;
use super::packed::{Keyed, Packed, parts, unpack_one};
use super::{Scope, whole_parameter};
use crate::call::{Call, Param};
use crate::{Typed, normalize_key};

const MOST: i64 = 100_000;

pub(super) fn resolve(call: Call, scope: &Scope, greatest: bool) -> Result<Typed> {
    let call = call.expect(2, Param::Int)?;
    let count = whole_parameter(&call, 2, "k", 1..=MOST)?.unwrap_or(1);
    let [value, key, _] = call.into_args()?;
    let element = value.data_type.clone();
    let result = DataType::array(element.clone());
    Ok(scope.fold(Top { count, greatest, element }, vec![normalize_key(key), value], result))
}

/// Its arguments are the key and the value.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Top {
    count: usize,
    greatest: bool,
    element: DataType,
}

impl Top {
    fn add(&self, best: &mut Keyed, key: &[u8], value: &[u8]) {
        best.push(key, value);
        if best.count() >= 2 * self.count {
            best.sort(self.count);
        }
    }
}

impl Fold for Top {
    type State = Keyed;
    const NEEDED: usize = 1;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Keyed, usize) -> Result<()>> {
        let (keys, values) = args.split_at_checked(1).unwrap_or_default();
        let keys = Packed::new(keys, &[SortOptions::new(self.greatest, !self.greatest)])?;
        let values = Packed::new(values, &[])?;
        Ok(move |best: &mut Keyed, row: usize| {
            self.add(best, keys.at(row), values.at(row));
            Ok(())
        })
    }

    fn save(&self, best: &mut Keyed, out: &mut Vec<u8>) {
        best.sort(self.count);
        best.save(out);
    }

    fn merge(&self, best: &mut Keyed, saved: &[u8]) -> Result<()> {
        parts(saved).tuples().for_each(|(key, value)| self.add(best, key, value));
        Ok(())
    }

    fn finish(&self, groups: &mut [Keyed], result: &DataType) -> Result<ArrayRef> {
        groups.iter_mut().for_each(|best| best.sort(self.count));
        let elements = unpack_one(&self.element, groups.iter().flat_map(Keyed::values))?;
        arrays(groups.iter().map(Keyed::count).collect(), elements, result)
    }

    fn allocated(best: &Keyed) -> usize {
        best.allocated()
    }
}
