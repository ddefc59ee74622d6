//! The name server. Every topic has the same route, so its replies give nothing away.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::names;
use crate::queues::QUEUES;
use crate::refusal::Result;
use crate::wire::{Reply, Request};

pub(crate) const CLUSTER: &str = "DefaultCluster";
const READ_AND_WRITE: u8 = 6;

/// This node, as one client reaches it.
pub(crate) struct Broker {
    /// Nodes differ in name, so that a client never takes one node's offsets to another.
    pub name: String,
    address: String,
}

impl Broker {
    pub fn new(advertised: Option<&str>, reached_at: SocketAddr) -> Self {
        let address = advertised.map_or_else(|| reached_at.to_string(), str::to_owned);
        // Clients make thread names and keys of it.
        let plain = address.replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        Self { name: format!("laterq-{plain}"), address }
    }

    /// Whatever is wrong with a topic is said when it is used: clients hide why a route failed.
    pub fn route(&self, request: &Request) -> Result<Reply> {
        let queues = if names::retry_group(request.text("topic")?).is_some() { 1 } else { QUEUES };
        Ok(Reply::json(&json!({
            "brokerDatas": [self.description()],
            "queueDatas": [{
                "brokerName": self.name,
                "perm": READ_AND_WRITE,
                "readQueueNums": queues,
                "writeQueueNums": queues,
                "topicSysFlag": 0,
            }],
            "filterServerTable": {},
        })))
    }

    pub fn cluster(&self) -> Reply {
        Reply::json(&json!({
            "brokerAddrTable": {&self.name: self.description()},
            "clusterAddrTable": {CLUSTER: [self.name]},
        }))
    }

    fn description(&self) -> Value {
        json!({"cluster": CLUSTER, "brokerName": self.name, "brokerAddrs": {"0": self.address}})
    }
}
