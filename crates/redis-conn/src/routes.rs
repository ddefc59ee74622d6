//! Which primary holds which key, and finding that out.

use std::sync::Arc;
use std::time::Duration;

use redis::{Value, cmd};
use tokio::task::JoinSet;

use crate::address::{Login, Topology};
use crate::dial::{Deadline, Dialer, read};
use crate::{Address, Error, Node, Result};

/// How many slots a cluster has.
pub const SLOTS: u16 = 16_384;

/// A node that is slower than this to describe the servers has the next one asked beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// The cluster slot of a key, which only its `{tag}` decides if it has one.
pub fn slot(key: impl AsRef<[u8]>) -> u16 {
    let key = key.as_ref();
    let tag = key.iter().position(|byte| *byte == b'{').and_then(|open| {
        let rest = &key[open + 1..];
        let close = rest.iter().position(|byte| *byte == b'}').filter(|close| *close > 0)?;
        Some(&rest[..close])
    });
    crc16::State::<crc16::XMODEM>::calculate(tag.unwrap_or(key)) % SLOTS
}

#[derive(Default)]
pub(crate) struct Routes {
    /// The last slot of each range, with its primary, in order.
    ranges: Vec<(u16, Node)>,
}

impl Routes {
    /// For a slot without a primary, another node, which will say so.
    pub fn primary(&self, slot: u16) -> Option<&Node> {
        let range = self.ranges.partition_point(|(last, _)| *last < slot);
        self.ranges.get(range).or(self.ranges.last()).map(|(_, node)| node)
    }

    pub fn primaries(&self) -> Vec<Node> {
        let mut nodes: Vec<_> = self.ranges.iter().map(|(_, node)| node.clone()).collect();
        nodes.sort();
        nodes.dedup();
        nodes
    }

    /// Takes the first answer from the nodes of the URL, or from the `known` nodes of a cluster.
    pub async fn discover(
        address: &Arc<Address>,
        dialer: &Arc<Dialer>,
        known: Vec<Node>,
        deadline: Deadline,
    ) -> Result<Self> {
        let mut candidates = address.nodes.clone();
        if address.is_cluster() {
            candidates.extend(known.into_iter().filter(|node| !address.nodes.contains(node)));
        }
        let mut candidates = candidates.into_iter().peekable();
        let mut asked = JoinSet::new();
        let mut failure = Error::Address("the Redis URL names no host".into());
        loop {
            if let Some(node) = candidates.next() {
                let (address, dialer) = (address.clone(), dialer.clone());
                asked.spawn(
                    async move { deadline.bound(&node, ask(&address, &dialer, &node)).await },
                );
            }
            tokio::select! {
                answer = asked.join_next() => match answer {
                    Some(Ok(Ok(routes))) => return Ok(routes),
                    Some(Ok(Err(error))) => failure = error,
                    Some(Err(_)) | None => return Err(failure),
                },
                () = tokio::time::sleep(HEAD_START), if candidates.peek().is_some() => {}
            }
        }
    }

    fn all_at(node: Node) -> Self {
        Self { ranges: vec![(SLOTS - 1, node)] }
    }
}

async fn ask(address: &Address, dialer: &Dialer, node: &Node) -> Result<Routes> {
    match &address.topology {
        Topology::Standalone => Ok(Routes::all_at(node.clone())),
        Topology::Cluster => ask_cluster(dialer, node, &address.login).await,
        Topology::Sentinel { master, login } => {
            let sentinel = dialer.connect(node, login).await?;
            let mut question = cmd("SENTINEL");
            question.arg("get-master-addr-by-name").arg(master);
            let (host, port) = sentinel.query::<Option<_>>(&question).await?.ok_or_else(|| {
                Error::Address(format!("the Sentinel at {node} knows no master named {master:?}"))
            })?;
            Ok(Routes::all_at(Node { host, port }))
        }
    }
}

async fn ask_cluster(dialer: &Dialer, node: &Node, login: &Login) -> Result<Routes> {
    let connection = dialer.connect(node, login).await?;
    let mut ranges = Vec::new();
    for range in connection.query::<Vec<Vec<Value>>>(cmd("CLUSTER").arg("SLOTS")).await? {
        let mut fields = range.into_iter().skip(1);
        let last = read(fields.next().unwrap_or_default())?;
        let mut primary = read::<Vec<Value>>(fields.next().unwrap_or_default())?.into_iter();
        // No host means the one that was asked.
        let host = read::<Option<String>>(primary.next().unwrap_or_default())?;
        let host = host.filter(|host| !host.is_empty()).unwrap_or_else(|| node.host.clone());
        ranges.push((last, Node { host, port: read(primary.next().unwrap_or_default())? }));
    }
    if ranges.is_empty() {
        return Err(Error::unreachable(node, "its cluster has no slots assigned"));
    }
    ranges.sort();
    Ok(Routes { ranges })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_redis() {
        assert_eq!(slot("123456789"), 0x31C3);
        assert_eq!(slot("a{123456789}b{c}"), 0x31C3);
        assert_ne!(slot("{}123456789"), slot("{}"));
    }
}
