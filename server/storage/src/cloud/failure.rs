//! Errors of a cloud store, without the secrets that its URLs and answers can hold.

use deltawire_types::{Error, ErrorKind};
use object_store::Error as StoreError;

const HIDDEN: &str = "[hidden]";

pub(super) struct Censor {
    secrets: Vec<String>,
}

impl Censor {
    pub fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let mut secrets: Vec<_> = secrets.map(str::to_owned).collect();
        // One may be a part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { secrets }
    }

    pub fn describe(&self, error: &StoreError) -> String {
        let text = without_answer(&error.to_string());
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, HIDDEN));
        text.split_whitespace().map(without_query).collect::<Vec<_>>().join(" ")
    }

    /// Keeps the kinds that callers act on. Any other carries a `STORAGE_ERROR`, so that a scan
    /// never takes a failing store for a damaged file, which an option may tell it to skip.
    pub fn clean(&self, error: StoreError) -> StoreError {
        let source = Box::new(storage_error(self.describe(&error)));
        match error {
            StoreError::NotFound { path, .. } => StoreError::NotFound { path, source },
            StoreError::AlreadyExists { path, .. } => StoreError::AlreadyExists { path, source },
            StoreError::NotModified { path, .. } => StoreError::NotModified { path, source },
            StoreError::Precondition { path, .. } => StoreError::Precondition { path, source },
            StoreError::PermissionDenied { path, .. }
            | StoreError::Unauthenticated { path, .. } => {
                StoreError::PermissionDenied { path, source }
            }
            _ => carrying(*source),
        }
    }
}

pub(super) fn storage_error(message: String) -> Error {
    Error::new(ErrorKind::Execution, "STORAGE_ERROR", "58030", message)
}

pub(super) fn carrying(error: Error) -> StoreError {
    StoreError::Generic { store: "cloud storage", source: Box::new(error) }
}

/// Keeps only the code and message of an XML answer. The rest can repeat the request's headers.
fn without_answer(text: &str) -> String {
    let Some(start) = text.find("<?xml").or_else(|| text.find("<Error")) else {
        return text.to_owned();
    };
    let (before, answer) = text.split_at(start);
    let element = |tag: &str| Some(answer.split_once(tag)?.1.split_once('<')?.0);
    let parts: Vec<_> = ["<Code>", "<Message>"].into_iter().filter_map(element).collect();
    format!("{before}{}", parts.join(": "))
}

/// A URL's query can hold a signature.
fn without_query(word: &str) -> &str {
    word.split_once('?').filter(|(url, _)| url.contains("://")).map_or(word, |(url, _)| url)
}
