//! Serialization of the types that hold static text, for another process of the same build.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Collation, Error, ErrorKind};

/// More than the conditions, states and parameters that the source names.
const MAX_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;

impl Serialize for Collation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Collation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        if name == Self::INDETERMINATE.to_string() {
            return Ok(Self::INDETERMINATE);
        }
        Self::parse(&name).map_err(D::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorKind")]
enum Kind {
    Parse,
    Analysis,
    IllegalArgument,
    IllegalState,
    Unsupported,
    Arithmetic,
    NumberFormat,
    DateTime,
    IndexOutOfBounds,
    Upgrade,
    Runtime,
    Execution,
    Conflict(#[serde(deserialize_with = "lasting")] Name),
}

/// Under another name, serde does not try to borrow it from the input.
type Name = &'static str;

/// An error without its origin, which means something only to the process that has the request.
#[derive(Serialize, Deserialize)]
struct Sent {
    #[serde(with = "Kind")]
    kind: ErrorKind,
    condition: Lasting,
    sql_state: Lasting,
    message: String,
    parameters: Vec<(Lasting, String)>,
}

#[derive(Serialize, Deserialize)]
struct Lasting(#[serde(deserialize_with = "lasting")] Name);

/// Each distinct name is allocated once, and kept for good.
fn lasting<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    static NAMES: Mutex<BTreeSet<Name>> = Mutex::new(BTreeSet::new());
    let name = String::deserialize(deserializer)?;
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = names.get(name.as_str()) {
        return Ok(known);
    }
    if names.len() >= MAX_NAMES || name.len() > MAX_NAME_BYTES {
        return Err(D::Error::custom("an error has a name that this build cannot have made"));
    }
    let name: Name = name.leak();
    names.insert(name);
    Ok(name)
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let parameters = self.parameters().iter();
        let sent = Sent {
            kind: self.kind(),
            condition: Lasting(self.condition()),
            sql_state: Lasting(self.sql_state()),
            message: self.message().to_owned(),
            parameters: parameters.map(|(name, value)| (Lasting(name), value.clone())).collect(),
        };
        sent.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sent = Sent::deserialize(deserializer)?;
        let error = Self::new(sent.kind, sent.condition.0, sent.sql_state.0, sent.message);
        Ok(sent.parameters.into_iter().fold(error, |error, (name, it)| error.with(name.0, it)))
    }
}
