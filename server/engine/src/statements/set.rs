//! `SET` and `RESET`.

use deltawire_types::Result;

use super::listing::{listing, text};
use crate::Settings;
use crate::rows::Rows;
use crate::secrets::{REDACTED, is_secret_setting};

pub(super) fn set(settings: &Settings, key: Option<&str>, value: Option<&str>) -> Result<Rows> {
    let rows: Vec<_> = match key {
        None => settings.all().into_iter().map(|(key, value)| [key, value]).collect(),
        Some(key) => {
            if let Some(value) = value {
                settings.set(key, value)?;
            }
            vec![[key.to_owned(), settings.get(key).unwrap_or_else(|| "<undefined>".to_owned())]]
        }
    };
    let shown = |[key, value]: [String; 2]| {
        let hidden = is_secret_setting(&key) && settings.get(&key).is_some();
        [key, if hidden { REDACTED.to_owned() } else { value }]
    };
    listing([text("key"), text("value")], rows.into_iter().map(shown))
}

/// `SET -v`.
pub(super) fn show_known(settings: &Settings) -> Result<Rows> {
    let rows = settings.known().map(|(key, value)| {
        let meaning = if settings.is_modifiable(key) { "" } else { "Takes no other value." };
        [key.to_owned(), value, meaning.to_owned(), String::new()]
    });
    listing(["key", "value", "meaning", "Since version"].map(text), rows)
}

pub(super) fn reset(settings: &Settings, key: Option<&str>) -> Result<Rows> {
    match key {
        Some(key) => settings.unset(key)?,
        None => settings.all().keys().try_for_each(|key| settings.unset(key))?,
    }
    Ok(Rows::default())
}
