//! Calls in Thrift's binary protocol on a plain socket, which is how a metastore listens by default.
//!
//! The generated client is not used, as it cannot tell whether a call that failed was sent.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::BytesMut;
use deltawire_types::Result;
use parking_lot::Mutex;
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, Message, TAsyncBinaryProtocol, TAsyncInputProtocol, TMessageIdentifier,
    TMessageType, TOutputProtocol, ThriftException,
};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use url::Url;

use crate::Settings;
use crate::attempts::{Attempts, Effect, Failure};

const USUAL_PORT: u16 = 9083;
/// Each takes a thread of the metastore.
const MOST_IDLE_CONNECTIONS: usize = 8;

type Connection = BufReader<TcpStream>;

pub(super) struct Wire {
    pub attempts: Attempts,
    addresses: Vec<String>,
    /// Moves on whenever an address fails.
    turn: AtomicUsize,
    idle: Mutex<Vec<Connection>>,
}

impl Wire {
    pub fn new(settings: &mut Settings) -> Result<Self> {
        let address = |uri: &str| {
            let uri = Url::parse(uri.trim()).ok().filter(|uri| uri.scheme() == "thrift")?;
            Some(format!("{}:{}", uri.host_str()?, uri.port().unwrap_or(USUAL_PORT)))
        };
        let addresses: Option<Vec<_>> = settings.require("uri")?.split(',').map(address).collect();
        let addresses = addresses
            .ok_or_else(|| settings.invalid("uri", "thrift://HOST:PORT, or several with commas"))?;
        let attempts = Attempts::new(settings, addresses.len())?;
        Ok(Self { attempts, addresses, turn: AtomicUsize::new(0), idle: Mutex::default() })
    }

    pub async fn call<R: Message>(
        &self,
        method: &'static str,
        effect: Effect,
        arguments: impl Message,
    ) -> Result<R> {
        let request = encode(method, arguments).map_err(|cause| self.attempts.refusal(cause))?;
        self.attempts.run(effect, || self.attempt(&request, effect)).await
    }

    async fn attempt<R: Message>(&self, request: &[u8], effect: Effect) -> Result<R, Failure> {
        // A change takes a new connection. On one that died while idle, it would be in doubt.
        let idle = if effect == Effect::Repeatable { self.idle.lock().pop() } else { None };
        if let Some(connection) = idle {
            match self
                .attempts
                .in_time(async { Ok::<_, String>(self.exchange(connection, request).await) })
                .await
            {
                Ok(Ok(answer)) => return answer,
                Ok(Err(_)) => self.idle.lock().clear(),
                Err(cause) => return Err(Failure::InDoubt(self.give_up(self.turn(), &cause))),
            }
        }
        let turn = self.turn();
        let connection = self.attempts.in_time(TcpStream::connect(self.address(turn))).await;
        let connection =
            connection.map_err(|cause| Failure::NotDone(self.give_up(turn, &cause)))?;
        let answer =
            self.attempts.in_time(self.exchange(BufReader::new(connection), request)).await;
        answer.map_err(|cause| Failure::InDoubt(self.give_up(turn, &cause)))?
    }

    async fn exchange<R: Message>(
        &self,
        mut connection: Connection,
        request: &[u8],
    ) -> Result<Result<R, Failure>, ThriftException> {
        connection.write_all(request).await?;
        let mut protocol = TAsyncBinaryProtocol::new(&mut connection);
        if protocol.read_message_begin().await?.message_type == TMessageType::Exception {
            let exception = ApplicationException::decode_async(&mut protocol).await?;
            return Ok(Err(Failure::Refused(exception.to_string())));
        }
        let answer = R::decode_async(&mut protocol).await?;
        let mut idle = self.idle.lock();
        if idle.len() < MOST_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        Ok(Ok(answer))
    }

    fn turn(&self) -> usize {
        self.turn.load(Ordering::SeqCst)
    }

    fn address(&self, turn: usize) -> &str {
        &self.addresses[turn % self.addresses.len()]
    }

    /// Leaves an address that failed, and describes that.
    fn give_up(&self, turn: usize, cause: &str) -> String {
        self.turn.fetch_max(turn + 1, Ordering::SeqCst);
        self.idle.lock().clear();
        format!("{}: {cause}", self.address(turn))
    }
}

fn encode(method: &'static str, arguments: impl Message) -> Result<BytesMut, ThriftException> {
    let mut bytes = BytesMut::new();
    let mut protocol = TBinaryProtocol::new(&mut bytes, false);
    protocol.write_message_begin(&TMessageIdentifier::new(method.into(), TMessageType::Call, 0))?;
    arguments.encode(&mut protocol)?;
    protocol.write_message_end()?;
    Ok(bytes)
}
