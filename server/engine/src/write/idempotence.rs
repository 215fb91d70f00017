//! Idempotent writes: an application numbers its writes, and the table skips a number it has seen.

use deltawire_delta::Transaction;
use deltawire_types::{Error, ErrorKind, Options, Result};

use super::options::illegal_option;
use crate::Settings;

const APP_ID: &str = "spark.databricks.delta.write.txnAppId";
const VERSION: &str = "spark.databricks.delta.write.txnVersion";
const AUTO_RESET: &str = "spark.databricks.delta.write.txnVersion.autoReset.enabled";

#[derive(Clone, Debug)]
pub(super) struct WriteNumber {
    app_id: String,
    version: i64,
}

impl WriteNumber {
    /// From the options, or else from the session.
    pub(super) fn find(options: &Options, settings: &Settings) -> Result<Option<Self>> {
        let option = |name| options.get(name).map(str::to_owned);
        let given = match (option("txnAppId"), option("txnVersion")) {
            (None, None) => (settings.get(APP_ID), settings.get(VERSION)),
            given => given,
        };
        let problem = match given {
            (None, None) => return Ok(None),
            (Some(app_id), Some(version)) => match version.parse() {
                Ok(version @ 0..) => return Ok(Some(Self { app_id, version })),
                _ => {
                    return Err(illegal_option("txnVersion", &version, "a whole number from 0 up"));
                }
            },
            _ => "An idempotent write needs both txnAppId and txnVersion.",
        };
        let kind = ErrorKind::IllegalArgument;
        Err(Error::new(kind, "DELTA_INVALID_IDEMPOTENT_WRITES_OPTIONS", "42616", problem)
            .with("reason", problem))
    }

    /// False if the table has this write already. Otherwise the transaction will record it.
    pub(super) fn claim(&self, transaction: &mut Transaction) -> bool {
        let is_new = transaction.read_app_version(&self.app_id) < Some(self.version);
        if is_new {
            transaction.set_app_version(&self.app_id, self.version);
        }
        is_new
    }
}

/// Makes the session set a new number for its next write, if it asked for that.
pub(super) fn reset_version(settings: &Settings) {
    if settings.flag(AUTO_RESET) == Ok(Some(true)) {
        // Unsetting cannot fail.
        let _ = settings.unset(VERSION);
    }
}
