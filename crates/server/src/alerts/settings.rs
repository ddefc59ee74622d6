use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Url;

#[derive(Clone, PartialEq, Eq)]
pub struct AlertSettings {
    pub(crate) url: Url,
    /// The lag from which a group is reported, and how long the trouble of a set must last.
    pub lag: Duration,
    /// Between two looks at the groups, and so between two POSTs.
    pub interval: Duration,
    /// Before the same trouble of the same group is reported again.
    pub repeat: Duration,
}

impl AlertSettings {
    pub fn new(url: &str) -> Result<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self {
            url: url.context("alert_webhook: is not a URL; start it with https:// or http://")?,
            lag: Duration::from_secs(5 * 60),
            interval: Duration::from_secs(30),
            repeat: Duration::from_secs(60 * 60),
        })
    }
}

impl std::fmt::Debug for AlertSettings {
    /// Leaves out the URL, which may hold a secret.
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("AlertSettings");
        fields.field("lag", &self.lag).field("interval", &self.interval);
        fields.field("repeat", &self.repeat).finish_non_exhaustive()
    }
}
