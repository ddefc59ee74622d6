//! What one node has seen, and what it lets its caller do.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::Time;
use crate::open_enum::open_enum;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RolesQuery {
    /// It need not exist. Without it, a role on any topic counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Roles {
    /// Of `publish`, `consume`, `read` and `admin`. An admin has all four.
    pub roles: Vec<String>,
}

/// The traffic through the node that answers.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Activity {
    /// Tells nodes apart. It is opaque, and changes with a restart.
    pub node: String,
    /// One for each second of the last five minutes, oldest first.
    pub samples: Vec<Sample>,
}

/// Counts of messages in one second.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Sample {
    pub from: Time,
    pub published: u64,
    pub cancelled: u64,
    pub delivered: u64,
    pub acked: u64,
    pub nacked: u64,
    /// From the due time to the first delivery; null in a second without one.
    pub lateness_p50_ms: Option<f64>,
    pub lateness_p99_ms: Option<f64>,
}

/// The running nodes of a replicated set. Any other server has none.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NodeList {
    pub nodes: Vec<Node>,
    /// The size of the set's journal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal_bytes: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Node {
    /// Its `advertise`.
    pub url: String,
    /// `leader` or `follower`.
    pub role: String,
    /// How long ago it last had all that the journal held.
    pub lag_ms: i64,
}

impl From<laterq_core::SetInfo> for NodeList {
    fn from(set: laterq_core::SetInfo) -> Self {
        let nodes = set.nodes.into_iter().map(|node| {
            let role = if node.is_leader { "leader" } else { "follower" };
            Node { url: node.url, role: role.into(), lag_ms: node.lag_ms }
        });
        Self { nodes: nodes.collect(), journal_bytes: Some(set.journal_bytes) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BridgeList {
    pub bridges: Vec<Bridge>,
}

/// A bridge of the node that answers. Its counts start with the node.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Bridge {
    pub name: String,
    /// Such as `kafka`.
    pub kind: String,
    pub topic: String,
    /// Null if the bridge has none.
    pub intake: Option<BridgeSide>,
    pub target: Option<BridgeSide>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BridgeSide {
    pub state: BridgeState,
    /// Why it is down.
    pub error: Option<String>,
    /// Messages taken from an intake, or confirmed by a target.
    pub passed: u64,
    /// Messages that an intake refused, or attempts at a target that failed.
    pub failed: u64,
}

open_enum! {
    /// `connecting` lasts until the first attempt has ended.
    BridgeState { Connecting "connecting", Up "up", Down "down" }
}

impl Roles {
    #[doc(hidden)]
    pub fn new(roles: Vec<String>) -> Self {
        Self { roles }
    }
}

impl Activity {
    #[doc(hidden)]
    pub fn new(node: String, samples: Vec<Sample>) -> Self {
        Self { node, samples }
    }
}

impl Sample {
    /// A second in which nothing happened.
    #[doc(hidden)]
    pub fn new(from: Time) -> Self {
        Self {
            from,
            published: 0,
            cancelled: 0,
            delivered: 0,
            acked: 0,
            nacked: 0,
            lateness_p50_ms: None,
            lateness_p99_ms: None,
        }
    }
}

impl BridgeList {
    #[doc(hidden)]
    pub fn new(bridges: Vec<Bridge>) -> Self {
        Self { bridges }
    }
}

impl Bridge {
    /// A reply whose sides are still to be set.
    #[doc(hidden)]
    pub fn new(name: String, kind: String, topic: String) -> Self {
        Self { name, kind, topic, intake: None, target: None }
    }
}

impl BridgeSide {
    #[doc(hidden)]
    pub fn new(state: BridgeState, error: Option<String>, passed: u64, failed: u64) -> Self {
        Self { state, error, passed, failed }
    }
}
