//! The settings of `serve`: a flag beats its `LATERQ_` variable, which beats the TOML file.

mod resolve;
#[cfg(test)]
mod tests;
mod tokens;
mod variables;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use serde::Deserialize;

use crate::logging::Logging;
use crate::{Config, SecretUrl};
use tokens::{Entries, Secret};
pub(crate) use variables::{TOKEN_VARIABLE, check_variables};

const ACCESS: &str = "Access (tokens come from LATERQ_TOKEN or the config file)";
const ALERTS: &str = "Alerts";
const LIMITS: &str = "Limits";
const OVERLOAD: &str = "Overload";

/// The flags of `laterq serve`.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ServeArgs {
    /// A TOML file whose keys are these flags, with underscores
    #[arg(long, env = "LATERQ_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    layer: Layer,
}

impl ServeArgs {
    /// `token` is the value of [`TOKEN_VARIABLE`].
    pub(crate) fn load(mut self, token: Option<OsString>) -> Result<(Config, Logging)> {
        let token = token.filter(|token| !token.is_empty());
        self.layer.token = token.map(|token| Secret(Some(token.to_string_lossy().into_owned())));
        let file = self.config.map(|path| {
            Layer::read(&path)
                .with_context(|| format!("cannot use the config file {}", path.display()))
        });
        self.layer.over(file.transpose()?.unwrap_or_default()).resolve()
    }
}

/// What one source says. clap has already put flags over variables.
#[derive(Debug, Clone, Default, clap::Args, Deserialize)]
#[serde(deny_unknown_fields)]
struct Layer {
    /// The address to serve HTTP on; port 0 takes a free one [default: 127.0.0.1:7460]
    #[arg(long, env = "LATERQ_LISTEN", value_name = "ADDR")]
    listen: Option<String>,

    /// Also serve RocketMQ clients, as name server and broker, on an address like 127.0.0.1:9876
    #[arg(long, env = "LATERQ_ROCKETMQ_LISTEN", value_name = "ADDR")]
    rocketmq_listen: Option<String>,

    /// The broker address that RocketMQ clients are given [default: the one they connected to]
    #[arg(long, env = "LATERQ_ROCKETMQ_ADVERTISE", value_name = "HOST:PORT")]
    rocketmq_advertise: Option<String>,

    /// The folder that holds the messages [default: ./laterq-data]
    #[arg(long, env = "LATERQ_DATA", value_name = "FOLDER")]
    data: Option<PathBuf>,

    /// Keep the messages in Redis or PostgreSQL instead: redis://, redis+cluster://,
    /// redis+sentinel:// (each also as rediss) or postgres://
    #[arg(long, env = "LATERQ_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<SecretUrl>,

    /// Be one node of a replicated set, whose log is in this PostgreSQL database
    #[arg(long, env = "LATERQ_JOURNAL", value_name = "URL", hide_env_values = true)]
    journal: Option<SecretUrl>,

    /// The URL at which the set's other nodes reach this one [default: that of --listen]
    #[arg(long, env = "LATERQ_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,

    /// The least that a confirmation must be worth: replicated, synced, buffered or memory
    /// [default: synced]
    #[arg(long, env = "LATERQ_MIN_DURABILITY", value_name = "LEVEL")]
    min_durability: Option<String>,

    /// Let POST /v1/clock move the clock; only on data created with this flag
    #[arg(long, env = "LATERQ_TEST_CLOCK", value_name = "BOOL", num_args = 0..=1)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    test_clock: Option<bool>,

    /// Create topics and groups on first use; with false, only a PUT does [default: true]
    #[arg(long, env = "LATERQ_AUTO_CREATE", value_name = "BOOL", num_args = 0..=1)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    auto_create: Option<bool>,

    /// The only hosts that webhooks may call, as host or host:port, separated by commas
    #[arg(long, env = "LATERQ_WEBHOOK_HOSTS", value_name = "HOSTS", value_delimiter = ',')]
    webhook_hosts: Option<Vec<String>>,

    /// The duration of each delay_level, separated by commas [default: 1s,5s,10s,...,2h]
    #[arg(long, env = "LATERQ_DELAY_LEVELS", value_name = "DURATIONS", value_delimiter = ',')]
    delay_levels: Option<Vec<String>>,

    /// off, error, warn, info, debug or trace [default: info]
    #[arg(long, env = "LATERQ_LOG_LEVEL", value_name = "LEVEL")]
    log_level: Option<String>,

    /// text, or json for one object a line [default: text]
    #[arg(long, env = "LATERQ_LOG_FORMAT", value_name = "FORMAT")]
    log_format: Option<String>,

    /// POST to this URL when a group gains dead letters or lags
    #[arg(long, env = "LATERQ_ALERT_WEBHOOK", value_name = "URL", help_heading = ALERTS)]
    #[arg(hide_env_values = true)]
    alert_webhook: Option<SecretUrl>,

    /// The lag from which a group is reported [default: 5m]
    #[arg(long, env = "LATERQ_ALERT_LAG", value_name = "DURATION", help_heading = ALERTS)]
    alert_lag: Option<String>,

    /// Between two looks at the groups, and so between two POSTs [default: 30s]
    #[arg(long, env = "LATERQ_ALERT_INTERVAL", value_name = "DURATION", help_heading = ALERTS)]
    alert_interval: Option<String>,

    /// Before the same trouble of the same group is reported again [default: 1h]
    #[arg(long, env = "LATERQ_ALERT_REPEAT", value_name = "DURATION", help_heading = ALERTS)]
    alert_repeat: Option<String>,

    #[arg(skip)]
    token: Option<Secret<String>>,

    #[arg(skip)]
    tokens: Option<Entries>,

    #[arg(skip)]
    bridge: Option<Secret<Vec<toml::Table>>>,

    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, env = "LATERQ_TLS_CERT", value_name = "FILE", help_heading = ACCESS)]
    #[arg(hide_env_values = true)]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM private key
    #[arg(long, env = "LATERQ_TLS_KEY", value_name = "FILE", help_heading = ACCESS)]
    #[arg(hide_env_values = true)]
    tls_key: Option<PathBuf>,

    /// Allow listening beyond loopback without a token, open to anyone who reaches the port
    #[arg(long, env = "LATERQ_NO_AUTH", value_name = "BOOL", num_args = 0..=1, help_heading = ACCESS)]
    #[arg(default_missing_value = "true", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    no_auth: Option<bool>,

    /// Of one message's body [default: 4MiB]
    #[arg(long, env = "LATERQ_MAX_BODY_SIZE", value_name = "SIZE", help_heading = LIMITS)]
    max_body_size: Option<ByteSize>,

    /// Of one request [default: 16MiB]
    #[arg(long, env = "LATERQ_MAX_REQUEST_SIZE", value_name = "SIZE", help_heading = LIMITS)]
    max_request_size: Option<ByteSize>,

    /// Of an array in a request, and of one receive [default: 1000]
    #[arg(long, env = "LATERQ_MAX_ENTRIES", value_name = "N", help_heading = LIMITS)]
    max_entries: Option<u64>,

    /// Of a key or a dedup_id [default: 512]
    #[arg(long, env = "LATERQ_MAX_KEY_SIZE", value_name = "SIZE", help_heading = LIMITS)]
    max_key_size: Option<ByteSize>,

    /// Of a tag [default: 128]
    #[arg(long, env = "LATERQ_MAX_TAG_SIZE", value_name = "SIZE", help_heading = LIMITS)]
    max_tag_size: Option<ByteSize>,

    /// Of one message [default: 64]
    #[arg(long, env = "LATERQ_MAX_HEADERS", value_name = "N", help_heading = LIMITS)]
    max_headers: Option<u64>,

    /// Of one message's headers together [default: 32KiB]
    #[arg(long, env = "LATERQ_MAX_HEADERS_SIZE", value_name = "SIZE", help_heading = LIMITS)]
    max_headers_size: Option<ByteSize>,

    /// How far ahead a due time may lie [default: 3653d, ten years]
    #[arg(long, env = "LATERQ_MAX_DELAY", value_name = "DURATION", help_heading = LIMITS)]
    max_delay: Option<String>,

    /// Of the whole server [default: the limit of its cgroup, or the machine's memory]
    #[arg(long, env = "LATERQ_MAX_MEMORY", value_name = "SIZE", help_heading = OVERLOAD)]
    max_memory: Option<ByteSize>,

    /// Open at once; lowered to fit memory and the limit on open files [default: 12000]
    #[arg(long, env = "LATERQ_MAX_CONNECTIONS", value_name = "N", help_heading = OVERLOAD)]
    max_connections: Option<u64>,

    /// Waiting at once; at most 11/12 of the connections [default: 11000]
    #[arg(long, env = "LATERQ_MAX_WAITING_POLLS", value_name = "N", help_heading = OVERLOAD)]
    max_waiting_polls: Option<u64>,

    /// Of all requests that are being read or carried out [default: 96MiB]
    #[arg(long, env = "LATERQ_MAX_INFLIGHT_REQUEST_SIZE", value_name = "SIZE", help_heading = OVERLOAD)]
    max_inflight_request_size: Option<ByteSize>,

    /// Of all replies that wait for their readers [default: 128MiB]
    #[arg(long, env = "LATERQ_MAX_INFLIGHT_REPLY_SIZE", value_name = "SIZE", help_heading = OVERLOAD)]
    max_inflight_reply_size: Option<ByteSize>,

    /// On the server [default: 20000]
    #[arg(long, env = "LATERQ_MAX_TOPICS", value_name = "N", help_heading = OVERLOAD)]
    max_topics: Option<u64>,

    /// Of one topic [default: 1000]
    #[arg(long, env = "LATERQ_MAX_GROUPS_PER_TOPIC", value_name = "N", help_heading = OVERLOAD)]
    max_groups_per_topic: Option<u64>,

    /// Of all topics together [default: 100000]
    #[arg(long, env = "LATERQ_MAX_SCHEDULES", value_name = "N", help_heading = OVERLOAD)]
    max_schedules: Option<u64>,

    /// For a handshake, a request's head, and each MiB of a request or reply [default: 30s]
    #[arg(long, env = "LATERQ_CLIENT_TIMEOUT", value_name = "DURATION", help_heading = OVERLOAD)]
    client_timeout: Option<String>,

    /// Between the requests of a connection [default: 5m]
    #[arg(long, env = "LATERQ_IDLE_TIMEOUT", value_name = "DURATION", help_heading = OVERLOAD)]
    idle_timeout: Option<String>,
}

impl Layer {
    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path)?;
        toml::from_str(&text).map_err(|error| {
            // The error's own text quotes the whole line, which may hold a secret.
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            anyhow::anyhow!("line {line}: {}", error.message())
        })
    }

    fn over(self, below: Self) -> Self {
        Self {
            listen: self.listen.or(below.listen),
            rocketmq_listen: self.rocketmq_listen.or(below.rocketmq_listen),
            rocketmq_advertise: self.rocketmq_advertise.or(below.rocketmq_advertise),
            data: self.data.or(below.data),
            store: self.store.or(below.store),
            journal: self.journal.or(below.journal),
            advertise: self.advertise.or(below.advertise),
            min_durability: self.min_durability.or(below.min_durability),
            test_clock: self.test_clock.or(below.test_clock),
            auto_create: self.auto_create.or(below.auto_create),
            webhook_hosts: self.webhook_hosts.or(below.webhook_hosts),
            delay_levels: self.delay_levels.or(below.delay_levels),
            log_level: self.log_level.or(below.log_level),
            log_format: self.log_format.or(below.log_format),
            alert_webhook: self.alert_webhook.or(below.alert_webhook),
            alert_lag: self.alert_lag.or(below.alert_lag),
            alert_interval: self.alert_interval.or(below.alert_interval),
            alert_repeat: self.alert_repeat.or(below.alert_repeat),
            token: self.token.or(below.token),
            tokens: self.tokens.or(below.tokens),
            bridge: self.bridge.or(below.bridge),
            tls_cert: self.tls_cert.or(below.tls_cert),
            tls_key: self.tls_key.or(below.tls_key),
            no_auth: self.no_auth.or(below.no_auth),
            max_body_size: self.max_body_size.or(below.max_body_size),
            max_request_size: self.max_request_size.or(below.max_request_size),
            max_entries: self.max_entries.or(below.max_entries),
            max_key_size: self.max_key_size.or(below.max_key_size),
            max_tag_size: self.max_tag_size.or(below.max_tag_size),
            max_headers: self.max_headers.or(below.max_headers),
            max_headers_size: self.max_headers_size.or(below.max_headers_size),
            max_delay: self.max_delay.or(below.max_delay),
            max_memory: self.max_memory.or(below.max_memory),
            max_connections: self.max_connections.or(below.max_connections),
            max_waiting_polls: self.max_waiting_polls.or(below.max_waiting_polls),
            max_inflight_request_size: self
                .max_inflight_request_size
                .or(below.max_inflight_request_size),
            max_inflight_reply_size: self.max_inflight_reply_size.or(below.max_inflight_reply_size),
            max_topics: self.max_topics.or(below.max_topics),
            max_groups_per_topic: self.max_groups_per_topic.or(below.max_groups_per_topic),
            max_schedules: self.max_schedules.or(below.max_schedules),
            client_timeout: self.client_timeout.or(below.client_timeout),
            idle_timeout: self.idle_timeout.or(below.idle_timeout),
        }
    }
}
