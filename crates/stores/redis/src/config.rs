//! The store's options in its URL.

use laterq_core::Result;
use laterq_redis_conn::{Address, read_url};

use crate::layout::MOST_SHARDS;

pub struct Config {
    pub address: Address,
    /// Begins every key, and the name of the channel.
    pub prefix: String,
    pub shards: Option<usize>,
    pub waits: Waits,
}

/// What a change waits for before it is confirmed.
#[derive(Clone, Copy)]
pub struct Waits {
    pub replicas: usize,
    /// Whether the primary and those replicas must have synced it.
    pub sync: bool,
}

impl Waits {
    pub fn for_anything(self) -> bool {
        self.sync || self.replicas > 0
    }
}

impl Config {
    pub fn parse(url: &str) -> Result<Self> {
        let mut url = read_url("store", url)?;
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte);
        let prefix = url.take_with("prefix", "1 to 100 of A-Z a-z 0-9 . _ - :", |text| {
            ((1..=100).contains(&text.len()) && text.bytes().all(is_allowed)).then(|| text.into())
        })?;
        let prefix = prefix.unwrap_or_else(|| "laterq".into());
        let shards = url.take_number("shards", 1..=MOST_SHARDS)?;
        let replicas = url.take_number("wait_replicas", 0..=16)?.unwrap_or(0);
        let sync = url.take_as("wait_sync", "true or false")?.unwrap_or(false);
        Ok(Self { address: Address::new(url)?, prefix, shards, waits: Waits { replicas, sync } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_option_is_named() {
        for option in
            ["prefix={a}", "shards=0", "shards=257", "wait_replicas=all", "wait_sync=1", "shard=2"]
        {
            let refusal = Config::parse(&format!("redis://host?{option}")).err().unwrap();
            assert!(refusal.detail.contains(option.split_once('=').unwrap().0), "{refusal}");
        }
    }
}
