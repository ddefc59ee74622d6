//! What a reply says.

pub const SUCCESS: i32 = 0;
pub const BUSY: i32 = 2;
pub const NOT_SUPPORTED: i32 = 3;
/// No client tries this one again.
pub const ILLEGAL: i32 = 13;
pub const UNAVAILABLE: i32 = 14;
pub const NO_PERMISSION: i32 = 16;
pub const NO_TOPIC: i32 = 17;
pub const NOTHING_NEW: i32 = 19;
/// So far. The client pulls again at once.
pub const NOTHING_MATCHED: i32 = 20;
/// Of an offset or a message.
pub const NOT_FOUND: i32 = 22;
pub const NO_SUBSCRIPTION: i32 = 24;
