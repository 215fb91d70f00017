//! A port, and the connections that arrive at it, with or without TLS.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tonic::transport::server::{Connected, TcpIncoming};

use crate::config::Config;
use crate::server::Result;
use crate::watched::Watched;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send {
    fn peer(&self) -> Option<SocketAddr>;
}

pub type Connection = Box<dyn Transport>;
pub type Connections = BoxStream<'static, Connection>;

/// What a request knows of its connection.
#[derive(Clone, Copy)]
pub struct Peer(pub Option<SocketAddr>);

pub struct Tls(Watched<TlsAcceptor>);

pub struct Listener {
    pub address: SocketAddr,
    incoming: TcpIncoming,
}

/// Takes one address of the host, so that a port in use never falls through to another.
pub fn resolve(address: &str) -> io::Result<SocketAddr> {
    let address = address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    address.ok_or_else(|| io::Error::other("the host has no address"))
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let incoming = TcpIncoming::bind(address)?
            .with_nodelay(Some(true))
            .with_keepalive(Some(Duration::from_secs(60)));
        Ok(Self { address: incoming.local_addr()?, incoming })
    }

    /// Never ends: a failure concerns one connection, or passes.
    pub fn connections(self, tls: Option<Tls>) -> Connections {
        let accepted = self.incoming.filter_map(|accepted| async move {
            if let Err(error) = &accepted {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
            accepted.ok()
        });
        match tls {
            None => accepted.map(|socket| Box::new(socket) as Connection).boxed(),
            Some(tls) => tls.secure(accepted),
        }
    }
}

impl Tls {
    /// `protocol` is the ALPN name of what the port speaks.
    pub fn new(config: &Config, protocol: &'static str) -> Result<Option<Self>> {
        let (certificate, key) = match (&config.tls_certificate, &config.tls_key) {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => (certificate.clone(), key.clone()),
            _ => return Err("--tls-certificate and --tls-key go together".into()),
        };
        let files = vec![certificate.clone(), key.clone()];
        Ok(Some(Self(Watched::new(files, move || acceptor(&certificate, &key, protocol))?)))
    }

    fn secure(self, sockets: impl Stream<Item = TcpStream> + Send + 'static) -> Connections {
        // A renewal replaces two files, and the old pair serves until both are there.
        let shake = move |socket| {
            tokio::time::timeout(HANDSHAKE_TIMEOUT, self.0.last_good().accept(socket))
        };
        let shaken = sockets.map(shake).buffer_unordered(usize::MAX);
        shaken
            .filter_map(|outcome| async move {
                let failed = |error: &io::Error| tracing::debug!("TLS handshake failed: {error}");
                Some(Box::new(outcome.ok()?.inspect_err(failed).ok()?) as Connection)
            })
            .boxed()
    }
}

#[expect(deprecated, reason = "ring has no post-quantum exchange, but our other crates build it")]
fn acceptor(certificate: &Path, key: &Path, protocol: &str) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| format!("cannot read a PEM certificate from {}", certificate.display()))?;
    // The library's error may quote a line of the key.
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|_| format!("cannot read a PEM private key from {}", key.display()))?;
    let mut config =
        ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, secret)
            .map_err(|cause| {
                format!("cannot use {} with {}: {cause}", key.display(), certificate.display())
            })?;
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
}

impl Transport for TcpStream {
    fn peer(&self) -> Option<SocketAddr> {
        self.peer_addr().ok()
    }
}

impl Transport for tokio_rustls::server::TlsStream<TcpStream> {
    fn peer(&self) -> Option<SocketAddr> {
        self.get_ref().0.peer()
    }
}

impl Transport for tokio::io::DuplexStream {
    fn peer(&self) -> Option<SocketAddr> {
        None
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        Peer(self.peer())
    }
}
