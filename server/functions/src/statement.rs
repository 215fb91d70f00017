//! The statement that a thread is working for: whether it was interrupted, and how large the values
//! that it computes may be. Kernels and planners never wait, so they have to ask.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType as Arrow;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use deltawire_types::{Error, ErrorKind, Result};

use crate::footprint::written_bytes;

/// Smaller results are not worth keeping track of.
const LARGE_BYTES: usize = 1 << 20;
/// The most that one call makes from several rows, if its caller can try again with fewer.
const DIVISIBLE_BYTES: usize = 64 << 20;
/// A loop over rows asks this often whether to go on.
const ROWS_BETWEEN_CHECKS: usize = 32;

#[derive(Debug, Default)]
pub struct Statement {
    interrupted: AtomicBool,
    allowance: OnceLock<Allowance>,
    uploads: OnceLock<MemoryReservation>,
}

#[derive(Clone, Debug)]
pub struct Allowance {
    /// The statement's own account in the server's memory.
    pub pool: Arc<dyn MemoryPool>,
    /// The most that one call may make from one batch.
    pub value_bytes: usize,
}

/// What a thread knows while it works on one batch.
#[derive(Default)]
struct Turn {
    statement: Option<Arc<Statement>>,
    is_divisible: bool,
    /// Large results and their sizes. A constant lives on as a copy, which cannot be watched.
    made: Vec<(Option<Weak<dyn Array>>, usize)>,
    charged: usize,
}

thread_local! {
    static TURN: RefCell<Turn> = RefCell::default();
    /// The size that the running kernel last asked for.
    static ASKED: Cell<usize> = const { Cell::new(0) };
}

/// Puts the enclosing turn back.
struct Entered(Turn);

impl Statement {
    pub fn current() -> Option<Arc<Self>> {
        TURN.with_borrow(|turn| turn.statement.clone())
    }

    /// Runs `work` as a part of this statement.
    pub fn enter<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        Turn { statement: Some(Arc::clone(self)), ..Turn::default() }.run(work)
    }

    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if !self.interrupted.load(Ordering::Relaxed) {
            return Ok(());
        }
        let message = "The statement was interrupted.";
        Err(Error::new(ErrorKind::Execution, "OPERATION_CANCELED", "HY008", message))
    }

    /// Counts rows that the client uploaded, until the statement ends.
    pub fn hold_upload(&self, bytes: usize) -> Result<()> {
        let Some(Allowance { pool, .. }) = self.allowance.get() else { return Ok(()) };
        let register = || MemoryConsumer::new("uploaded rows").register(pool);
        Ok(self.uploads.get_or_init(register).try_grow(bytes)?)
    }

    /// `grant` is called only the first time.
    pub fn allowance(&self, grant: impl FnOnce() -> Allowance) -> &Allowance {
        self.allowance.get_or_init(grant)
    }
}

impl Turn {
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        let _entered = Entered(TURN.replace(self));
        work()
    }

    fn afford(&mut self, bytes: usize) -> Result<()> {
        let allowance = self.statement.as_ref().and_then(|it| it.allowance.get());
        let Some(&Allowance { value_bytes, .. }) = allowance else { return Ok(()) };
        let most = if self.is_divisible { value_bytes.min(DIVISIBLE_BYTES) } else { value_bytes };
        self.made.retain(|(array, _)| array.as_ref().is_none_or(|it| it.strong_count() > 0));
        let held: usize = self.made.iter().map(|(_, bytes)| bytes).sum();
        if bytes <= most && held.saturating_add(bytes) <= 2 * most {
            return Ok(());
        }
        let message = format!(
            "An expression's values would take more than {} MiB at once, which is the most that \
             the server's memory limit (--memory-limit) allows for them.",
            most >> 20
        );
        Err(Error::new(ErrorKind::Execution, "UNABLE_TO_ACQUIRE_MEMORY", "53200", message))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        TURN.set(std::mem::take(&mut self.0));
        forget_constants();
    }
}

/// A new batch begins, for which constants that the plan does not hold are computed again.
pub(crate) fn forget_constants() {
    TURN.with_borrow_mut(|turn| {
        turn.made.retain(|(array, _)| array.is_some());
        turn.charged = 0;
    });
}

/// Fails if this thread's statement was interrupted.
pub fn check_interrupt() -> Result<()> {
    TURN.with_borrow(|turn| turn.statement.as_deref().map_or(Ok(()), Statement::check))
}

#[inline]
pub(crate) fn check_at_row(row: usize) -> Result<()> {
    if row % ROWS_BETWEEN_CHECKS == ROWS_BETWEEN_CHECKS - 1 { check_interrupt() } else { Ok(()) }
}

/// Runs `work` on several rows. It gives up early on large values, and is then `None`.
pub fn unless_too_large<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let turn = Turn { statement: Statement::current(), is_divisible: true, ..Turn::default() };
    let is_about_size = |condition: &str| {
        matches!(condition, "UNABLE_TO_ACQUIRE_MEMORY" | "EXCEED_LIMIT_LENGTH")
            || condition.starts_with("COLLECTION_SIZE_LIMIT_EXCEEDED")
    };
    match turn.run(work) {
        Err(error) if is_about_size(error.condition()) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Asks whether the result that is being made may grow to `bytes`.
#[inline]
pub fn afford(bytes: usize) -> Result<()> {
    if bytes < LARGE_BYTES { Ok(()) } else { afford_large(bytes) }
}

fn afford_large(bytes: usize) -> Result<()> {
    // Kernels ask for every row, and the answer cannot change within so few bytes.
    if ASKED.get() / LARGE_BYTES == bytes / LARGE_BYTES {
        return Ok(());
    }
    check_interrupt()?;
    TURN.with_borrow_mut(|turn| turn.afford(bytes))?;
    ASKED.set(bytes);
    Ok(())
}

/// Like [`afford`], for a result that is made in parts, until the next batch.
pub(crate) fn charge(more_bytes: usize) -> Result<()> {
    check_interrupt()?;
    TURN.with_borrow_mut(|turn| {
        turn.charged = turn.charged.saturating_add(more_bytes);
        if turn.charged < LARGE_BYTES { Ok(()) } else { turn.afford(turn.charged) }
    })
}

/// Runs a kernel, and counts what it asked for against later ones for as long as its result lives.
pub(crate) fn making(
    is_constant: bool,
    kernel: impl FnOnce() -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    check_interrupt()?;
    ASKED.set(0);
    // An array may hold one long string many times. Whatever reads it next may write them all out.
    let made = kernel().and_then(|array| match array.data_type() {
        Arrow::List(_) | Arrow::Map(..) | Arrow::Struct(_) => {
            afford(written_bytes(&array)).map(|()| array)
        }
        _ => Ok(array),
    });
    if let (Ok(array), bytes @ 1..) = (&made, ASKED.replace(0)) {
        let array = (!is_constant).then(|| Arc::downgrade(array));
        TURN.with_borrow_mut(|turn| {
            turn.made.extend(turn.statement.as_ref().map(|_| (array, bytes)))
        });
    }
    made
}
