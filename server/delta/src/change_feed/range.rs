//! Which versions a read of the change data feed covers.

use deltawire_types::{Error, ErrorKind, Result};

use crate::log::Listing;
use crate::{AsOf, Snapshot, Table};

const BEFORE_HISTORY: &str = "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION";
const AFTER_HISTORY: &str = "DELTA_TIMESTAMP_GREATER_THAN_COMMIT";

/// Both ends are included.
#[derive(Clone, Copy, Debug)]
pub struct ChangeRange {
    pub start: AsOf,
    pub end: AsOf,
    /// Whether a timestamp may lie after the newest version.
    pub may_overshoot: bool,
}

impl ChangeRange {
    /// The first and last version, unless there is none.
    pub(super) async fn versions(
        self,
        table: &Table,
        latest: &Snapshot,
        listing: &Listing,
    ) -> Result<Option<(i64, i64)>> {
        let newest = latest.version();
        let is_past_end = |error: &Error| self.may_overshoot && error.condition() == AFTER_HISTORY;
        let start = match self.start {
            AsOf::Latest => newest,
            AsOf::Version(version) => version,
            AsOf::Timestamp(micros) => match first_version_from(table, listing, micros).await {
                Err(error) if is_past_end(&error) => return Ok(None),
                found => found?,
            },
        };
        let end = match self.end {
            AsOf::Latest => None,
            AsOf::Version(version) => Some(version),
            AsOf::Timestamp(micros) => match table.version_at(micros).await {
                Err(error) if is_past_end(&error) => None,
                found => Some(found?),
            },
        };
        let illegal = |condition, message: String| {
            Err(Error::new(ErrorKind::IllegalArgument, condition, "22003", message)
                .with("start", start))
        };
        match (end, self.start, self.end) {
            (Some(end), AsOf::Timestamp(from), AsOf::Timestamp(to))
                if end < start && from <= to =>
            {
                Ok(None)
            }
            (Some(end), ..) if end < start => illegal(
                "DELTA_INVALID_CDC_RANGE",
                format!(
                    "The changes cannot end at version {end}, before they start at version {start}."
                ),
            ),

            _ if start > newest => illegal(
                "DELTA_CDC_START_VERSION_AFTER_LATEST",
                format!("The changes cannot start at version {start}: the newest is {newest}."),
            ),
            _ => Ok(Some((start, end.map_or(newest, |end| end.min(newest))))),
        }
    }
}

/// The first version that was committed at or after a time.
pub(crate) async fn first_version_from(
    table: &Table,
    listing: &Listing,
    micros: i64,
) -> Result<i64> {
    let earliest = listing.earliest_version().unwrap_or(0);
    match table.version_at(micros).await {
        // With older versions gone, starting at the oldest would leave out changes in silence.
        Err(error) if error.condition() == BEFORE_HISTORY && earliest == 0 => return Ok(0),
        found => found?,
    };
    let just_before = micros.saturating_sub(micros.rem_euclid(1000) + 1);
    match table.version_at(just_before).await {
        Err(error) if error.condition() == BEFORE_HISTORY => Ok(earliest),
        previous => Ok(previous? + 1),
    }
}
