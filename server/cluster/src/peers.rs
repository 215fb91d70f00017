//! Connections to workers, for reading their shuffle files. All readers of a process share one
//! for each worker.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::error::{BallistaError, Result};
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::utils::GrpcClientConfig;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tonic::transport::Endpoint;

use crate::Security;
use crate::protocol::MAX_MESSAGE_BYTES;

const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Peers {
    secured: Arc<BallistaConfigGrpcEndpoint>,
    /// Connections live here, so that they answer pings however busy the queries are.
    network: Handle,
    known: Mutex<HashMap<(String, u16), Peer>>,
}

struct Peer {
    client: Arc<OnceCell<BallistaClient>>,
    last_used: Instant,
}

impl Peers {
    /// Call it on the network's runtime.
    pub fn new(security: Security) -> Self {
        let secure = move |plain: Endpoint| {
            security.endpoint(plain.uri().authority().map_or("", |address| address.as_str()))
        };
        let secured = Arc::new(BallistaConfigGrpcEndpoint::new(Arc::new(secure)));
        Self { secured, network: Handle::current(), known: Mutex::default() }
    }

    pub async fn client(&self, host: &str, port: u16) -> Result<BallistaClient> {
        let client = {
            let mut known = self.known.lock();
            known.retain(|_, peer| peer.last_used.elapsed() < IDLE_TIMEOUT);
            let last_used = Instant::now();
            let unknown = || Peer { client: Arc::default(), last_used };
            let peer = known.entry((host.to_owned(), port)).or_insert_with(unknown);
            peer.last_used = last_used;
            Arc::clone(&peer.client)
        };
        client.get_or_try_init(|| self.connect(host.to_owned(), port)).await.cloned()
    }

    async fn connect(&self, host: String, port: u16) -> Result<BallistaClient> {
        let secured = Some(Arc::clone(&self.secured));
        let connecting = self.network.spawn(async move {
            // One try at each read. `secured` replaces the other settings.
            BallistaClient::try_new(&host, port, MAX_MESSAGE_BYTES, false, secured, 1, 0, 0, 0)
                .await
        });
        connecting.await.map_err(BallistaError::from)?
    }
}

#[async_trait]
impl BallistaClientPool for Peers {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        _: &GrpcClientConfig,
        _: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> Result<PooledClient> {
        Ok(PooledClient::new(self.client(host, port).await?, Box::new(drop)))
    }

    /// Each use does that.
    async fn evict_idle(&self) {}
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Peers")
    }
}
