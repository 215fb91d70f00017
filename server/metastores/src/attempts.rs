//! Time limits, and when a request is sent again.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use deltawire_storage::OUTCOME_UNKNOWN;
use deltawire_types::{Error, ErrorKind, Result};

use crate::Settings;

const DEFAULT_TIMEOUT_SECONDS: u32 = 30;
const DEFAULT_RETRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_CAUSE: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Doing it twice does no harm.
    Repeatable,
    Changes,
}

pub(crate) enum Failure {
    /// The service did not act: it was not reached, or it asked for a pause.
    NotDone(String),
    /// It may have acted.
    InDoubt(String),
    Refused(String),
}

pub(crate) struct Attempts {
    catalog: String,
    pub timeout: Duration,
    retries: u32,
    /// Each has its turn, however long the others took.
    addresses: u32,
}

impl Attempts {
    pub fn new(settings: &mut Settings, addresses: usize) -> Result<Self> {
        let seconds = settings.take::<NonZeroU32>("timeout_seconds", "a whole number above 0")?;
        Ok(Self {
            catalog: settings.catalog.clone(),
            timeout: Duration::from_secs(seconds.map_or(DEFAULT_TIMEOUT_SECONDS, u32::from).into()),
            retries: settings.take("max_retries", "a whole number")?.unwrap_or(DEFAULT_RETRIES),
            addresses: addresses as u32,
        })
    }

    /// Pauses for a random part of a time that doubles, as AWS asks. No retry starts once the time
    /// limit has passed.
    pub async fn run<T, F>(&self, effect: Effect, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let (started, mut made, mut pause) = (Instant::now(), 0_u32, FIRST_PAUSE);
        loop {
            made = made.saturating_add(1);
            let cause = match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(Failure::Refused(cause)) => return Err(self.refusal(cause)),
                Err(Failure::InDoubt(cause)) if effect == Effect::Changes => {
                    let message = self.message("may or may not have made the change", cause);
                    return Err(Error::new(
                        ErrorKind::Execution,
                        OUTCOME_UNKNOWN,
                        "40003",
                        message,
                    ));
                }
                Err(Failure::NotDone(cause) | Failure::InDoubt(cause)) => cause,
            };
            if made < self.addresses {
                continue;
            }
            if made > self.retries || started.elapsed() >= self.timeout {
                let message = self.message("is not available", cause);
                return Err(Error::new(
                    ErrorKind::Execution,
                    "CATALOG_UNAVAILABLE",
                    "08006",
                    message,
                ));
            }
            tokio::time::sleep(pause.mul_f64(rand::random())).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// `Err` holds the cause of a failure.
    pub async fn in_time<T, E: Display>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, String> {
        match tokio::time::timeout(self.timeout, work).await {
            Ok(outcome) => outcome.map_err(|cause| cause.to_string()),
            Err(_) => Err(format!("no answer for {:?}", self.timeout)),
        }
    }

    pub fn refusal(&self, cause: impl Display) -> Error {
        let message = self.message("refused the request", cause.to_string());
        Error::new(ErrorKind::Execution, "CATALOG_REFUSED", "58000", message)
    }

    fn message(&self, what: &str, cause: String) -> String {
        // Further lines hold a stack, or repeat a signed request.
        let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
        format!("The catalog {} {what}: {cause:.LONGEST_CAUSE$}.", self.catalog)
    }
}
