//! The keys that a join has built its table from, by which scans on its other side drop rows early.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType as Arrow, Date32Type, Int32Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Operator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, lit};
use deltawire_types::{Result, ScalarValue};
use itertools::Itertools;

/// Integers get a bit each if their range is at most this, or this many times their number.
const SMALL_RANGE: u64 = 1 << 23;
const MOST_BITS_PER_KEY: u64 = 64;
const HASHED_BITS_PER_KEY: usize = 16;
/// Up to this many integers are also kept in order, to find the pages that lie between them.
const MOST_LISTED_KEYS: usize = 1 << 13;

/// Where a join leaves its keys, once it has all of them.
#[derive(Debug, Default)]
pub struct KeyFilter {
    keys: OnceLock<Arc<KeySet>>,
    withdrawn: AtomicBool,
}

impl KeyFilter {
    /// Keys that are equal only if their bytes are.
    pub fn supports(data_type: &Arrow) -> bool {
        use Arrow::{Binary, Date32, Decimal128, Timestamp, Utf8View};
        data_type.is_integer()
            || matches!(data_type, Binary | Date32 | Decimal128(..) | Timestamp(..) | Utf8View)
    }

    pub fn publish(&self, keys: KeySet) {
        self.keys.get_or_init(|| Arc::new(keys));
    }

    /// For a join that builds its table again, perhaps from other rows.
    pub fn withdraw(&self) {
        self.withdrawn.store(true, Ordering::Release);
    }

    fn keys(&self) -> Option<&Arc<KeySet>> {
        self.keys.get().filter(|_| !self.withdrawn.load(Ordering::Acquire))
    }
}

/// A [`KeyFilter`] as one scan applies it.
#[derive(Clone, Debug)]
pub(super) struct KeyTest {
    pub column: Column,
    pub filter: Arc<KeyFilter>,
    /// The least and greatest value that the scan can meet.
    pub bounds: Option<(ScalarValue, ScalarValue)>,
    /// Present if a key must lose all of its rows or none: whether the keys came before the first row.
    pub came_in_time: Option<Arc<OnceLock<bool>>>,
}

impl KeyTest {
    /// `None` while the keys are unknown, and if they would rule nothing out.
    pub fn keys(&self) -> Option<&Arc<KeySet>> {
        let keys = self.filter.keys();
        let in_time =
            self.came_in_time.as_ref().is_none_or(|it| *it.get_or_init(|| keys.is_some()));
        keys.filter(|keys| in_time && !self.bounds.as_ref().is_some_and(|it| keys.covers(it)))
    }

    /// The keys, if statistics may be tested against them.
    pub fn keys_to_skip_by(&self) -> Option<&Arc<KeySet>> {
        // A Bloom filter passes some other values, which would lose only some of their rows.
        self.keys().filter(|keys| keys.first.is_some() || self.came_in_time.is_none())
    }
}

/// Gathers the keys of a [`KeySet`].
#[derive(Debug)]
pub struct KeyCollector {
    /// Integers as they are, and other values as their hashes.
    numbers: Vec<i64>,
    are_integers: bool,
    least: MinAccumulator,
    greatest: MaxAccumulator,
}

impl KeyCollector {
    pub fn new(data_type: &Arrow) -> Result<Self> {
        Ok(Self {
            numbers: Vec::new(),
            are_integers: matches!(data_type, Arrow::Int32 | Arrow::Int64 | Arrow::Date32),
            least: MinAccumulator::try_new(data_type)?,
            greatest: MaxAccumulator::try_new(data_type)?,
        })
    }

    pub fn add(&mut self, keys: &ArrayRef) -> Result<()> {
        self.least.update_batch(std::slice::from_ref(keys))?;
        self.greatest.update_batch(std::slice::from_ref(keys))?;
        let numbers = Numbers::of(keys)?;
        match (numbers, keys.nulls()) {
            (Numbers::Narrow(all), None) => {
                self.numbers.extend(all.iter().map(|it| i64::from(*it)))
            }
            (Numbers::Wide(all), None) => self.numbers.extend_from_slice(all),
            (numbers, _) => {
                let rows = (0..keys.len()).filter(|row| keys.is_valid(*row));
                self.numbers.extend(rows.map(|row| numbers.at(row)));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<KeySet> {
        let bounds = (self.least.evaluate()?, self.greatest.evaluate()?);
        let is_few = self.are_integers && self.numbers.len() <= MOST_LISTED_KEYS;
        let listed = is_few.then(|| self.numbers.iter().copied().sorted_unstable().collect());
        let most_bits = SMALL_RANGE.max(self.numbers.len() as u64 * MOST_BITS_PER_KEY);
        let range = integer(&bounds.0).zip(integer(&bounds.1)).filter(|_| self.are_integers);
        let Some((first, last)) = range.filter(|(first, last)| last.abs_diff(*first) < most_bits)
        else {
            let length = (self.numbers.len() * HASHED_BITS_PER_KEY / 64).next_power_of_two();
            let mut words = vec![0_u64; length];
            for number in self.numbers {
                let (word, bits) = hashed_place(number, length);
                words[word] |= bits;
            }
            return Ok(KeySet { bounds, listed, words, first: None, is_gapless: false });
        };
        let mut words = vec![0_u64; (last.abs_diff(first) / 64 + 1) as usize];
        for number in self.numbers {
            let bit = number.abs_diff(first);
            words[(bit / 64) as usize] |= 1 << (bit % 64);
        }
        let count: u64 = words.iter().map(|word| u64::from(word.count_ones())).sum();
        Ok(KeySet {
            bounds,
            listed,
            words,
            first: Some(first),
            is_gapless: count > last.abs_diff(first),
        })
    }
}

/// Holds every key that was collected, never NULL, and perhaps a few others.
#[derive(Debug)]
pub struct KeySet {
    /// NULL if there is no key.
    bounds: (ScalarValue, ScalarValue),
    /// In ascending order, if they are a few integers.
    pub(super) listed: Option<Vec<i64>>,
    words: Vec<u64>,
    /// The integer that the first bit stands for. Without it, `words` are a Bloom filter.
    first: Option<i64>,
    is_gapless: bool,
}

impl KeySet {
    pub(super) fn contains(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let found = match Numbers::of(values)? {
            Numbers::Narrow(numbers) => self.find(numbers, i64::from),
            Numbers::Wide(numbers) => self.find(numbers, |number| number),
            Numbers::Hashes(hashes) => self.find(&hashes, |hash| hash as i64),
        };
        Ok(values.nulls().map_or_else(|| found.clone(), |known| &found & known.inner()))
    }

    fn find<N: Copy>(&self, numbers: &[N], widen: impl Fn(N) -> i64) -> BooleanBuffer {
        let words = self.words.as_slice();
        match self.first {
            Some(first) => mark(numbers, |number| {
                // Numbers outside the range go to the word after the last, which needs no branch.
                let bit = widen(number).wrapping_sub(first) as u64;
                let word = (bit / 64).min(words.len() as u64) as usize;
                words.get(word).unwrap_or(&0) >> (bit % 64) & 1 == 1
            }),
            None => mark(numbers, |number| {
                let (word, bits) = hashed_place(widen(number), words.len());
                words[word] & bits == bits
            }),
        }
    }

    /// A condition that all keys meet.
    pub(super) fn range_of(&self, column: &Column) -> PhysicalExprRef {
        let compared = |operator, bound: &ScalarValue| -> PhysicalExprRef {
            Arc::new(BinaryExpr::new(Arc::new(column.clone()), operator, lit(bound.clone())))
        };
        let (least, greatest) = &self.bounds;
        if least.is_null() {
            return lit(false);
        }
        let (from, to) = (compared(Operator::GtEq, least), compared(Operator::LtEq, greatest));
        Arc::new(BinaryExpr::new(from, Operator::And, to))
    }

    fn covers(&self, (least, greatest): &(ScalarValue, ScalarValue)) -> bool {
        self.is_gapless && self.bounds.0 <= *least && *greatest <= self.bounds.1
    }
}

enum Numbers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
    Hashes(Vec<u64>),
}

impl<'a> Numbers<'a> {
    fn of(values: &'a ArrayRef) -> Result<Self> {
        Ok(match values.data_type() {
            Arrow::Int32 => Self::Narrow(values.as_primitive::<Int32Type>().values()),
            Arrow::Date32 => Self::Narrow(values.as_primitive::<Date32Type>().values()),
            Arrow::Int64 => Self::Wide(values.as_primitive::<Int64Type>().values()),
            _ => {
                let mut hashes = vec![0; values.len()];
                create_hashes([values], &RandomState::default(), &mut hashes)?;
                Self::Hashes(hashes)
            }
        })
    }

    fn at(&self, row: usize) -> i64 {
        match self {
            Self::Narrow(numbers) => numbers[row].into(),
            Self::Wide(numbers) => numbers[row],
            Self::Hashes(hashes) => hashes[row] as i64,
        }
    }
}

fn integer(value: &ScalarValue) -> Option<i64> {
    match value {
        ScalarValue::Int32(value) | ScalarValue::Date32(value) => value.map(i64::from),
        ScalarValue::Int64(value) => *value,
        _ => None,
    }
}

/// One of `words`, which is a power of two, and three bits in it.
#[inline]
fn hashed_place(number: i64, words: usize) -> (usize, u64) {
    let product = u128::from(number as u64) * 0x9E37_79B9_7F4A_7C15;
    let hash = product as u64 ^ (product >> 64) as u64;
    let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
    ((hash >> 16) as usize & (words - 1), bits)
}

#[inline]
fn mark<N: Copy>(numbers: &[N], test: impl Fn(N) -> bool) -> BooleanBuffer {
    let word = |chunk: &[N]| {
        chunk
            .iter()
            .enumerate()
            .fold(0, |word, (bit, number)| word | u64::from(test(*number)) << bit)
    };
    let words: Vec<u64> = numbers.chunks(64).map(word).collect();
    BooleanBuffer::new(words.into(), 0, numbers.len())
}
