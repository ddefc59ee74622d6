//! The HTTP API, through real connections to a real server.
//!
//! The test clock keeps running, so whatever must not happen yet lies at least minutes away.

mod access;
mod audit;
mod backup;
mod changes;
mod console;
mod consume;
mod dead;
mod edits;
mod groups;
mod history;
mod lifecycle;
mod limits;
mod memory;
mod moving;
mod node;
mod openapi;
mod overload;
mod polls;
mod publish;
mod quotas;
mod refusals;
mod reload;
mod secrets;
mod selections;
mod slow_clients;
mod store_faults;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod tls;
mod tokens;
mod topics;
mod webhook_settings;
mod wire;

const TOPIC: &str = "/v1/topics/t";
const MESSAGES: &str = "/v1/topics/t/messages";
const GROUP: &str = "/v1/topics/t/groups/g";

impl support::Broker {
    /// POSTs to a route of the group `g`, adding the receipts of `deliveries` to `fields`.
    async fn settle(
        &self,
        route: &str,
        deliveries: &[serde_json::Value],
        mut fields: serde_json::Value,
    ) -> serde_json::Value {
        fields["receipts"] = support::each(deliveries, "receipt");
        self.post(&format!("{GROUP}/{route}"), fields).await.ok()
    }
}
