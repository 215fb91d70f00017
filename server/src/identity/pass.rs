//! A secret that stands for one user on one port, for a process that the server started.

use std::sync::Arc;

use deltawire_engine::Identity;
use deltawire_types::Result;
use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::{Visitor, not_authenticated};

#[derive(Clone)]
pub struct Pass {
    secret: String,
    identity: Arc<Identity>,
}

impl Pass {
    /// PySpark would insist on TLS for a bearer token.
    pub const HEADER: &str = "x-deltawire-pass";

    pub fn new(identity: Arc<Identity>) -> Self {
        Self { secret: hex::encode(rand::random::<[u8; 32]>()), identity }
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn visitor(&self, headers: &HeaderMap) -> Result<Visitor> {
        // Comparing digests takes a time that tells nothing of the secret.
        if headers.get(Self::HEADER).map(Sha256::digest) != Some(Sha256::digest(&self.secret)) {
            return Err(not_authenticated("this port serves only the function of one stream"));
        }
        Ok(Visitor::Known(Arc::clone(&self.identity)))
    }
}
