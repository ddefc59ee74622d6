//! `laterq serve`: logging, signals, and the server between them.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::args::{TOKEN_VARIABLE, check_variables};
use crate::{Config, ServeArgs, Server};

/// Runs the broker until SIGTERM or SIGINT. Its first line on stdout says where it listens.
pub async fn serve(args: ServeArgs) -> Result<()> {
    check_variables(std::env::vars_os())?;
    let (config, logging) = args.load(std::env::var_os(TOKEN_VARIABLE))?;
    logging.start();

    let stop = stop_signal().context("cannot watch for signals")?;
    warn_about_access(&config);
    let data = config.store.is_none().then(|| tracing::field::debug(config.data.clone()));
    let (test_clock, tokens) = (config.test_clock, config.tokens.len());
    let server = Server::start(config).await?;
    let laterq_core::Health { store, durability } = server.engine().readiness().await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        store,
        durability,
        data,
        test_clock,
        tokens,
        "serving"
    );
    // Nobody reading stdout is no reason to stop.
    _ = writeln!(io::stdout(), "laterq listening on {}", server.url());
    if let Some(address) = server.rocketmq_address() {
        _ = writeln!(io::stdout(), "laterq listening for RocketMQ clients on {address}");
    }

    stop.await;
    tracing::info!("shutting down");
    server.shutdown().await
}

fn warn_about_access(config: &Config) {
    let has_tokens = !config.tokens.is_empty();
    if config.no_auth && has_tokens {
        tracing::warn!("no_auth has no effect, since the server has tokens");
    } else if config.no_auth {
        tracing::warn!(
            "no_auth is on: anyone who reaches this server can read and change everything"
        );
    }
    if has_tokens && config.tls.is_none() && !config.is_loopback() {
        tracing::warn!(
            "tokens cross the network unencrypted; set tls_cert and tls_key, or use a TLS proxy"
        );
    }
}

/// Watches from the call on, so that a signal during start-up still ends in a clean shutdown.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
