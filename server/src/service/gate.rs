//! What every Spark Connect request passes first: who sent it, and how much they have sent.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use deltawire_types::Result;
use futures::future::{Either, Ready, ok};
use http::{HeaderValue, Request, Response, header};
use http_body::Frame;
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;

use super::sessionless;
use crate::errors::over_limit;
use crate::identity::Pass;
use crate::listener::Peer;
use crate::server::Shared;

/// Four plans of the largest size.
const MAX_BYTES_PER_USER: usize = 1 << 30;
/// A request of this size passes anyway, so that its user can still interrupt the others.
const FREE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Gate<S> {
    service: S,
    shared: Arc<Shared>,
    /// If there is one, no token counts.
    pass: Option<Pass>,
    accounts: Arc<Mutex<HashMap<String, Weak<AtomicUsize>>>>,
}

/// The bytes of one request, which count against its user until this is dropped.
pub struct Charge {
    account: Arc<AtomicUsize>,
    bytes: AtomicUsize,
}

struct Metered {
    body: Body,
    received: usize,
    charge: Arc<Charge>,
}

impl<S> Gate<S> {
    pub fn new(service: S, shared: Arc<Shared>, pass: Option<Pass>) -> Self {
        Self { service, shared, pass, accounts: Arc::default() }
    }

    /// Sees the headers alone, so that nothing a stranger sends is read or decoded.
    fn admit(&self, mut request: Request<Body>) -> Result<Request<Body>> {
        let token = request.headers().get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
        let visitor = match &self.pass {
            Some(pass) => pass.visitor(request.headers()),
            None => self.shared.authenticator.visitor(token),
        };
        let visitor = visitor.inspect_err(|error| {
            let peer = request.extensions().get::<Peer>().and_then(|peer| peer.0);
            self.shared.activity.note_refusal(peer, error);
        })?;
        let account = self.account(&visitor.identity("").user);
        let charge = Arc::new(Charge { account, bytes: AtomicUsize::new(0) });
        request.extensions_mut().insert(visitor);
        request.extensions_mut().insert(Arc::clone(&charge));
        // An upload goes to disk as it arrives, and has limits of its own.
        if request.uri().path().ends_with("/AddArtifacts") {
            return Ok(request);
        }
        Ok(request.map(|body| Body::new(Metered { body, received: 0, charge })))
    }

    fn account(&self, user: &str) -> Arc<AtomicUsize> {
        let mut accounts = self.accounts.lock();
        accounts.get(user).and_then(Weak::upgrade).unwrap_or_else(|| {
            let account = Arc::default();
            accounts.retain(|_, account| account.strong_count() > 0);
            accounts.insert(user.to_owned(), Arc::downgrade(&account));
            account
        })
    }
}

impl<S: NamedService> NamedService for Gate<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> tower::Service<Request<Body>> for Gate<S>
where
    S: tower::Service<Request<Body>, Response = Response<Body>>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        match self.admit(request) {
            Ok(request) => Either::Left(self.service.call(request)),
            Err(error) => Either::Right(ok(sessionless(error).into_http())),
        }
    }
}

impl Charge {
    pub fn raise_to(&self, bytes: usize) -> Result<()> {
        let added = bytes.saturating_sub(self.bytes.fetch_max(bytes, Ordering::Relaxed));
        let total = self.account.fetch_add(added, Ordering::Relaxed) + added;
        if total > MAX_BYTES_PER_USER && bytes > FREE_BYTES {
            return Err(over_limit("Your unfinished requests hold more than 1 GiB together."));
        }
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.account.fetch_sub(*self.bytes.get_mut(), Ordering::Relaxed);
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            let frame = frame?;
            self.received += frame.data_ref().map_or(0, Bytes::len);
            self.charge.raise_to(self.received).map_err(sessionless)?;
            Ok(frame)
        }))
    }
}
