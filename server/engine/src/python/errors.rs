//! How Python fails.

use std::fmt::Display;
use std::time::Duration;

use deltawire_types::{Error, ErrorKind};

/// What the function raised, with its traceback.
pub(super) fn raised(report: &[u8]) -> Error {
    Error::new(ErrorKind::Execution, "PYTHON_EXCEPTION", "38000", String::from_utf8_lossy(report))
}

pub(super) fn worker_failed(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, "PYTHON_WORKER_FAILED", "39000", message)
}

pub(super) fn garbled(cause: impl Display) -> Error {
    worker_failed(format!("The Python worker gave an answer that cannot be used: {cause}."))
}

pub(super) fn wrong_version(client: &str, worker: &str) -> Error {
    let message = format!(
        "The function was written in Python {client:.20}, but the server's workers run Python \
         {worker:.20}. Use that version, or start the server with another --python."
    );
    Error::new(ErrorKind::Execution, "PYTHON_VERSION_MISMATCH", "39000", message)
}

pub(super) fn timed_out(limit: Duration) -> Error {
    let message = format!(
        "The Python worker was ended after {} seconds without an answer, the server's \
         --python-timeout.",
        limit.as_secs()
    );
    Error::new(ErrorKind::Execution, "PYTHON_TIMED_OUT", "57014", message)
}

pub(super) fn over_limit(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Execution, "USER_LIMIT_EXCEEDED", "53400", message)
}
