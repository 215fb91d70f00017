//! `deltawire serve`: a server on a port, until a signal.

use std::io::{self, Write};
use std::net::SocketAddr;

use tokio::runtime::Handle;

use super::signals::{Signal, Signals};
use crate::config::Config;
use crate::console;
use crate::listener::{self, Listener, Tls};
use crate::server::{Result, Server};

const CONSOLE_PORT: u16 = 4040;

pub async fn run(config: &Config, queries: &Handle) -> Result<()> {
    let address = permitted(config, &config.listen)?;
    let console_address = console_address(config, address)?;
    let (tls, console_tls) = (Tls::new(config, "h2")?, Tls::new(config, "http/1.1")?);
    let listener = Listener::bind(address)
        .map_err(|cause| format!("cannot listen on {}: {cause}", config.listen))?;
    let address = listener.address;
    let mut signals = Signals::watch()?;
    let mut server = Server::start(listener.connections(tls), config, queries).await?;

    if let Some(listener) = console_address.map(bind_console).transpose()? {
        let scheme = if console_tls.is_some() { "https" } else { "http" };
        tracing::info!("the console is at {scheme}://{}", listener.address);
        tokio::spawn(console::serve(listener.connections(console_tls), server.shared()));
    }
    if cfg!(debug_assertions) {
        tracing::warn!("this build is unoptimized; build with --release for real work");
    }
    writeln!(io::stdout(), "listening on sc://{address}")?;
    let signal = tokio::select! {
        signal = signals.next() => signal,
        outcome = server.failure() => return outcome,
    };
    tracing::info!("shutting down");
    let hurry = async {
        if signal == Signal::Terminate {
            signals.next().await;
        }
    };
    server.stop(hurry).await
}

fn permitted(config: &Config, address: &str) -> Result<SocketAddr> {
    let resolved = listener::resolve(address)
        .map_err(|cause| format!("cannot listen on {address}: {cause}"))?;
    if resolved.ip().to_canonical().is_loopback() {
        return Ok(resolved);
    }
    if !config.authenticates() && !config.allow_unauthenticated {
        return Err(format!(
            "{address} is not a loopback address, and whoever reaches it could read and write this \
             account's files. Give --tokens or --jwt-keys, or else --allow-unauthenticated"
        )
        .into());
    }
    if config.authenticates() && config.tls_certificate.is_none() {
        tracing::warn!("tokens reach {address} in clear text, unless a proxy adds TLS");
    }
    Ok(resolved)
}

fn console_address(config: &Config, server: SocketAddr) -> Result<Option<SocketAddr>> {
    Ok(match config.console.as_deref() {
        Some("off") => None,
        Some(address) => Some(permitted(config, address)?),
        None if server.port() == 0 => Some(server),
        None => Some(SocketAddr::new(server.ip(), CONSOLE_PORT)),
    })
}

fn bind_console(address: SocketAddr) -> Result<Listener> {
    let bound = Listener::bind(address).or_else(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            tracing::warn!("{address} is in use, so the console takes another port");
            Listener::bind(SocketAddr::new(address.ip(), 0))
        }
        _ => Err(error),
    });
    bound.map_err(|cause| format!("the console cannot listen on {address}: {cause}").into())
}
