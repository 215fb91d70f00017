//! `DISTINCT` for any [`Fold`].

use std::collections::HashSet;

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::packed::{Keyed, Packed, parts, unpack};
use crate::collation::keys;
use crate::scalar::comparison::normalize;

/// Keeps the first of each row, and folds those at the end.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Distinct<F> {
    pub inner: F,
    pub args: Vec<DataType>,
}

#[derive(Debug, Default)]
pub(super) struct Seen {
    keys: HashSet<Box<[u8]>>,
    rows: Keyed,
}

impl Seen {
    fn add(&mut self, key: &[u8], row: &[u8]) {
        if !self.keys.contains(key) {
            self.keys.insert(key.into());
            self.rows.push(key, row);
        }
    }
}

impl<F: Fold> Fold for Distinct<F> {
    type State = Seen;
    const NEEDED: usize = F::NEEDED;

    fn adder(&self, args: &[ArrayRef]) -> Result<impl Fn(&mut Seen, usize) -> Result<()>> {
        let normal = args.iter().zip(&self.args).map(|(arg, it)| normalize(&keys(arg, it)?));
        let normal = Packed::new(&normal.collect::<Result<Vec<_>>>()?, &[])?;
        let rows = Packed::new(args, &[])?;
        Ok(move |seen: &mut Seen, row: usize| {
            seen.add(normal.at(row), rows.at(row));
            Ok(())
        })
    }

    fn save(&self, seen: &mut Seen, out: &mut Vec<u8>) {
        seen.rows.save(out);
    }

    fn merge(&self, seen: &mut Seen, saved: &[u8]) -> Result<()> {
        parts(saved).tuples().for_each(|(key, row)| seen.add(key, row));
        Ok(())
    }

    fn finish(&self, groups: &mut [Seen], result: &DataType) -> Result<ArrayRef> {
        let args = unpack(&self.args, groups.iter().flat_map(|seen| seen.rows.values()))?;
        let (add, mut rows) = (self.inner.adder(&args)?, 0..);
        let mut states = Vec::with_capacity(groups.len());
        for seen in groups.iter() {
            let mut state = F::State::default();
            rows.by_ref().take(seen.rows.count()).try_for_each(|row| add(&mut state, row))?;
            states.push(state);
        }
        self.inner.finish(&mut states, result)
    }

    fn allocated(seen: &Seen) -> usize {
        2 * seen.rows.allocated()
    }
}
