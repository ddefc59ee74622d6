//! The keys of a Kafka bridge, and the settings of its clients.

use laterq_core::{Error, Millis, Result, excerpt, parse_time};
use laterq_relay::{Address, BridgeSettings, INTAKE_BYTES};
use rdkafka::ClientConfig;
use serde::Deserialize;

const DEFAULT_PORT: u16 = 9092;
/// Kafka's default `message.max.bytes`.
const DEFAULT_MAX_RECORD_BYTES: usize = 1_048_588;
const LEAST_RECORD_BYTES: usize = 1_000;
const MOST_BATCH_BYTES: usize = 1_000_000;
const MAX_TOPIC_LENGTH: usize = 249;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    sasl: Option<Mechanism>,
    consumer_group: Option<String>,
    #[serde(default)]
    partitioner: Partitioner,
    #[serde(default)]
    compression: Compression,
    max_record_bytes: Option<usize>,
    etf1_fired_until: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
enum Mechanism {
    #[serde(rename = "PLAIN", alias = "plain")]
    Plain,
    #[serde(rename = "SCRAM-SHA-256", alias = "scram-sha-256")]
    Scram256,
    #[serde(rename = "SCRAM-SHA-512", alias = "scram-sha-512")]
    Scram512,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Partitioner {
    /// As the Java client.
    #[default]
    Murmur2,
    /// As librdkafka's clients.
    Crc32,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// A bridge's checked settings.
pub struct Setup {
    /// Empty if the bridge has none.
    pub intake: String,
    pub dead_letter: String,
    pub target: Option<String>,
    pub rules: Rules,
    /// There is no limit with compression, as only the broker sees the size that counts.
    pub max_record_bytes: usize,
    batch_bytes: usize,
    compression: Compression,
    client: ClientConfig,
    consumer_group: String,
    partitioner: Partitioner,
}

/// What reading a record depends on.
#[derive(Default)]
pub struct Rules {
    /// `None` if nothing is sent back to Kafka.
    pub max_record_bytes: Option<usize>,
    /// etf1 schedules up to this time are skipped.
    pub etf1_fired_until: Option<Millis>,
}

impl Setup {
    pub fn new(settings: &BridgeSettings) -> Result<Self> {
        let options: Options = settings.options()?;
        let intake = settings.intake.clone().unwrap_or_default();
        let dead_letter = settings.dead_letter.clone().unwrap_or_else(|| format!("{intake}.DLT"));
        if settings.intake.is_some() {
            for (key, name) in [("intake", &intake), ("dead_letter", &dead_letter)] {
                let refusal = |cause| Error::invalid(format!("{key}: {} {cause}", excerpt(name)));
                check_topic(name).map_err(refusal)?;
            }
        }
        let max_record_bytes = options.max_record_bytes.unwrap_or(DEFAULT_MAX_RECORD_BYTES);
        if max_record_bytes < LEAST_RECORD_BYTES {
            return Err(Error::invalid(format!(
                "max_record_bytes: is too small; give at least {LEAST_RECORD_BYTES}"
            )));
        }
        let batch_bytes = max_record_bytes.min(MOST_BATCH_BYTES);
        let is_compressed = options.compression != Compression::None;
        let max_record_bytes = if is_compressed { usize::MAX } else { max_record_bytes };
        let consumer_group = options.consumer_group.unwrap_or(format!("laterq.{}", settings.name));
        if consumer_group.is_empty() {
            return Err(Error::invalid("consumer_group: is empty; name it, or leave it out"));
        }
        let fired_until =
            options.etf1_fired_until.map(|it| parse_time("etf1_fired_until", &it, None));
        let rules = Rules {
            max_record_bytes: settings.has_targets().then_some(max_record_bytes),
            etf1_fired_until: fired_until.transpose()?,
        };
        Ok(Self {
            client: client(settings, options.sasl)?,
            target: settings.target.clone(),
            partitioner: options.partitioner,
            compression: options.compression,
            batch_bytes,
            intake,
            dead_letter,
            rules,
            max_record_bytes,
            consumer_group,
        })
    }

    pub fn client(&self) -> &ClientConfig {
        &self.client
    }

    pub fn consumer(&self) -> ClientConfig {
        let mut config = self.client.clone();
        config
            .set("group.id", &self.consumer_group)
            .set("group.protocol", "classic")
            .set("auto.offset.reset", "earliest")
            // The group shows only what laterq has stored.
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.interval.ms", "100")
            .set("check.crcs", "true")
            .set("queued.max.messages.kbytes", (INTAKE_BYTES >> 10).to_string())
            .set("fetch.queue.backoff.ms", "10");
        config
    }

    pub fn producer(&self) -> ClientConfig {
        let partitioner = match self.partitioner {
            Partitioner::Murmur2 => "murmur2_random",
            Partitioner::Crc32 => "consistent_random",
        };
        let compression = match self.compression {
            Compression::None => "none",
            Compression::Gzip => "gzip",
            Compression::Snappy => "snappy",
            Compression::Lz4 => "lz4",
            Compression::Zstd => "zstd",
        };
        let mut config = self.client.clone();
        config
            .set("compression.type", compression)
            .set("enable.idempotence", "true")
            .set("partitioner", partitioner)
            // A whole batch is queued at once, so there is little to wait for.
            .set("linger.ms", "2")
            .set("message.timeout.ms", "20000")
            // The bridge checks the size of a record, and the broker that of a batch.
            .set("message.max.bytes", "1000000000")
            .set("batch.size", self.batch_bytes.to_string());
        config
    }
}

pub fn check_topic(name: &str) -> Result<(), String> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.len() > MAX_TOPIC_LENGTH
        || matches!(name, "" | "." | "..")
        || !name.bytes().all(allowed)
    {
        return Err(format!(
            "is not a Kafka topic; write 1 to {MAX_TOPIC_LENGTH} of A-Z a-z 0-9 . _ -"
        ));
    }
    Ok(())
}

fn client(settings: &BridgeSettings, sasl: Option<Mechanism>) -> Result<ClientConfig> {
    let Address { tls, hosts, login } = Address::new(settings, "kafka", DEFAULT_PORT)?;
    let hosts: Vec<_> = hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect();
    let protocol = if tls.is_some() { "ssl" } else { "plaintext" };
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", hosts.join(","))
        .set("client.id", "laterq")
        .set("security.protocol", protocol)
        .set("socket.timeout.ms", "15000")
        .set("socket.connection.setup.timeout.ms", "10000")
        .set("reconnect.backoff.max.ms", "2000")
        // This finds new topics, and a broker that has fallen silent.
        .set("topic.metadata.refresh.interval.ms", "10000")
        // How long a message for a missing topic holds up its batch.
        .set("topic.metadata.propagation.max.ms", "5000")
        .set("enable.metrics.push", "false");

    if let Some((username, password)) = login {
        let mechanism = match sasl.unwrap_or(Mechanism::Plain) {
            Mechanism::Plain => "PLAIN",
            Mechanism::Scram256 => "SCRAM-SHA-256",
            Mechanism::Scram512 => "SCRAM-SHA-512",
        };
        config.set("security.protocol", format!("sasl_{protocol}"));
        config.set("sasl.mechanism", mechanism);
        config.set("sasl.username", username).set("sasl.password", password);
    } else if sasl.is_some() {
        return Err(Error::invalid("sasl: needs a login; give `username` and `password`"));
    }

    for (setting, file) in settings.trust.files() {
        let kind = setting.trim_end_matches("_file").replace("cert", "certificate");
        config.set(format!("ssl.{kind}.location"), file.to_string_lossy());
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setup(keys: &str) -> Result<Setup> {
        Setup::new(&format!("kind = 'kafka'\ntopic = 'orders'\n{keys}").parse()?)
    }

    #[test]
    fn librdkafka_takes_every_setting() {
        let setup = setup("url = 'kafkas://me:pw@a,b:1'\nintake = 'in'\nsasl = 'scram-sha-512'");
        let setup = setup.unwrap();
        assert_eq!(setup.dead_letter, "in.DLT");
        for config in [setup.consumer(), setup.producer()] {
            let native = config.create_native_config().unwrap();
            assert!(native.get("security.protocol").unwrap().starts_with("sasl_ssl"));
            assert_eq!(config.get("bootstrap.servers"), Some("a:9092,b:1"));
        }
    }

    #[test]
    fn a_bad_key_is_named() {
        for (keys, named) in [
            ("intake = '^orders.*'", "intake"),
            ("intake = 'in'\ndead_letter = 'a b'", "dead_letter"),
            ("intake = 'in'\nsasl = 'PLAIN'", "sasl"),
            ("intake = 'in'\nsasl = 'GSSAPI'", "SCRAM-SHA-256"),
            ("intake = 'in'\ncompression = 'zip'", "zstd"),
            ("intake = 'in'\ngroup = 'g'", "`group`"),
            ("intake = 'in'\nmax_record_bytes = 9", "max_record_bytes"),
            ("intake = 'in'\netf1_fired_until = 'noon'", "etf1_fired_until"),
            ("intake = 'in'\nca_file = 'absent.pem'", "ca_file"),
        ] {
            let refusal = setup(&format!("url = 'kafkas://a'\n{keys}")).err().unwrap().detail;
            assert!(refusal.contains(named), "{refusal}");
        }
    }
}
