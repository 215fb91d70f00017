//! One catalog's part of the configuration file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use deltawire_types::{Error, ErrorKind, Result};

/// Each value is taken once, so that what is left is unknown. No error shows a value.
pub struct Settings {
    pub(crate) catalog: String,
    values: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(catalog: &str, values: BTreeMap<String, String>) -> Self {
        Self { catalog: catalog.to_owned(), values }
    }

    pub fn take<T: FromStr>(&mut self, key: &str, expected: &str) -> Result<Option<T>> {
        let value = self.values.remove(key).map(|value| value.trim().parse());
        value.transpose().map_err(|_| self.invalid(key, expected))
    }

    pub fn unusable(&self, reason: impl Display) -> Error {
        let message = format!("The catalog {} is not set up right. {reason}", self.catalog);
        Error::new(ErrorKind::IllegalState, "CATALOG_NOT_CONFIGURED", "F0000", message)
    }

    pub(crate) fn require(&mut self, key: &str) -> Result<String> {
        self.take(key, "text")?.ok_or_else(|| self.unusable(format_args!("It needs `{key}`.")))
    }

    pub(crate) fn take_all(&mut self, prefix: &str) -> BTreeMap<String, String> {
        self.values.extract_if(.., |key, _| key.starts_with(prefix)).collect()
    }

    pub(crate) fn invalid(&self, key: &str, expected: &str) -> Error {
        self.unusable(format_args!("Its `{key}` must be {expected}."))
    }

    pub(crate) fn refuse_rest(&self) -> Result<()> {
        let unknown = |key| Err(self.unusable(format_args!("`{key}` is not one of its settings.")));
        self.values.keys().next().map_or(Ok(()), unknown)
    }
}
