//! The names of laterq's own headers on other brokers.

pub const DELAY: &str = "laterq_delay";
pub const DELAY_MS: &str = "laterq_delay_ms";
pub const DUE_AT: &str = "laterq_due_at";
pub const DUE_AT_MS: &str = "laterq_due_at_ms";
pub const EXPIRES_AFTER: &str = "laterq_expires_after";
pub const KEY: &str = "laterq_key";
pub const TAG: &str = "laterq_tag";
pub const ORDER_KEY: &str = "laterq_order_key";
pub const TENANT: &str = "laterq_tenant";
pub const PRIORITY: &str = "laterq_priority";
pub const IF_EXISTS: &str = "laterq_if_exists";
pub const MAX_WAIT: &str = "laterq_max_wait";
pub const DEDUP_ID: &str = "laterq_dedup_id";
pub const CANCEL: &str = "laterq_cancel";
/// Also kept among the stored message's headers, where a publish over HTTP may set it too.
pub const TARGET: &str = "laterq_target";
/// On a delivered message: its id, which is the same on every attempt.
pub const ID: &str = "laterq_id";
/// On a message that the intake refused: the reason.
pub const ERROR: &str = "laterq_error";

/// Whether a header is laterq's, and so stays out of an envelope.
pub fn is_own(name: &str) -> bool {
    name.starts_with("laterq_")
}
