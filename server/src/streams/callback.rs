//! `foreachBatch`: a Python worker that calls back as the stream's user, in a session of its own.
//!
//! It calls a port on loopback that exists for this one stream, and takes only this stream's secret.
//! So the worker needs neither the user's token nor the server's certificate.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use deltawire_engine::python::BatchWorker;
use deltawire_syntax::plan::{HeldRows, Pickled};
use deltawire_types::{Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::identity::Pass;
use crate::listener::Listener;
use crate::server::{self, Shared};
use crate::session::{Caller, Session};

pub struct Callback {
    shared: Arc<Shared>,
    session: Arc<Session>,
    function: Pickled,
    /// It starts with the first batch, as does its port.
    worker: Option<BatchWorker>,
    closing: CancellationToken,
}

impl Callback {
    pub fn open(shared: &Arc<Shared>, starter: &Session, function: &Pickled) -> Result<Self> {
        Ok(Self {
            shared: Arc::clone(shared),
            session: shared.sessions.open_clone(starter, None)?,
            function: function.clone(),
            worker: None,
            closing: CancellationToken::new(),
        })
    }

    pub async fn call(&mut self, batch: i64, rows: HeldRows) -> Result<()> {
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.start().await?,
        };
        let id = Uuid::new_v4().to_string();
        self.session.checkpoints.lock().insert(id.clone(), rows);
        let outcome = self
            .shared
            .scheduler
            .beside(async move { worker.call(&id, batch).await.map(|()| (worker, id)) })
            .await;
        let (worker, id) = outcome?;
        self.session.checkpoints.lock().remove(&id);
        self.worker = Some(worker);
        Ok(())
    }

    async fn start(&self) -> Result<BatchWorker> {
        let listener =
            Listener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).map_err(|cause| {
                let message = format!("Cannot open a port for foreachBatch: {cause}.");
                Error::new(ErrorKind::Execution, "EXECUTION_FAILED", "58000", message)
            })?;
        let pass = Pass::new(self.session.engine.identity());
        let (address, session) = (listener.address, &self.session.id);
        let url =
            format!("sc://{address}/;session_id={session};{}={}", Pass::HEADER, pass.secret());
        tokio::spawn(server::serve_holder(
            &self.shared,
            pass,
            listener.connections(None),
            self.closing.clone(),
        ));
        let (session, function) = (Arc::clone(&self.session.engine), self.function.clone());
        self.shared
            .scheduler
            .beside(async move { BatchWorker::start(&session, &function, &url).await })
            .await
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        self.closing.cancel();
        let identity = self.session.engine.identity();
        let _ = self
            .shared
            .sessions
            .release(&Caller { identity, session_id: &self.session.id, observed_id: None }, true);
    }
}
