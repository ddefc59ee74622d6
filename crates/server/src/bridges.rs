//! The `[[bridge]]` tables, and the kinds of bridge that this build has.

use anyhow::{Context, Result, anyhow, bail, ensure};
use laterq_core::excerpt;
use laterq_relay::{Bridge, BridgeSettings};

type Build = fn(BridgeSettings) -> laterq_core::Result<Bridge>;

/// Each is a cargo feature of its name.
const BUILT_KINDS: &[(&str, Build)] = &[
    #[cfg(feature = "kafka")]
    ("kafka", laterq_kafka::bridge),
    #[cfg(feature = "rabbitmq")]
    ("rabbitmq", laterq_rabbitmq::bridge),
    #[cfg(feature = "activemq")]
    ("activemq", laterq_activemq::bridge),
    #[cfg(feature = "redis")]
    ("redis", laterq_redis_bridge::bridge),
];

/// `tables` is `None` if the file's `bridge` is something else.
pub(crate) fn read(tables: Option<Vec<toml::Table>>) -> Result<Vec<BridgeSettings>> {
    let tables = tables.context("bridge: is not a list of tables; start each with [[bridge]]")?;
    let read = |(index, table)| {
        BridgeSettings::from_table(table).map_err(|cause| anyhow!("bridge[{index}]: {cause}"))
    };
    tables.into_iter().enumerate().map(read).collect()
}

/// Checks all settings, and connects to nothing.
pub(crate) fn build(all: &[BridgeSettings]) -> Result<Vec<Bridge>> {
    let build = |(index, settings)| {
        build_one(settings, &all[..index], BUILT_KINDS)
            .map_err(|cause| anyhow!("bridge[{index}]: {cause}"))
    };
    all.iter().enumerate().map(build).collect()
}

fn build_one(
    settings: &BridgeSettings,
    earlier: &[BridgeSettings],
    built_kinds: &[(&str, Build)],
) -> Result<Bridge> {
    let BridgeSettings { kind, name, .. } = settings;
    ensure!(
        earlier.iter().all(|other| other.name != *name),
        "name: an earlier bridge is called {name} too; give each a `name` of its own"
    );
    match built_kinds.iter().find(|(built, _)| built == kind) {
        Some((_, build)) => Ok(build(settings.clone())?),
        None if BridgeSettings::KINDS.contains(&kind.as_str()) => {
            bail!("kind: this build has no {kind} bridge; build laterq with `--features {kind}`")
        }
        None => {
            let known = BridgeSettings::KINDS.join(", ");
            bail!("kind: {} is not known; write one of {known}", excerpt(kind))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(kind: &str) -> BridgeSettings {
        format!("kind = '{kind}'\nurl = 'u'\ntopic = 't'\ntarget = 't'").parse().unwrap()
    }

    #[test]
    fn a_kind_that_was_left_out_is_told_from_an_unknown_one_and_names_must_differ() {
        let refusal = |kind, earlier: &[_]| {
            build_one(&settings(kind), earlier, &[]).err().unwrap().to_string()
        };
        assert!(refusal("kafka", &[]).ends_with("build laterq with `--features kafka`"));
        assert!(refusal("nats", &[]).starts_with("kind: \"nats\" is not known"));
        assert!(refusal("kafka", &[settings("kafka")]).starts_with("name: "));
    }

    #[test]
    fn a_refusal_names_its_table() {
        let tables = vec!["kind = 'redis'\ntopic = 't'".parse().unwrap()];
        assert!(read(Some(tables)).unwrap_err().to_string().starts_with("bridge[0]: url: "));
    }
}
