//! Who a request is from. Its bearer token says so, and nothing else does.

mod jwt;
mod pass;
pub mod tokens;

use std::sync::Arc;

use deltawire_engine::Identity;
use deltawire_types::{Error, ErrorKind};

use self::jwt::Verifier;
pub use self::pass::Pass;
use self::tokens::Tokens;
use crate::config::Config;
use crate::server::Result;
use crate::watched::Watched;

/// Why a token was refused. It never holds any part of the token.
type Refusal = &'static str;

pub struct Authenticator {
    tokens: Option<Watched<Tokens>>,
    jwts: Option<Verifier>,
    administrator_group: Option<String>,
}

#[derive(Clone)]
pub enum Visitor {
    /// Authentication is off.
    Anyone,
    Known(Arc<Identity>),
}

impl Authenticator {
    pub fn new(config: &Config) -> Result<Self> {
        let watch = |file: std::path::PathBuf| {
            Watched::new(vec![file.clone()], move || Tokens::read(&file))
        };
        Ok(Self {
            tokens: config.tokens.clone().map(watch).transpose()?,
            jwts: Verifier::new(config)?,
            administrator_group: config.administrator_group.clone(),
        })
    }

    pub fn is_on(&self) -> bool {
        self.tokens.is_some() || self.jwts.is_some()
    }

    /// `header` is the value of `authorization`.
    pub fn visitor(&self, header: Option<&[u8]>) -> Result<Visitor, Error> {
        if !self.is_on() {
            return Ok(Visitor::Anyone);
        }
        let mut identity = self.identify(header).map_err(not_authenticated)?;
        identity.is_administrator |=
            self.administrator_group.as_ref().is_some_and(|group| identity.groups.contains(group));
        Ok(Visitor::Known(Arc::new(identity)))
    }

    fn identify(&self, header: Option<&[u8]>) -> Result<Identity, Refusal> {
        let header = header.ok_or("it has no token")?;
        let token = (str::from_utf8(header).ok())
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim())
            .ok_or("its authorization is not a bearer token")?;
        match (&self.tokens, &self.jwts) {
            (_, Some(jwts)) if !token.starts_with(tokens::PREFIX) => jwts.identify(token),
            (Some(tokens), _) => {
                tokens.current().ok_or("the server cannot read its tokens")?.identify(token)
            }
            (None, _) => Err("this server takes only JWTs"),
        }
    }
}

impl Visitor {
    /// `claimed` is the name in the request, which counts only where there are no tokens.
    pub fn identity(&self, claimed: &str) -> Arc<Identity> {
        match self {
            Self::Known(identity) => Arc::clone(identity),
            Self::Anyone => Arc::new(Identity { user: claimed.to_owned(), ..Identity::default() }),
        }
    }

    pub fn sees_work_of(&self, user: &str) -> bool {
        match self {
            Self::Anyone => true,
            Self::Known(identity) => identity.is_administrator || identity.user == user,
        }
    }
}

fn not_authenticated(why: Refusal) -> Error {
    let message = format!("The request is not authenticated: {why}.");
    Error::new(ErrorKind::Execution, "NOT_AUTHENTICATED", "28000", message)
}

/// Whether it can be the name of a user or a group.
pub fn is_name(name: &str) -> bool {
    (1..=256).contains(&name.len()) && name.trim() == name && !name.contains(char::is_control)
}
