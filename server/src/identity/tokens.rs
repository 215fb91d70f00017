//! The file of the server's own bearer tokens. It holds their hashes alone.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chrono::Utc;
use deltawire_engine::Identity;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Refusal;
use crate::server::{Result, private_file};

pub const PREFIX: &str = "dw_";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Tokens {
    version: u64,
    pub tokens: Vec<Token>,
}

/// Times are seconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub user: String,
    pub groups: BTreeSet<String>,
    pub administrator: bool,
    pub created: i64,
    pub expires: Option<i64>,
    /// A token has 256 random bits, so a slow or salted hash would add nothing.
    sha256: String,
}

impl Tokens {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let json: serde_json::Value = serde_json::from_slice(&fs::read(file)?)?;
            if json.get("version").and_then(serde_json::Value::as_u64) != Some(VERSION) {
                return Err(format!("this build reads only version {VERSION} of it").into());
            }
            Ok(serde_json::from_value(json)?)
        };
        read().map_err(|cause| {
            format!("cannot read the token file {}: {cause}", file.display()).into()
        })
    }

    /// Creates the file if need be. Servers see the old file or the new, and no change is lost.
    pub fn change<T>(file: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // A link must go on pointing at the file.
        let file = &fs::canonicalize(file).unwrap_or_else(|_| file.to_owned());
        let failed = |cause| format!("cannot write the token file {}: {cause}", file.display());
        let lock = private_file().append(true).open(beside(file, "lock")).map_err(failed)?;
        lock.lock().map_err(failed)?;
        let mut tokens = if file.try_exists().map_err(failed)? {
            Self::read(file)?
        } else {
            Self { version: VERSION, tokens: Vec::new() }
        };
        let outcome = change(&mut tokens)?;
        tokens.replace(file).map_err(failed)?;
        Ok(outcome)
    }

    /// Gives the token itself, which cannot be had again.
    pub fn add(&mut self, identity: Identity, expires: Option<i64>) -> String {
        let id = hex::encode(rand::random::<[u8; 6]>());
        let secret = format!("{PREFIX}{id}_{}", hex::encode(rand::random::<[u8; 32]>()));
        let Identity { user, groups, is_administrator: administrator } = identity;
        let (created, sha256) = (Utc::now().timestamp(), hash(&secret));
        self.tokens.push(Token { id, user, groups, administrator, created, expires, sha256 });
        secret
    }

    /// The time that comparing hashes takes tells nothing about a token.
    pub(super) fn identify(&self, secret: &str) -> Result<Identity, Refusal> {
        let hash = hash(secret);
        let token = self.tokens.iter().find(|token| token.sha256 == hash);
        let token = token.ok_or("its token is unknown or was revoked")?;
        if token.expires.is_some_and(|end| end <= Utc::now().timestamp()) {
            return Err("its token has expired");
        }
        Ok(Identity {
            user: token.user.clone(),
            groups: token.groups.clone(),
            is_administrator: token.administrator,
        })
    }

    fn replace(&self, file: &Path) -> io::Result<()> {
        let staged = beside(file, "new");
        let mut new = private_file().write(true).truncate(true).open(&staged)?;
        new.write_all(&serde_json::to_vec_pretty(self)?)?;
        if let Ok(old) = fs::metadata(file) {
            new.set_permissions(old.permissions())?;
            // When root makes a token, the server's account must still read the file.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(&new, Some(old.uid()), Some(old.gid()))?;
            }
        }
        new.sync_all()?;
        fs::rename(&staged, file)?;
        match std::path::absolute(file)?.parent() {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

fn beside(file: &Path, extension: &str) -> PathBuf {
    file.with_added_extension(extension)
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}
