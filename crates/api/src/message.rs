use laterq_core as model;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::open_enum::open_enum;
use crate::{Event, Outcome};

/// Declares a reply with a stored message's fields, followed by its own. Serde cannot flatten a
/// struct that holds raw JSON.
macro_rules! message_reply {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident { $($(#[$field_attribute:meta])* pub $field:ident: $type:ty,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[non_exhaustive]
        pub struct $name {
            pub id: String,
            pub topic: String,
            pub key: Option<String>,
            pub tag: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub order_key: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub tenant: Option<String>,
            /// Absent for 0.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub priority: Option<u8>,
            #[serde(default, with = "crate::read::pairs")]
            #[schema(value_type = std::collections::BTreeMap<String, String>)]
            pub headers: Vec<(String, String)>,
            pub created_at: crate::Time,
            pub due_at: crate::Time,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub expires_after: Option<String>,
            $($(#[$field_attribute])* pub $field: $type,)*
            /// As it was sent. Absent for bytes, and in the record of a cancelled message.
            #[serde(default, deserialize_with = "crate::read::present")]
            #[serde(skip_serializing_if = "Option::is_none")]
            #[schema(value_type = Value, required = false)]
            pub body: Option<Box<serde_json::value::RawValue>>,
            /// Bytes, instead of `body`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub body_base64: Option<String>,
        }

        impl $name {
            /// The reply but for its body, which the server writes straight from the stored bytes.
            #[doc(hidden)]
            pub fn beside_body(
                topic: &str,
                message: laterq_core::Message,
                $($field: $type,)*
            ) -> (Self, laterq_core::Body) {
                let laterq_core::Content { key, tag, order_key, tenant, priority, headers, body, .. } =
                    message.content;
                let reply = Self {
                    id: message.id,
                    topic: topic.to_owned(),
                    key,
                    tag,
                    order_key,
                    tenant,
                    priority: (priority > 0).then_some(priority),
                    headers,
                    created_at: crate::Time::from_millis(message.created_at),
                    due_at: crate::Time::from_millis(message.due_at),
                    expires_after: message.expires_after_ms.map(laterq_core::format_duration),
                    $($field,)*
                    body: None,
                    body_base64: None,
                };
                (reply, body)
            }
        }
    };
}

pub(crate) use message_reply;

message_reply! {
    /// A stored message.
    pub struct Message {
        pub state: MessageState,
        /// How far each group has come. Only a look-up by id has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub groups: Option<Vec<GroupTrace>>,
        /// The publish and the latest 20 events, oldest first. Only a look-up by id has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub history: Option<Vec<Event>>,
    }
}

open_enum! {
    /// A `cancelled` message is a record without a body.
    MessageState = model::MessageState { Scheduled "scheduled", Due "due", Cancelled "cancelled" }
}

/// How far one group has come with a message.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct GroupTrace {
    pub name: String,
    pub state: DeliveryState,
    /// The attempt of the latest delivery, where known.
    pub attempt: Option<u32>,
    /// The last error, where known.
    pub error: Option<String>,
    /// Why it is `done`; null until then, and where that is not known.
    pub outcome: Option<Outcome>,
}

open_enum! {
    /// `done` means acked, discarded, skipped or filtered out.
    DeliveryState = model::DeliveryState {
        Waiting "waiting", Leased "leased", Retrying "retrying", Dead "dead", Done "done",
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MessageQuery {
    /// Only this key. Its cancelled messages are listed too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Only keys that start with this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[param(inline)]
    pub state: Option<MessageState>,
    /// Due at or after this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Due before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// 100 by default, at most 1,000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MessageList {
    pub messages: Vec<Message>,
    /// The `cursor` of the next page; null at the end. A page may be short before the end.
    pub next: Option<String>,
}

impl From<model::GroupTrace> for GroupTrace {
    fn from(model::GroupTrace { name, state, attempt, error, outcome }: model::GroupTrace) -> Self {
        Self { name, state: state.into(), attempt, error, outcome: outcome.map(Outcome::from) }
    }
}
