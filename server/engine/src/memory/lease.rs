//! Memory that outlives its statement, and has no way to spill.

use std::sync::Arc;

use deltawire_types::{Error, ErrorKind, Result};

use super::Pool;

pub(crate) struct Lease {
    pool: Arc<Pool>,
    /// What the error says does not fit.
    holder: &'static str,
    bytes: usize,
}

impl Lease {
    pub fn new(pool: &Arc<Pool>, holder: &'static str) -> Self {
        Self { pool: Arc::clone(pool), holder, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            self.pool.release(self.bytes - bytes);
        } else if !self.pool.hold(bytes - self.bytes) {
            let message = format!(
                "{} would take {} MiB, for which the server's memory limit (--memory-limit) has no room.",
                self.holder,
                bytes >> 20
            );
            let condition = "UNABLE_TO_ACQUIRE_MEMORY";
            return Err(Error::new(ErrorKind::Execution, condition, "53200", message));
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.release(self.bytes);
    }
}
