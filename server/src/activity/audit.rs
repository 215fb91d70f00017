//! The audit log: one line of JSON for each event.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chrono::{DateTime, SecondsFormat, Utc};
use deltawire_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::config::Config;
use crate::server::private_file;

const VERSION: u32 = 1;

pub enum Audit {
    Off,
    ServerLog,
    File(Mutex<PathBuf>),
}

impl Audit {
    pub fn open(config: &Config) -> crate::server::Result<Self> {
        let Some(file) = &config.audit_log else {
            return Ok(if config.authenticates() { Self::ServerLog } else { Self::Off });
        };
        append(file, "")
            .map_err(|cause| format!("cannot write the audit log {}: {cause}", file.display()))?;
        Ok(Self::File(Mutex::new(file.clone())))
    }

    /// A failure is also logged, with the event.
    pub fn write(&self, event: &str, details: impl FnOnce() -> Value) -> Result<()> {
        let line = || {
            let mut line = json!({"version": VERSION, "time": time(Utc::now()), "event": event});
            if let (Some(line), Value::Object(details)) = (line.as_object_mut(), details()) {
                line.extend(details);
            }
            line
        };
        match self {
            Self::Off => {}
            Self::ServerLog => tracing::info!(audit = %line()),
            Self::File(file) => {
                let line = line();
                if let Err(cause) = append(&file.lock(), &format!("{line}\n")) {
                    tracing::error!(audit = %line, "cannot write the audit log: {cause}");
                    let message = "The audit log cannot be written, so the write was not started.";
                    return Err(Error::new(
                        ErrorKind::Execution,
                        "STORAGE_ERROR",
                        "58030",
                        message,
                    ));
                }
            }
        }
        Ok(())
    }
}

pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Opens the file each time, so that rotating it needs no signal.
fn append(file: &Path, text: &str) -> io::Result<()> {
    private_file().append(true).open(file)?.write_all(text.as_bytes())
}
