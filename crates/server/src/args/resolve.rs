//! Checking the merged settings, and filling in the defaults.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytesize::{ByteSize, GIB, MIB};
use laterq_core::{DAY_MS, excerpt, format_duration, parse_duration};

use super::{Layer, tokens};
use crate::logging::Logging;
use crate::{AlertSettings, Capacity, Config, Limits, Quotas, TlsFiles};

impl Layer {
    pub(super) fn resolve(self) -> Result<(Config, Logging)> {
        let (defaults, limits) = (Config::default(), self.limits()?);
        let (capacity, quotas) = (self.capacity()?, self.quotas()?);
        let alerts = self.alerts()?;
        // An empty variable is how deployment templates leave a setting out.
        let store = self.store.filter(|url| !url.0.is_empty());
        ensure!(
            store.is_none() || self.data.is_none(),
            "store and data: both are set, and a node with a store keeps no folder; give one"
        );
        let mut webhook_hosts = self.webhook_hosts.unwrap_or_default();
        webhook_hosts.retain(|host| !host.trim().is_empty());
        let rocketmq_listen = self.rocketmq_listen.filter(|text| !text.is_empty());
        let min_durability = self.min_durability.filter(|text| !text.is_empty());
        let max_memory = bytes(self.max_memory);
        ensure!(
            max_memory.is_none_or(|bytes| bytes >= 64 * MIB),
            "max_memory: is too small; give 64MiB or more"
        );
        let config = Config {
            listen: self.listen.map_or(Ok(defaults.listen), |it| address("listen", &it))?,
            rocketmq_listen: rocketmq_listen
                .map(|it| address("rocketmq_listen", &it))
                .transpose()?,
            rocketmq_advertise: self.rocketmq_advertise.filter(|text| !text.is_empty()),
            data: self.data.unwrap_or(defaults.data),
            store,
            journal: self.journal.filter(|url| !url.0.is_empty()),
            advertise: self.advertise.filter(|text| !text.is_empty()),
            min_durability: min_durability.map_or(Ok(defaults.min_durability), |it| it.parse())?,
            alerts,
            test_clock: self.test_clock.unwrap_or(defaults.test_clock),
            tokens: tokens::resolve(self.token, self.tokens)?,
            tls: match (self.tls_cert, self.tls_key) {
                (Some(cert), Some(key)) => Some(TlsFiles { cert, key }),
                (None, None) => None,
                _ => bail!("tls_cert and tls_key: only one is set; give both, or neither"),
            },
            no_auth: self.no_auth.unwrap_or(defaults.no_auth),
            auto_create: self.auto_create.unwrap_or(defaults.auto_create),
            webhook_hosts,
            bridges: self.bridge.map_or(Ok(Vec::new()), |it| crate::bridges::read(it.0))?,
            limits,
            max_memory: max_memory.map(|bytes| bytes.try_into().unwrap_or(usize::MAX)),
            capacity,
            quotas,
        };
        Ok((config, Logging::new(self.log_level.as_deref(), self.log_format.as_deref())?))
    }

    fn alerts(&self) -> Result<Option<AlertSettings>> {
        let url = self.alert_webhook.as_ref().filter(|url| !url.0.is_empty());
        let mut alerts = url.map(|url| AlertSettings::new(&url.0)).transpose()?;
        let mut set = |key,
                       text: &Option<String>,
                       field: fn(&mut AlertSettings) -> &mut Duration| {
            let Some(text) = text else { return Ok(()) };
            let millis = duration(key, text, 365 * DAY_MS)?;
            let alerts = alerts.as_mut().with_context(|| format!("{key}: needs alert_webhook"))?;
            *field(alerts) = Duration::from_millis(millis.unsigned_abs());
            anyhow::Ok(())
        };
        set("alert_lag", &self.alert_lag, |it| &mut it.lag)?;
        set("alert_interval", &self.alert_interval, |it| &mut it.interval)?;
        set("alert_repeat", &self.alert_repeat, |it| &mut it.repeat)?;
        Ok(alerts)
    }

    fn limits(&self) -> Result<Limits> {
        let (mut limits, most) = (Limits::default(), Limits::HIGHEST);
        let (request_size, headers_size) = (self.max_request_size, self.max_headers_size);
        let numbers = [
            ("max_body_size", bytes(self.max_body_size), most.body_bytes, &mut limits.body_bytes),
            (
                "max_request_size",
                bytes(request_size),
                most.request_bytes,
                &mut limits.request_bytes,
            ),
            ("max_entries", self.max_entries, most.array_entries, &mut limits.array_entries),
            ("max_key_size", bytes(self.max_key_size), most.key_bytes, &mut limits.key_bytes),
            ("max_tag_size", bytes(self.max_tag_size), most.tag_bytes, &mut limits.tag_bytes),
            ("max_headers", self.max_headers, most.headers, &mut limits.headers),
            ("max_headers_size", bytes(headers_size), most.header_bytes, &mut limits.header_bytes),
        ];
        set_numbers(numbers.map(|(key, given, most, limit)| (key, given, most as u64, limit)))?;
        ensure!(
            self.max_body_size.is_none() || limits.body_bytes <= limits.request_bytes,
            "max_body_size: such a body would not fit a request; raise max_request_size too"
        );
        if let Some(text) = &self.max_delay {
            limits.delay_ms = duration("max_delay", text, most.delay_ms)?;
        }
        if let Some(levels) = &self.delay_levels {
            ensure!(!levels.is_empty(), "delay_levels: is empty; list durations, or leave it out");
            let levels = levels.iter().map(|text| duration("delay_levels", text, limits.delay_ms));
            limits.delay_levels_ms = levels.collect::<Result<_>>()?;
        }
        Ok(limits)
    }

    fn capacity(&self) -> Result<Capacity> {
        let mut capacity = Capacity::default();
        let Capacity { connections, waiting_polls, request_bytes, reply_bytes, .. } = &mut capacity;
        let (requests, replies) = (self.max_inflight_request_size, self.max_inflight_reply_size);
        set_numbers([
            ("max_connections", self.max_connections, 1_000_000, connections),
            ("max_waiting_polls", self.max_waiting_polls, 1_000_000, waiting_polls),
            ("max_inflight_request_size", bytes(requests), 64 * GIB, request_bytes),
            ("max_inflight_reply_size", bytes(replies), 64 * GIB, reply_bytes),
        ])?;
        for (key, size) in [("request", capacity.request_bytes), ("reply", capacity.reply_bytes)] {
            ensure!(size as u64 >= MIB, "max_inflight_{key}_size: is too small; give 1MiB or more");
        }
        for (key, text, timeout) in [
            ("client_timeout", &self.client_timeout, &mut capacity.client_timeout),
            ("idle_timeout", &self.idle_timeout, &mut capacity.idle_timeout),
        ] {
            let Some(text) = text else { continue };
            *timeout = Duration::from_millis(duration(key, text, DAY_MS)?.unsigned_abs());
        }
        Ok(capacity)
    }

    fn quotas(&self) -> Result<Quotas> {
        let mut quotas = Quotas::default();
        let Quotas { topics, groups_per_topic, schedules } = &mut quotas;
        set_numbers([
            ("max_topics", self.max_topics, 1_000_000, topics),
            ("max_groups_per_topic", self.max_groups_per_topic, 100_000, groups_per_topic),
            ("max_schedules", self.max_schedules, 10_000_000, schedules),
        ])?;
        Ok(quotas)
    }
}

/// Takes each setting's key, its value if it has one, its greatest value, and where it goes.
fn set_numbers<const N: usize>(settings: [(&str, Option<u64>, u64, &mut usize); N]) -> Result<()> {
    for (key, value, most, target) in settings {
        let Some(value) = value else { continue };
        ensure!((1..=most).contains(&value), "{key}: {value} is out of range; give 1 to {most}");
        *target = value.try_into().unwrap_or(usize::MAX);
    }
    Ok(())
}

fn bytes(size: Option<ByteSize>) -> Option<u64> {
    size.map(|size| size.as_u64())
}

fn address(key: &str, text: &str) -> Result<SocketAddr> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.with_context(|| {
        format!("{key}: {} is not an address; write it like 127.0.0.1:7460", excerpt(text))
    })
}

fn duration(key: &str, text: &str, most_ms: i64) -> Result<i64> {
    let millis = parse_duration(key, text)?;
    ensure!(
        (1..=most_ms).contains(&millis),
        "{key}: {} is out of range; give 1ms to {}",
        excerpt(text),
        format_duration(most_ms)
    );
    Ok(millis)
}
