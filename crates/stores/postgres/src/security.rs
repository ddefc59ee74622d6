//! What a URL's `sslmode` and the options beside it ask for.

use std::sync::Arc;

use laterq_core::{Error, Result};
use laterq_net::{Check, ServerUrl, Trust};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::connection::Route;
use crate::hosts::Host;

pub(crate) struct Security {
    mode: Mode,
    trust: Trust,
    binding: ChannelBinding,
    negotiation: SslNegotiation,
    sends_name: bool,
}

impl Security {
    pub fn take(url: &mut ServerUrl) -> Result<Self> {
        let [ca_file, cert_file, key_file] =
            ["sslrootcert", "sslcert", "sslkey"].map(|name| url.take(name).map(Into::into));
        let mut trust = Trust { ca_file, cert_file, key_file };
        let names_files = trust != Trust::default();
        let trusts_system = trust.ca_file.take_if(|file| file.as_os_str() == "system").is_some();
        let by_ssl = url.choice("ssl", &[("true", Mode::Require)])?;
        let mode = match url.choice("sslmode", &MODES)?.or(by_ssl) {
            Some(Mode::Disable) => Mode::Disable,
            _ if trusts_system => Mode::VerifyFull,
            // Anyone can have a certificate from a public authority.
            Some(Mode::VerifyCa) if trust.ca_file.is_none() => Mode::VerifyFull,
            Some(mode) => mode,
            None if names_files => Mode::VerifyFull,
            None => Mode::Prefer,
        };
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        let binding = url.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer);
        let ways = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        let negotiation = url.choice("sslnegotiation", &ways)?.unwrap_or_default();
        let sends_name = url.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true);
        Ok(Self { mode, trust, binding, negotiation, sends_name })
    }

    /// The ways to connect to the one host of `config`.
    pub fn host(&self, config: &Config, is_socket: bool) -> Result<Host> {
        let route = |mode, check, binding| {
            let mut config = config.clone();
            config.ssl_mode(mode).channel_binding(binding).ssl_negotiation(self.negotiation);
            Ok(Arc::new(Route { config, tls: self.tls(mode, check)? }))
        };
        let encrypted = |check| route(SslMode::Require, check, self.binding);
        let plain = || route(SslMode::Disable, Check::Nothing, self.binding);
        // All that libpq checks below verify-ca.
        let least = if self.trust.ca_file.is_some() { Check::Issuer } else { Check::Nothing };
        let (route, fallback) = match if is_socket { Mode::Disable } else { self.mode } {
            Mode::Disable => (plain()?, None),
            Mode::Allow => (plain()?, Some(encrypted(least)?)),
            Mode::Prefer => (route(SslMode::Prefer, least, self.binding)?, Some(plain()?)),
            Mode::NoVerify => (encrypted(Check::Nothing)?, None),
            Mode::Require => {
                // Channel binding has the server prove, for this very connection, that it knows
                // the password. An impostor fails, but learns enough to try guesses offline.
                let is_long = config.get_password().is_some_and(|it| it.len() >= LONG_PASSWORD);
                let by_password = (is_long && self.binding != ChannelBinding::Disable)
                    .then(|| route(SslMode::Require, least, ChannelBinding::Require));
                (encrypted(Check::Everything)?, by_password.transpose()?)
            }
            Mode::VerifyCa => (encrypted(Check::Issuer)?, None),
            Mode::VerifyFull => (encrypted(Check::Everything)?, None),
        };
        Ok(Host { route, fallback })
    }

    fn tls(&self, mode: SslMode, check: Check) -> Result<MakeRustlsConnect> {
        let trust = if mode == SslMode::Disable { &Trust::default() } else { &self.trust };
        let mut config = laterq_net::client_config_with(trust, check).map_err(|cause| {
            let cause = cause.to_string().replace("ca_file", "sslrootcert");
            let cause = cause.replace("cert_file", "sslcert").replace("key_file", "sslkey");
            Error::invalid(cause)
        })?;
        config.enable_sni = self.sends_name;
        if self.negotiation == SslNegotiation::Direct {
            config.alpn_protocols = vec![b"postgresql".to_vec()];
        }
        Ok(MakeRustlsConnect::new(config))
    }
}

const LONG_PASSWORD: usize = 16;

#[derive(Clone, Copy)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    NoVerify,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, Mode); 7] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("no-verify", Mode::NoVerify),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];
