//! `laterq serve`: logging, signals, and the server between them.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::args::{TOKEN_VARIABLE, check_variables};
use crate::signals::{Signal, Signals};
use crate::{Config, ServeArgs, Server};

/// Runs the broker until SIGTERM or SIGINT, and reloads on SIGHUP. Its first line on stdout says
/// where it listens.
pub async fn serve(args: ServeArgs) -> Result<()> {
    let mut signals = Signals::watch().context("cannot watch for signals")?;
    let unknown = check_variables(std::env::vars_os())?;
    let load = || args.clone().load(std::env::var_os(TOKEN_VARIABLE));
    let (config, logging) = load()?;
    let set_log_level = logging.start();

    if !unknown.is_empty() {
        tracing::warn!(variables = ?unknown, "these are no settings, and are ignored");
    }
    warn_about_access(&config);
    let data = config.store.is_none().then(|| tracing::field::debug(config.data.clone()));
    let (test_clock, tokens) = (config.test_clock, config.tokens.len());
    // A node of a set waits for a leader, however long that takes.
    let may_wait = config.journal.is_some();
    let server = tokio::select! {
        server = Server::start(config) => server?,
        () = async { while signals.next().await != Signal::Stop {} }, if may_wait => return Ok(()),
    };
    let (health, _) = server.engine().readiness().await?;
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        store = health.store,
        durability = health.durability.name(),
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

    while signals.next().await == Signal::Reload {
        match load().and_then(|(config, logging)| server.reload(&config).map(|()| logging)) {
            Ok(logging) => {
                set_log_level(logging.level);
                tracing::info!("reloaded the tokens, the certificate, webhook_hosts and log_level");
            }
            Err(error) => {
                tracing::error!(error = format!("{error:#}"), "cannot reload; nothing has changed");
            }
        }
    }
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
