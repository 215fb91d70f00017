//! How a kernel reads its arguments and builds its result.
//!
//! A constant argument is an array of one value, which readers repeat for every row. Fixed-width
//! values are read and written by their Rust type: a `DATE` is an `i32`, a `TIMESTAMP` an `i64`.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, Datum, NullBufferBuilder, Scalar,
    StringViewArray, StringViewBuilder, UInt32Array, make_array,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType as Arrow};
use deltawire_types::{DataType, Error, Result};

use crate::footprint::{copied_bytes, written_bytes};
use crate::scalar::string::try_map_str;
use crate::statement::{afford, check_at_row};
use crate::{Binding, Mode, TimeZone};

/// What a function keeps between batches, such as a compiled pattern.
pub(crate) type Memory = Mutex<Option<Box<dyn Any + Send>>>;

pub(crate) struct Input<'a> {
    pub binding: &'a Binding,
    pub mode: Mode,
    pub zone: &'a TimeZone,
    pub result: &'a Arrow,
    pub rows: usize,
    memory: &'a Memory,
    args: Vec<ArrayRef>,
}

impl<'a> Input<'a> {
    pub fn new(
        binding: &'a Binding,
        result: &'a Arrow,
        memory: &'a Memory,
        args: Vec<ArrayRef>,
        rows: usize,
    ) -> Self {
        let (mode, zone) = (binding.settings.mode, &binding.settings.zone);
        Self { binding, mode, zone, result, rows, memory, args }
    }

    pub fn count(&self) -> usize {
        self.args.len()
    }

    /// What a copy of all arguments takes.
    pub fn copied_bytes(&self) -> usize {
        let copies = |array: &ArrayRef| if array.len() == self.rows { 1 } else { self.rows };
        self.args.iter().map(|array| copied_bytes(array) * copies(array)).sum()
    }

    pub fn data_type(&self, index: usize) -> &DataType {
        self.binding.args.get(index).unwrap_or(&DataType::Null)
    }

    /// The argument as it came: one value if it is constant.
    pub fn raw(&self, index: usize) -> Result<&ArrayRef> {
        self.args.get(index).ok_or_else(|| Error::internal("A kernel lacks an argument."))
    }

    /// The argument with a value for every row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        let array = self.raw(index)?;
        if array.len() == self.rows {
            return Ok(Arc::clone(array));
        }
        afford_copies(array, self.rows)?;
        Ok(take(array, &UInt32Array::from_value(0, self.rows), None)?)
    }

    pub fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.count()).map(|index| self.array(index)).collect()
    }

    /// The argument for one of Arrow's kernels.
    pub fn datum(&self, index: usize) -> Result<Box<dyn Datum>> {
        let array = Arc::clone(self.raw(index)?);
        Ok(if array.len() == self.rows { Box::new(array) } else { Box::new(Scalar::new(array)) })
    }

    pub fn values<N: ArrowNativeType>(&self, index: usize) -> Result<Values<N>> {
        let array = self.raw(index)?;
        Ok(Values { values: natives(array)?, mask: row_mask(array) })
    }

    /// An argument that may be left out.
    pub fn values_or<N: ArrowNativeType>(&self, index: usize, default: N) -> Result<Values<N>> {
        if index < self.count() {
            return self.values(index);
        }
        Ok(Values { values: vec![default].into(), mask: 0 })
    }

    pub fn texts(&self, index: usize) -> Result<Texts> {
        let array = self.raw(index)?;
        Ok(Texts { values: strings(array)?.clone(), mask: row_mask(array) })
    }

    pub fn texts_or(&self, index: usize, default: &str) -> Result<Texts> {
        if index < self.count() {
            return self.texts(index);
        }
        Ok(Texts { values: StringViewArray::from_iter_values([default]), mask: 0 })
    }

    /// Reads a `STRING` or `BINARY` argument as bytes.
    pub fn bytes<'s>(&'s self, index: usize) -> Result<impl Fn(usize) -> &'s [u8]> {
        let array = self.raw(index)?;
        let mask = row_mask(array);
        let (text, binary) = (array.as_string_view_opt(), array.as_binary_opt::<i32>());
        Ok(move |row: usize| match (text, binary) {
            (Some(text), _) => text.value(row & mask).as_bytes(),
            (_, Some(binary)) => binary.value(row & mask),
            _ => &[],
        })
    }

    /// Reads a pattern argument, compiling it only when it differs from the one before.
    pub fn patterns<T: Send + Sync + 'static>(
        &self,
        texts: Texts,
        compile: fn(&str) -> Result<T>,
    ) -> Patterns<'_, T> {
        Patterns { texts, compile, memory: self.memory, current: None }
    }

    /// Runs `work` on state that outlives the batch.
    pub fn with_state<S: Send + 'static, R>(
        &self,
        initial: impl FnOnce() -> S,
        work: impl FnOnce(&mut S) -> R,
    ) -> R {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = memory.take().and_then(|state| state.downcast().ok());
        let mut state = kept.unwrap_or_else(|| Box::new(initial()));
        let result = work(&mut state);
        *memory = Some(state);
        result
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        self.args.iter().fold(None, |all, array| match array.logical_nulls() {
            Some(nulls) if nulls.null_count() == 0 => all,
            Some(nulls) if nulls.len() != self.rows => Some(NullBuffer::new_null(self.rows)),
            nulls => NullBuffer::union(all.as_ref(), nulls.as_ref()),
        })
    }

    /// A fixed-width result. Like the other `map`s, it is NULL wherever an argument is.
    pub fn map<N: ArrowNativeType>(
        &self,
        value: impl FnMut(usize) -> Result<Option<N>>,
    ) -> Result<ArrayRef> {
        build(self.rows, self.nulls().as_ref(), self.result, value)
    }

    pub fn map_bool(&self, mut value: impl FnMut(usize) -> Result<bool>) -> Result<ArrayRef> {
        let nulls = self.nulls();
        let mut value = |row| check_at_row(row).and_then(|()| value(row));
        let rows = (0..self.rows).map(|row| is_valid(nulls.as_ref(), row).then(|| value(row)));
        Ok(Arc::new(rows.map(Option::transpose).collect::<Result<BooleanArray>>()?))
    }

    /// A string result, which `write` appends to an empty buffer.
    pub fn map_text(
        &self,
        write: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(build_text(self.rows, self.nulls().as_ref(), write)?))
    }

    /// A string result that needs no buffer, or that may be NULL.
    pub fn map_str<S: AsRef<str>>(
        &self,
        mut value: impl FnMut(usize) -> Option<S>,
    ) -> Result<ArrayRef> {
        try_map_str(self, |row| Ok(value(row)))
    }

    /// A function of one fixed-width value that is defined for all of them.
    pub fn unary<A: ArrowNativeType, N: ArrowNativeType>(
        &self,
        value: impl Fn(A) -> N,
    ) -> Result<ArrayRef> {
        let array = self.array(0)?;
        let values = natives::<A>(&array)?.iter().map(|a| value(*a)).collect();
        primitive(values, array.nulls().cloned(), self.result)
    }

    /// A function of two fixed-width values that is defined for all of them.
    pub fn total<A: ArrowNativeType, B: ArrowNativeType, N: ArrowNativeType>(
        &self,
        value: impl Fn(A, B) -> N,
    ) -> Result<ArrayRef> {
        self.binary(|a, b| (value(a, b), false), |a, b| Ok(Some(value(a, b))))
    }

    /// A function of two fixed-width values. `quick` runs without branches over the whole batch and
    /// says when its answer is in doubt; only then does `careful` redo the batch row by row.
    pub fn binary<A: ArrowNativeType, B: ArrowNativeType, N: ArrowNativeType>(
        &self,
        quick: impl Fn(A, B) -> (N, bool),
        careful: impl Fn(A, B) -> Result<Option<N>>,
    ) -> Result<ArrayRef> {
        let (left, right) = (self.values::<A>(0)?, self.values::<B>(1)?);
        let mut in_doubt = false;
        let mut step = |a, b| {
            let (value, doubt) = quick(a, b);
            in_doubt |= doubt;
            value
        };
        let values = match (&*left.values, &*right.values) {
            (&[a], right) => right.iter().map(|b| step(a, *b)).collect(),
            (left, &[b]) => left.iter().map(|a| step(*a, b)).collect(),
            (left, right) => left.iter().zip(right).map(|(a, b)| step(*a, *b)).collect(),
        };
        if in_doubt {
            return self.map(|row| careful(left.at(row), right.at(row)));
        }
        primitive(values, self.nulls(), self.result)
    }
}

pub(crate) struct Values<N: ArrowNativeType> {
    values: ScalarBuffer<N>,
    mask: usize,
}

impl<N: ArrowNativeType> Values<N> {
    #[inline]
    pub fn at(&self, row: usize) -> N {
        self.values[row & self.mask]
    }
}

pub(crate) struct Texts {
    values: StringViewArray,
    mask: usize,
}

impl Texts {
    #[inline]
    pub fn at(&self, row: usize) -> &str {
        self.values.value(row & self.mask)
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.values.is_valid(row & self.mask).then(|| self.at(row))
    }
}

pub(crate) struct Patterns<'a, T> {
    texts: Texts,
    compile: fn(&str) -> Result<T>,
    memory: &'a Memory,
    current: Option<Arc<(String, T)>>,
}

impl<T: Send + Sync + 'static> Patterns<'_, T> {
    pub fn is_constant(&self) -> bool {
        self.texts.mask == 0
    }

    #[inline]
    pub fn at(&mut self, row: usize) -> Result<&T> {
        let current = match self.current.take() {
            Some(current) if self.texts.mask == 0 || current.0 == self.texts.at(row) => current,
            _ => self.load(self.texts.at(row))?,
        };
        Ok(&self.current.insert(current).1)
    }

    fn load(&self, text: &str) -> Result<Arc<(String, T)>> {
        let lock = || self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let kept =
            lock().as_ref().and_then(|kept| kept.downcast_ref::<Arc<(String, T)>>().cloned());
        if let Some(kept) = kept.filter(|kept| kept.0 == text) {
            return Ok(kept);
        }
        let compiled = Arc::new((text.to_owned(), (self.compile)(text)?));
        *lock() = Some(Box::new(Arc::clone(&compiled)));
        Ok(compiled)
    }
}

/// Asks whether there may be this many copies of `values`.
pub(crate) fn afford_copies(values: &dyn Array, copies: usize) -> Result<()> {
    if !values.data_type().is_nested() && values.data_type() != &Arrow::Binary {
        return Ok(());
    }
    afford(written_bytes(values).saturating_mul(copies))
}

/// Turns a row number into a position in `array`: always 0 for a constant.
pub(crate) fn row_mask(array: &dyn Array) -> usize {
    if array.len() == 1 { 0 } else { usize::MAX }
}

#[inline]
pub(crate) fn is_valid(nulls: Option<&NullBuffer>, row: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(row))
}

pub(crate) fn wrong_array(array: &dyn Array) -> Error {
    Error::internal(format!("A kernel was given an array of type {}.", array.data_type()))
}

pub(crate) fn strings(array: &dyn Array) -> Result<&StringViewArray> {
    array.as_string_view_opt().ok_or_else(|| wrong_array(array))
}

pub(crate) fn booleans(array: &dyn Array) -> Result<&BooleanArray> {
    array.as_boolean_opt().ok_or_else(|| wrong_array(array))
}

pub(crate) fn natives<N: ArrowNativeType>(array: &dyn Array) -> Result<ScalarBuffer<N>> {
    let data = array.to_data();
    match data.buffers() {
        [buffer] if data.data_type().primitive_width() == Some(size_of::<N>()) => {
            Ok(ScalarBuffer::new(buffer.clone(), data.offset(), data.len()))
        }
        _ => Err(wrong_array(array)),
    }
}

pub(crate) fn primitive<N: ArrowNativeType>(
    values: Vec<N>,
    nulls: Option<NullBuffer>,
    data_type: &Arrow,
) -> Result<ArrayRef> {
    let data = ArrayData::builder(data_type.clone()).len(values.len()).nulls(nulls);
    Ok(make_array(data.add_buffer(ScalarBuffer::from(values).into_inner()).build()?))
}

/// Asks `value` for each row that `nulls` leaves.
pub(crate) fn build<N: ArrowNativeType>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    data_type: &Arrow,
    mut value: impl FnMut(usize) -> Result<Option<N>>,
) -> Result<ArrayRef> {
    let mut values = Vec::with_capacity(rows);
    let mut valid = NullBufferBuilder::new(rows);
    for row in 0..rows {
        check_at_row(row)?;
        let value = if is_valid(nulls, row) { value(row)? } else { None };
        valid.append(value.is_some());
        values.push(value.unwrap_or_default());
    }
    primitive(values, valid.finish(), data_type)
}

pub(crate) fn build_text(
    rows: usize,
    nulls: Option<&NullBuffer>,
    mut write: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<StringViewArray> {
    let mut builder = StringViewBuilder::with_capacity(rows);
    let (mut buffer, mut bytes) = (String::new(), 0);
    for row in 0..rows {
        check_at_row(row)?;
        if is_valid(nulls, row) {
            buffer.clear();
            write(row, &mut buffer)?;
            bytes += buffer.len();
            afford(bytes)?;
            builder.try_append_value(&buffer)?;
        } else {
            builder.append_null();
        }
    }
    Ok(builder.finish())
}

/// `write!` to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut *$out, format_args!($($format)*));
    }};
}
pub(crate) use put;
