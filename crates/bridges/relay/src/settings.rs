//! One `[[bridge]]` table.

use std::fmt::{self, Debug, Formatter};
use std::path::PathBuf;

use laterq_core::{Error, Result, check_name, excerpt};
use laterq_net::Trust;
use rustls::ClientConfig;
use serde::de::DeserializeOwned;
use toml::Table;

/// The settings that every kind of bridge has, and the unread rest.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct BridgeSettings {
    pub kind: String,
    /// In logs and metrics, and of the group that delivers.
    pub name: String,
    /// It may hold a password, so no error quotes it.
    pub url: String,
    /// These two win over a login in the URL.
    pub username: Option<String>,
    pub password: Option<String>,
    pub trust: Trust,
    pub topic: String,
    pub intake: Option<String>,
    /// Where refused messages go; each kind has a default.
    pub dead_letter: Option<String>,
    pub target: Option<String>,
    /// Names, or beginnings of names followed by `*`.
    pub allowed_targets: Vec<String>,
    options: Table,
}

impl BridgeSettings {
    pub const KINDS: [&str; 4] = ["kafka", "rabbitmq", "activemq", "redis"];

    /// Reads the common keys. The kind reads the others with [`options`](Self::options).
    pub fn from_table(mut table: Table) -> Result<Self> {
        let keys = &mut table;
        let kind = required(keys, "kind", "kafka, rabbitmq, activemq or redis")?;
        let topic = required(keys, "topic", "the laterq topic that holds what is waiting")?;
        let settings = Self {
            name: text(keys, "name")?.unwrap_or_else(|| format!("{kind}-{topic}")),
            url: required(keys, "url", "the broker's address")?,
            username: text(keys, "username")?,
            password: password(keys)?,
            trust: Trust {
                ca_file: text(keys, "ca_file")?.map(PathBuf::from),
                cert_file: text(keys, "cert_file")?.map(PathBuf::from),
                key_file: text(keys, "key_file")?.map(PathBuf::from),
            },
            intake: text(keys, "intake")?,
            dead_letter: text(keys, "dead_letter")?,
            target: text(keys, "target")?,
            allowed_targets: take(keys, "allowed_targets", "a list of text")?.unwrap_or_default(),
            kind,
            topic,
            options: table,
        };
        settings.check()?;
        Ok(settings)
    }

    /// The kind's own keys. Every kind calls this, with a type that denies unknown fields.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        self.options.clone().try_into().map_err(|error: toml::de::Error| {
            let cause = error.to_string().trim().replace('\n', " ");
            // The keys that serde would list leave out the common ones.
            Error::invalid(match cause.split_once("`, ") {
                Some((unknown, _)) if cause.starts_with("unknown field") => format!(
                    "{unknown}`; docs/guides/bridges.md lists a bridge's keys, and other settings go \
                     above the first [[bridge]]"
                ),
                _ => cause,
            })
        })
    }

    /// Reads the TLS files if the URL asks for TLS, by an `s` after `scheme`.
    pub fn tls(&self, scheme: &str, is_asked_for: bool) -> Result<Option<ClientConfig>> {
        if !is_asked_for && self.trust != Trust::default() {
            return Err(Error::invalid(format!(
                "url: uses no TLS, but TLS files are set; begin it with {scheme}s://"
            )));
        }
        is_asked_for.then(|| laterq_net::client_config(&self.trust)).transpose()
    }

    /// Whether due messages go back to the broker.
    pub fn has_targets(&self) -> bool {
        self.target.is_some() || !self.allowed_targets.is_empty()
    }

    pub(crate) fn allows(&self, target: &str) -> bool {
        let matches = |allowed: &String| match allowed.strip_suffix('*') {
            Some(start) => target.starts_with(start),
            None => target == allowed,
        };
        self.target.as_deref() == Some(target) || self.allowed_targets.iter().any(matches)
    }

    fn check(&self) -> Result<()> {
        check_name("topic", &self.topic)?;
        check_name("name", &self.name)?;
        let has_inner_star = |name: &&String| name.strip_suffix('*').unwrap_or(name).contains('*');
        let refusal = if self.intake.is_none() && !self.has_targets() {
            "intake, target: neither is set; give one, or both".into()
        } else if self.intake.as_deref() == Some("") {
            "intake: is empty; name it, or leave it out".into()
        } else if self.dead_letter.is_some() && self.intake.is_none() {
            "dead_letter: takes what an intake refuses; give an `intake`, or leave it out".into()
        } else if self.dead_letter.is_some() && self.dead_letter == self.intake {
            "dead_letter: is the intake, so messages would circle; name another".into()
        } else if self.trust.cert_file.is_some() != self.trust.key_file.is_some() {
            "cert_file, key_file: only one is set; give both, or neither".into()
        } else if let Some(name) = self.allowed_targets.iter().find(has_inner_star) {
            format!("allowed_targets: {} has a * inside; put it at the end only", excerpt(name))
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }
}

/// Reads a table without its `[[bridge]]` line.
impl std::str::FromStr for BridgeSettings {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The error's own text quotes the line, which may hold a secret.
        let table = text.parse().map_err(|error: toml::de::Error| Error::invalid(error.message()));
        Self::from_table(table?)
    }
}

/// Only `nan` is unequal to itself, and no key takes that.
impl Eq for BridgeSettings {}

impl Debug for BridgeSettings {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("BridgeSettings")
            .field("kind", &self.kind)
            .field("name", &self.name)
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}

fn password(keys: &mut Table) -> Result<Option<String>> {
    match (text(keys, "password")?, text(keys, "password_file")?) {
        (password, None) => Ok(password),
        (None, Some(file)) => match std::fs::read_to_string(&file) {
            Ok(content) => Ok(Some(content.trim_end_matches(['\r', '\n']).to_owned())),
            Err(cause) => {
                Err(Error::invalid(format!("password_file: cannot read {file}: {cause}")))
            }
        },
        _ => Err(Error::invalid("password_file: cannot stand beside `password`; give one")),
    }
}

fn required(keys: &mut Table, key: &str, meaning: &str) -> Result<String> {
    text(keys, key)?.ok_or_else(|| Error::invalid(format!("{key}: is missing; give {meaning}")))
}

fn text(keys: &mut Table, key: &str) -> Result<Option<String>> {
    take(keys, key, "text in quotes")
}

/// The refusal leaves out the value, which may be a secret.
fn take<T: DeserializeOwned>(keys: &mut Table, key: &str, shape: &str) -> Result<Option<T>> {
    let value = keys.remove(key).map(|value| value.try_into()).transpose();
    value.map_err(|_| Error::invalid(format!("{key}: has the wrong type; write {shape}")))
}
