//! The store's options in its URL.

use std::ops::RangeInclusive;

use laterq_core::Result;
use laterq_redis_link::Address;
use laterq_remote::StoreUrl;

use crate::layout::MOST_SHARDS;
use crate::servers::to_error;

pub struct Config {
    pub address: Address,
    /// Begins every key, and the name of the channel.
    pub prefix: String,
    pub shards: Option<usize>,
    pub wait_replicas: usize,
}

impl Config {
    pub fn parse(url: &str) -> Result<Self> {
        let address =
            Address::parse(url, &["prefix", "shards", "wait_replicas"]).map_err(to_error)?;
        let prefix = address.option("prefix").unwrap_or("laterq").to_owned();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:".contains(&byte);
        if prefix.len() > 100 || !prefix.bytes().all(is_allowed) {
            return Err(StoreUrl::bad_option("prefix", "1 to 100 of A-Z a-z 0-9 . _ - :"));
        }
        let shards = number(&address, "shards", 1..=MOST_SHARDS)?;
        let wait_replicas = number(&address, "wait_replicas", 0..=16)?.unwrap_or(0);
        Ok(Self { address, prefix, shards, wait_replicas })
    }
}

fn number(address: &Address, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>> {
    let Some(text) = address.option(name) else { return Ok(None) };
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.map(Some).ok_or_else(|| {
        StoreUrl::bad_option(name, &format!("a number from {} to {}", range.start(), range.end()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_option_is_named() {
        for option in ["prefix={a}", "shards=0", "shards=257", "wait_replicas=all", "shard=2"] {
            let refusal = Config::parse(&format!("redis://host?{option}")).err().unwrap();
            assert!(refusal.detail.contains(option.split_once('=').unwrap().0), "{refusal}");
        }
    }
}
