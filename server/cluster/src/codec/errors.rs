//! Errors on their way back from a worker, where Ballista makes text of them.

use datafusion::error::DataFusionError;
use deltawire_types::{Error, Origin, Place};

use super::{pack, unpack};

const MARK: &str = "deltawire-error-";
/// No call of a client's has this name.
const NUMBERED: &str = "";

/// What a worker has in place of an origin, which would carry the request's text to it.
pub(super) fn numbered_origin(number: usize) -> Origin {
    Origin::in_program(NUMBERED, &number.to_string())
}

/// The condition is there for those who read the cluster's logs.
pub(super) fn as_text(error: &Error) -> DataFusionError {
    let number: Option<usize> = match error.place() {
        Some(Place::Program { method, call_site }) if method == NUMBERED => call_site.parse().ok(),
        _ => None,
    };
    let packed = pack(&(error, number)).map(hex::encode).unwrap_or_default();
    DataFusionError::Execution(format!("{} {MARK}{packed}.", error.condition()))
}

pub(super) fn find(text: &str, origins: &[Origin]) -> Option<Error> {
    let (packed, _) = text.split_once(MARK)?.1.split_once('.')?;
    let (error, number): (Error, Option<usize>) = unpack(&hex::decode(packed).ok()?).ok()?;
    Some(match number.and_then(|number| origins.get(number)) {
        Some(origin) => error.at(origin),
        None => error,
    })
}
