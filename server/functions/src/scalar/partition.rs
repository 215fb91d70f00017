//! Functions of a row's partition and its place there, and the state that each partition keeps.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use deltawire_types::{DataType, Error, Result};

use crate::input::Input;
use crate::registry::Function;

pub const INCREASING_ID: &str = "monotonically_increasing_id";
/// What `zipWithIndex` calls. The engine puts a column in its place, as it spans partitions.
pub const ROW_NUMBER: &str = "distributed_sequence_id";

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("spark_partition_id", 0..=0, |call| call.finish(DataType::Integer))
        .kernel(|input| with_state(input, |at| at as i32, |at| input.map(|_| Ok(Some(*at)))))
        .named_in_capitals()
        .volatile(),
    Function::custom(INCREASING_ID, 0..=0, |call| call.finish(DataType::Long))
        .kernel(increasing_id)
        .volatile(),
    Function::custom(ROW_NUMBER, 0..=1, |mut call| {
        // The argument only says whether Spark may cache the input.
        call.args.clear();
        call.finish(DataType::Long)
    })
    .kernel(|_| Err(Error::unsupported("distributed_sequence_id outside a select list")))
    .volatile(),
];

/// One partition of one plan node.
#[derive(Debug)]
pub struct Partition {
    index: usize,
    /// By the address of the call's binding.
    states: Mutex<HashMap<usize, Box<dyn Any + Send>>>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Partition>>> = const { RefCell::new(None) };
}

/// Puts the enclosing partition back.
struct Entered(Option<Arc<Partition>>);

impl Partition {
    pub fn new(index: usize) -> Arc<Self> {
        Arc::new(Self { index, states: Mutex::default() })
    }

    /// That of the rows which this thread is computing, or else 0.
    pub fn current_index() -> usize {
        CURRENT.with_borrow(|current| current.as_ref().map_or(0, |it| it.index))
    }

    /// Runs `work`, whose kernels then compute rows of this partition.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        let _entered = Entered(CURRENT.replace(Some(Arc::clone(self))));
        work()
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

/// Runs `work` on the partition's own generator, which Spark seeds with `seed` plus its index.
pub(crate) fn with_generator<S: Send + 'static, R>(
    input: &Input,
    seed: i64,
    new: fn(i64) -> S,
    work: impl FnOnce(&mut S) -> R,
) -> R {
    with_state(input, |index| new(seed.wrapping_add(index)), work)
}

/// Like [`Input::with_state`], with a state for each partition, which `initial` makes from its index.
fn with_state<S: Send + 'static, R>(
    input: &Input,
    initial: impl FnOnce(i64) -> S,
    work: impl FnOnce(&mut S) -> R,
) -> R {
    let Some(partition) = CURRENT.with_borrow(Option::clone) else {
        return input.with_state(|| initial(0), work);
    };
    let call = std::ptr::from_ref(input.binding).addr();
    let states = || partition.states.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = states().remove(&call).and_then(|state| state.downcast::<S>().ok());
    let mut state = kept.unwrap_or_else(|| Box::new(initial(partition.index as i64)));
    let result = work(&mut state);
    states().insert(call, state);
    result
}

fn increasing_id(input: &Input) -> Result<ArrayRef> {
    let count = |next: &mut i64| {
        input.map(|_| {
            *next += 1;
            Ok(Some(*next - 1))
        })
    };
    with_state(input, |partition| partition << 33, count)
}
