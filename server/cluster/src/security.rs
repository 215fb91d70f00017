//! Who may speak to the port of a scheduler or a worker, and how a caller shows that it may.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderName, StatusCode, Uri, Version};
use sha2::{Digest, Sha256};
use tonic::Status;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

use crate::{Failure, VERSION, metrics};

/// Workers come and go under any address, so every certificate is for this one name.
const CERTIFIED_NAME: &str = "deltawire";
const MIN_SECRET_BYTES: usize = 16;
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// A peer that leaves a ping, a connection or a handshake unanswered for this long is lost.
const SILENCE: Duration = Duration::from_secs(10);

/// The files that the operator gave.
#[derive(Clone, Default)]
pub struct Credentials {
    pub secret: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Security {
    /// The secret's digest, which any header can hold.
    proof: Option<String>,
    tls: Option<(Identity, Certificate)>,
}

/// A port that is bound, and does not answer yet.
pub struct Port {
    pub address: SocketAddr,
    incoming: TcpIncoming,
    server: Server,
    security: Security,
}

impl Security {
    pub fn load(files: &Credentials) -> Result<Self, Failure> {
        let tls = match (&files.certificate, &files.key, &files.authority) {
            (None, None, None) => None,
            (Some(certificate), Some(key), Some(authority)) => Some((
                Identity::from_pem(read(certificate)?, read(key)?),
                Certificate::from_pem(read(authority)?),
            )),
            _ => {
                let flags = "--cluster-certificate, --cluster-key and --cluster-authority";
                return Err(format!("{flags} go together").into());
            }
        };
        let security = Self { proof: files.secret.as_deref().map(read_proof).transpose()?, tls };
        security.server().map_err(|cause| {
            let cause = std::error::Error::source(&cause).unwrap_or(&cause);
            format!("cannot use the cluster's certificate, key and authority: {cause}")
        })?;
        Ok(security)
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub(crate) fn scheduler(&self, url: &str) -> Result<Endpoint, Failure> {
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.port().is_some() && uri.path() == "/");
        match uri.as_ref().and_then(|uri| Some((uri.scheme_str()?, uri.authority()?))) {
            Some((scheme, address)) if scheme == self.scheme() => self.endpoint(address.as_str()),
            Some(("https", _)) => Err(format!("{url} needs --cluster-certificate").into()),
            Some(("http", _)) => {
                Err(format!("with --cluster-certificate, {url} must start with https://").into())
            }
            _ => Err(format!("{url} is no scheduler's URL, such as http://127.0.0.1:50050").into()),
        }
    }

    /// The version and the proof travel as the user agent, the one header that Ballista's
    /// shuffle reader lets us set.
    pub(crate) fn endpoint(&self, address: &str) -> Result<Endpoint, Failure> {
        let proof = self.proof.as_deref().unwrap_or("none");
        let endpoint = Endpoint::from_shared(format!("{}://{address}", self.scheme()))?
            .user_agent(format!("deltawire/{VERSION} proof/{proof}"))?
            .connect_timeout(SILENCE)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(SILENCE)
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(64 << 20);
        let Some((identity, authority)) = self.tls.clone() else { return Ok(endpoint) };
        let tls = ClientTlsConfig::new().identity(identity).ca_certificate(authority);
        Ok(endpoint.tls_config(tls.domain_name(CERTIFIED_NAME).timeout(SILENCE))?)
    }

    pub(crate) fn bind(&self, address: SocketAddr) -> Result<Port, Failure> {
        if !address.ip().to_canonical().is_loopback() && self.tls.is_none() {
            if self.proof.is_none() {
                return Err(format!(
                    "{address} is not a loopback address, and whoever reaches it could have workers \
                     read and write anything. Give --cluster-secret, or --cluster-certificate with \
                     --cluster-key and --cluster-authority"
                )
                .into());
            }
            tracing::warn!("without --cluster-certificate, {address} is reached in clear text");
        }
        let incoming = TcpIncoming::bind(address)
            .map_err(|cause| format!("cannot listen on {address}: {cause}"))?
            .with_nodelay(Some(true));
        let address = incoming.local_addr()?;
        Ok(Port { address, incoming, server: self.server()?, security: self.clone() })
    }

    fn server(&self) -> Result<Server, tonic::transport::Error> {
        let server = Server::builder()
            .accept_http1(true)
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(SILENCE))
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(64 << 20);
        let Some((identity, authority)) = self.tls.clone() else { return Ok(server) };
        let tls = ServerTlsConfig::new().identity(identity).client_ca_root(authority);
        server.tls_config(tls.timeout(SILENCE))
    }

    /// Digests are compared, so the time taken tells nothing of the proof.
    fn accepts(&self, proof: &str) -> bool {
        self.proof.as_ref().is_none_or(|own| Sha256::digest(own) == Sha256::digest(proof))
    }

    fn check_call(&self, request: &Request) -> Result<(), Status> {
        let agent = header(request, USER_AGENT);
        let part = |name| agent.split(' ').find_map(|part| part.strip_prefix(name));
        // A browser, which a web page may aim at loopback, speaks no HTTP/2 in clear text.
        if request.version() != Version::HTTP_2 || !self.accepts(part("proof/").unwrap_or("")) {
            return Err(Status::unauthenticated("the --cluster-secret is missing or wrong"));
        }
        match part("deltawire/").unwrap_or("unknown") {
            VERSION => Ok(()),
            other => Err(Status::failed_precondition(format!(
                "the cluster runs version {VERSION}, and refuses version {other}"
            ))),
        }
    }
}

impl Port {
    pub fn url(&self) -> String {
        format!("{}://{}", self.security.scheme(), self.address)
    }

    /// Returns only if serving breaks down.
    pub async fn serve(mut self, services: Routes, metrics: Router) -> Failure {
        let guard = middleware::from_fn_with_state(Arc::new(self.security), guard);
        let routes = services.into_axum_router().merge(metrics).layer(guard);
        let ended = self.server.add_routes(routes.into()).serve_with_incoming(self.incoming).await;
        ended.map_or_else(Failure::from, |()| "the port has closed".into())
    }
}

/// Decides before any of the body is read.
async fn guard(State(security): State<Arc<Security>>, request: Request, next: Next) -> Response {
    if request.uri().path() == metrics::PATH {
        let secret = header(&request, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or("");
        if !security.accepts(&proof_of(secret.as_bytes())) {
            return (StatusCode::UNAUTHORIZED, "Give the cluster's secret as a bearer token.\n")
                .into_response();
        }
    } else if let Err(refusal) = security.check_call(&request) {
        tracing::warn!("refused a call: {}", refusal.message());
        return refusal.into_http();
    }
    next.run(request).await
}

fn header(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
}

fn read(path: &Path) -> Result<Vec<u8>, Failure> {
    Ok(std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?)
}

fn read_proof(path: &Path) -> Result<String, Failure> {
    let content = read(path)?;
    if content.trim_ascii().len() < MIN_SECRET_BYTES {
        let path = path.display();
        return Err(format!("the secret in {path} has under {MIN_SECRET_BYTES} characters").into());
    }
    Ok(proof_of(content.trim_ascii()))
}

fn proof_of(secret: &[u8]) -> String {
    hex::encode(Sha256::digest(secret))
}
