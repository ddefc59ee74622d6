//! Where a node is reached.

use std::fmt;
use std::str::FromStr;

use laterq_core::{Error, Result};
use laterq_net::ServerUrl;

/// The URL of a node's HTTP port, in one spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub has_tls: bool,
    /// An IPv6 address has its brackets.
    host: String,
    port: u16,
}

impl Address {
    pub(crate) fn host_and_port(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let url = ServerUrl::parse("advertise", text)?;
        let refusal = || url.refusal("write this node's own address, like http://10.0.0.5:7460");
        let has_tls = match url.scheme().to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return Err(refusal()),
        };
        let is_plain = url.finish().is_ok() && url.segments()?.is_empty() && !text.contains('@');
        match &url.hosts(if has_tls { 443 } else { 80 })?[..] {
            [(host, port @ 1..)] if is_plain && !["0.0.0.0", "[::]"].contains(&host.as_str()) => {
                Ok(Self { has_tls, host: host.to_ascii_lowercase(), port: *port })
            }
            _ => Err(refusal()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.has_tls { "https" } else { "http" };
        write!(formatter, "{scheme}://{}", self.host_and_port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_one_reachable_host_and_port() {
        let read = |text: &str| text.parse::<Address>().map(|address| address.to_string());
        assert_eq!(read("HTTP://Node-1:7460/").unwrap(), "http://node-1:7460");
        assert_eq!(read("https://[::1]").unwrap(), "https://[::1]:443");
        for wrong in
            ["a:7460", "tcp://a:1", "http://0.0.0.0:1", "http://a:0", "http://a,b", "http://a/v1"]
        {
            assert!(read(wrong).unwrap_err().detail.starts_with("advertise: "), "{wrong}");
        }
    }
}
