//! JSON Web Tokens from the operator's identity provider.

use std::path::Path;

use deltawire_engine::Identity;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

use super::{Refusal, is_name};
use crate::config::Config;
use crate::server::Result;
use crate::watched::Watched;

const CLOCK_SKEW_SECONDS: u64 = 60;
const UNSIGNED: Refusal = "its JWT is not signed by any of the server's keys";

pub struct Verifier {
    keys: Watched<Vec<Key>>,
    rules: Validation,
    user_claim: String,
    groups_claim: String,
}

/// Always a public key, so that no token can pass one off as a shared secret.
struct Key {
    key: DecodingKey,
    id: Option<String>,
    algorithm: Option<Algorithm>,
}

impl Verifier {
    pub fn new(config: &Config) -> Result<Option<Self>> {
        let (file, issuer, audience) =
            match (&config.jwt_keys, &config.jwt_issuer, &config.jwt_audience) {
                (None, None, None) => return Ok(None),
                (Some(file), Some(issuer), Some(audience)) => (file.clone(), issuer, audience),
                _ => return Err("--jwt-keys, --jwt-issuer and --jwt-audience go together".into()),
            };
        let mut rules = Validation::default();
        rules.set_required_spec_claims(&["exp", "iss", "aud"]);
        rules.set_issuer(&[issuer]);
        rules.set_audience(&[audience]);
        (rules.validate_nbf, rules.leeway) = (true, CLOCK_SKEW_SECONDS);
        let keys = Watched::new(vec![file.clone()], move || {
            read_keys(&file).map_err(|cause| {
                format!("cannot read the JWT keys in {}: {cause}", file.display()).into()
            })
        })?;
        let (user_claim, groups_claim) =
            (config.jwt_user_claim.clone(), config.jwt_groups_claim.clone());
        Ok(Some(Self { keys, rules, user_claim, groups_claim }))
    }

    pub fn identify(&self, token: &str) -> Result<Identity, Refusal> {
        let claims = self.verified_claims(token)?;
        let name = |value: &Value| value.as_str().filter(|it| is_name(it)).map(str::to_owned);
        let user = claims.get(&self.user_claim).and_then(name).ok_or("its JWT names no user")?;
        let groups = match claims.get(&self.groups_claim) {
            None | Some(Value::Null) => Some(Default::default()),
            Some(Value::Array(groups)) => groups.iter().map(name).collect(),
            Some(group) => name(group).map(|group| [group].into()),
        };
        let groups = groups.ok_or("the groups in its JWT are not names")?;
        Ok(Identity { user, groups, is_administrator: false })
    }

    fn verified_claims(&self, token: &str) -> Result<Value, Refusal> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| "its token is malformed")?;
        let keys = self.keys.current().ok_or("the server cannot read its JWT keys")?;
        let mut rules = self.rules.clone();
        rules.algorithms = vec![header.alg];
        let fits = |key: &&Key| {
            key.algorithm.is_none_or(|algorithm| algorithm == header.alg)
                && key.id.as_ref().zip(header.kid.as_ref()).is_none_or(|(own, asked)| own == asked)
        };
        for key in keys.iter().filter(fits) {
            return match jsonwebtoken::decode(token, &key.key, &rules).map_err(|it| it.into_kind())
            {
                Ok(token) => Ok(token.claims),
                Err(ErrorKind::ExpiredSignature) => Err("its JWT has expired"),
                Err(ErrorKind::ImmatureSignature) => Err("its JWT is not valid yet"),
                Err(ErrorKind::InvalidIssuer) => Err("its JWT is from another issuer"),
                Err(ErrorKind::InvalidAudience) => Err("its JWT is for another audience"),
                Err(ErrorKind::MissingRequiredClaim(_)) => Err("its JWT lacks exp, iss or aud"),
                Err(_) => continue,
            };
        }
        Err(UNSIGNED)
    }
}

fn read_keys(file: &Path) -> Result<Vec<Key>> {
    let text = std::fs::read_to_string(file)?;
    let keys: Vec<_> = if text.trim_start().starts_with('{') {
        let set: Value = serde_json::from_str(&text)?;
        set["keys"].as_array().into_iter().flatten().filter_map(from_jwk).collect()
    } else {
        text.split_inclusive("-----END PUBLIC KEY-----").filter_map(from_pem).collect()
    };
    if keys.is_empty() {
        return Err("it holds no public RSA, EC or Ed25519 key for signatures".into());
    }
    Ok(keys)
}

/// Providers also publish keys for encryption, and of kinds that we do not know.
fn from_jwk(jwk: &Value) -> Option<Key> {
    if jwk["kty"] == "oct" || jwk["use"] == "enc" {
        return None;
    }
    Some(Key {
        key: DecodingKey::from_jwk(&serde_json::from_value(jwk.clone()).ok()?).ok()?,
        id: jwk["kid"].as_str().map(str::to_owned),
        algorithm: jwk["alg"].as_str().map(str::parse).transpose().ok()?,
    })
}

fn from_pem(pem: &str) -> Option<Key> {
    let pem = pem.get(pem.find("-----BEGIN PUBLIC KEY-----")?..)?;
    let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
    let key = readers.iter().find_map(|read| read(pem.as_bytes()).ok())?;
    Some(Key { key, id: None, algorithm: None })
}
