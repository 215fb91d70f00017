//! A server inside this process. It is reached through memory, so it opens no port.

use std::io;
use std::time::Duration;

use futures::channel::mpsc;
use hyper_util::rt::TokioIo;
use tokio::runtime::Handle;
use tonic::transport::{Channel, Endpoint};

use crate::config::Config;
use crate::listener::Connection;
use crate::server::{Result, Server, until};

const PIPE_BYTES: usize = 1 << 20;
const BACKGROUND_GRACE: Duration = Duration::from_secs(30);

pub struct Embedded {
    server: Server,
    queries: Handle,
}

impl Embedded {
    pub async fn start(warehouse: &str, queries: &Handle) -> Result<(Self, Channel)> {
        let (accept, connections) = mpsc::unbounded();
        let config = Config::embedded(warehouse);
        let server = Server::start(Box::pin(connections), &config, queries).await?;
        let connector = tower::service_fn(move |_| {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            let accepted = accept.unbounded_send(Box::new(far) as Connection);
            let stopped = |_| io::Error::other("the embedded server has stopped");
            std::future::ready(accepted.map(|()| TokioIo::new(near)).map_err(stopped))
        });
        let endpoint = Endpoint::from_static("http://localhost");
        let channel = endpoint.connect_with_connector_lazy(connector);
        Ok((Self { server, queries: queries.clone() }, channel))
    }

    /// Also waits for retries and clean-ups, as no later run may come to make up for them.
    pub async fn stop(self) -> Result<()> {
        self.server.stop(std::future::ready(())).await?;
        let idle = until(|| self.queries.metrics().num_alive_tasks() == 0);
        if tokio::time::timeout(BACKGROUND_GRACE, idle).await.is_err() {
            tracing::warn!("abandoning unfinished background work");
        }
        Ok(())
    }
}
