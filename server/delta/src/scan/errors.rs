//! Why a file could not be read.

use std::fmt::Display;

use arrow::datatypes::DataType as Arrow;
use deltawire_storage::{Location, Store};
use deltawire_types::{DataType, Error, ErrorKind, Result};
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

const FILE_NOT_FOUND: &str = "FAILED_READ_FILE.FILE_NOT_EXIST";
/// The parameter of an error that is about one record, and not about the file.
pub const BAD_RECORD: &str = "badRecord";

/// Which failures end the reading of a file, and not the query.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tolerance {
    pub of_damage: bool,
    pub of_absence: bool,
}

impl Tolerance {
    pub fn covers(self, error: &Error) -> bool {
        match error.condition() {
            FILE_NOT_FOUND => self.of_absence,
            "FAILED_READ_FILE.NO_HINT" | "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER" => {
                self.of_damage && error.parameters().iter().all(|(name, _)| *name != BAD_RECORD)
            }
            _ => false,
        }
    }

    pub fn apply<T: Send + 'static>(
        self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let goes_on = move |item: &Result<T>| !item.as_ref().is_err_and(|error| self.covers(error));
        items.take_while(move |item| std::future::ready(goes_on(item))).boxed()
    }
}

/// Names the file that a storage or decoding error came from. Our own errors pass unchanged.
pub fn read_failed(file: impl Display, cause: impl std::error::Error + 'static) -> Error {
    explain(&file, &cause).unwrap_or_else(|| damaged(file, cause))
}

/// Adds the likely cause to the error of a file that is gone. Other errors pass unchanged.
pub fn blame_vacuum(table: &Store, error: Error) -> Error {
    let path = error.parameters().iter().find(|(name, _)| *name == "path");
    let (Some((_, path)), FILE_NOT_FOUND) = (path, error.condition()) else { return error };
    let reason = if Location::parse(path).is_ok_and(|file| table.location().contains(&file)) {
        "it does not exist. In a Delta table, VACUUM deletes the files of old versions once \
         delta.deletedFileRetentionDuration has passed"
    } else {
        "it does not exist. If the table is a shallow clone, the file was its source's, which has \
         been vacuumed or dropped. The source's delta.deletedFileRetentionDuration says how long \
         it keeps removed files"
    };
    failure(FILE_NOT_FOUND, path, reason)
}

pub fn damaged(file: impl Display, reason: impl Display) -> Error {
    failure("FAILED_READ_FILE.NO_HINT", file, reason)
}

pub(super) fn bad_footer(file: impl Display, cause: impl std::error::Error + 'static) -> Error {
    explain(&file, &cause).unwrap_or_else(|| {
        let reason = format!("it does not end in a Parquet footer ({cause})");
        failure("FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", file, reason)
    })
}

pub(super) fn type_mismatch(file: &str, column: &str, stored: &Arrow, wanted: &DataType) -> Error {
    let stored =
        DataType::from_arrow(stored).map_or_else(|_| stored.to_string(), |t| t.to_string());
    let reason = format!("its column '{column}' holds {stored}, which cannot be read as {wanted}");
    failure("FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH", file, reason)
        .with("column", column)
        .with("expectedType", wanted.simple_name())
        .with("actualType", stored)
}

fn explain(file: &impl Display, cause: &(dyn std::error::Error + 'static)) -> Option<Error> {
    let missing = std::iter::successors(Some(cause), |cause| cause.source())
        .any(|cause| matches!(cause.downcast_ref(), Some(object_store::Error::NotFound { .. })));
    if missing {
        return Some(failure(FILE_NOT_FOUND, file, "it does not exist"));
    }
    Error::find_in(cause)
}

fn failure(condition: &'static str, file: impl Display, reason: impl Display) -> Error {
    let message = format!("Cannot read the file {file}: {reason}.");
    Error::new(ErrorKind::Execution, condition, "KD001", message).with("path", file)
}
