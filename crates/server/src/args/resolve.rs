//! Checking the merged settings, and filling in the defaults.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use bytesize::{ByteSize, GIB, KIB, MIB};
use laterq_core::{CENTURY_MS, Limits, excerpt, format_duration, parse_duration};
use tracing::level_filters::LevelFilter;

use super::Layer;
use crate::Config;

impl Layer {
    pub(super) fn resolve(self) -> Result<(Config, LevelFilter)> {
        let (defaults, limits) = (Config::default(), self.limits()?);
        let mut webhook_hosts = self.webhook_hosts.unwrap_or_default();
        webhook_hosts.retain(|host| !host.trim().is_empty());
        let config = Config {
            listen: self.listen.as_deref().map_or(Ok(defaults.listen), address)?,
            data: self.data.unwrap_or(defaults.data),
            test_clock: self.test_clock.unwrap_or(defaults.test_clock),
            no_auth: self.no_auth.unwrap_or(defaults.no_auth),
            auto_create: self.auto_create.unwrap_or(defaults.auto_create),
            webhook_hosts,
            limits,
        };
        let log_level = self.log_level.map_or(Ok(LevelFilter::INFO), |level| level.parse());
        let mend = "log_level: write off, error, warn, info, debug or trace";
        Ok((config, log_level.ok().context(mend)?))
    }

    fn limits(&self) -> Result<Limits> {
        let mut limits = Limits::default();
        let bytes = |size: Option<ByteSize>| size.map(|size| size.as_u64());
        for (key, value, most, limit) in [
            ("max_body_size", bytes(self.max_body_size), 64 * MIB, &mut limits.body_bytes),
            ("max_request_size", bytes(self.max_request_size), GIB / 4, &mut limits.request_bytes),
            ("max_entries", self.max_entries, 100_000, &mut limits.array_entries),
            ("max_key_size", bytes(self.max_key_size), 16 * KIB, &mut limits.key_bytes),
            ("max_tag_size", bytes(self.max_tag_size), 16 * KIB, &mut limits.tag_bytes),
            ("max_headers", self.max_headers, 1024, &mut limits.headers),
            ("max_headers_size", bytes(self.max_headers_size), MIB, &mut limits.header_bytes),
        ] {
            let Some(value) = value else { continue };
            ensure!(
                (1..=most).contains(&value),
                "{key}: {value} is out of range; give 1 to {most}"
            );
            *limit = value as usize;
        }
        ensure!(
            self.max_body_size.is_none() || limits.body_bytes <= limits.request_bytes,
            "max_body_size: such a body would not fit a request; raise max_request_size too"
        );
        if let Some(text) = &self.max_delay {
            limits.delay_ms = duration("max_delay", text, CENTURY_MS)?;
        }
        if let Some(levels) = &self.delay_levels {
            ensure!(!levels.is_empty(), "delay_levels: is empty; list durations, or leave it out");
            let levels = levels.iter().map(|text| duration("delay_levels", text, limits.delay_ms));
            limits.delay_levels_ms = levels.collect::<Result<_>>()?;
        }
        Ok(limits)
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.with_context(|| {
        format!("listen: {} is not an address; write it like 127.0.0.1:7460", excerpt(text))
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
