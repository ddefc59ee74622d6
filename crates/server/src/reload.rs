//! The settings that can change while the server runs.

use std::sync::Arc;

use anyhow::{Result, ensure};
use laterq_engine::{Reloadable, Tokens, WebhookHost};
use laterq_http::Access;
use rustls::ServerConfig;
use rustls::sign::CertifiedKey;

use crate::{Config, TlsFiles, tls};

pub(crate) struct LiveSettings {
    pub access: Reloadable<Access>,
    pub tokens: Reloadable<Option<Tokens>>,
    pub webhook_hosts: Reloadable<Vec<WebhookHost>>,
    certificate: Option<Reloadable<Arc<CertifiedKey>>>,
    at_start: Config,
}

impl LiveSettings {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            access: access(config).into(),
            tokens: tokens(config).into(),
            webhook_hosts: webhook_hosts(config)?.into(),
            certificate: config.tls.as_ref().map(TlsFiles::load).transpose()?.map(Into::into),
            at_start: config.clone(),
        })
    }

    pub fn tls(&self) -> Result<Option<Arc<ServerConfig>>> {
        self.certificate.clone().map(tls::server_config).transpose()
    }

    /// Takes all of them from `new`, or none. Says whether `new` differs in other settings too.
    pub fn reload(&self, new: &Config) -> Result<bool> {
        ensure!(
            !new.tokens.is_empty() || self.tokens.get().is_none(),
            "tokens: none is left, which would open the server to anyone; restart it to do that"
        );
        ensure!(
            new.tls.is_some() == self.certificate.is_some(),
            "tls_cert and tls_key: turning TLS on or off needs a restart"
        );
        let hosts = webhook_hosts(new)?;
        let certificate = new.tls.as_ref().map(TlsFiles::load).transpose()?;

        let Config { tokens: new_tokens, tls, webhook_hosts, .. } = new.clone();
        let running = Config { tokens: new_tokens, tls, webhook_hosts, ..self.at_start.clone() };
        self.access.set(access(&running));
        self.tokens.set(tokens(&running));
        self.webhook_hosts.set(hosts);
        if let Some((live, certificate)) = self.certificate.as_ref().zip(certificate) {
            live.set(certificate);
        }
        Ok(running != *new)
    }
}

fn tokens(config: &Config) -> Option<Tokens> {
    (!config.tokens.is_empty()).then(|| Tokens::new(config.tokens.clone()))
}

fn access(config: &Config) -> Access {
    let without_tokens = if config.no_auth { Access::Open } else { Access::Loopback };
    tokens(config).map_or(without_tokens, Access::Tokens)
}

fn webhook_hosts(config: &Config) -> Result<Vec<WebhookHost>> {
    Ok(config.webhook_hosts.iter().map(|host| host.parse()).collect::<Result<_, _>>()?)
}
