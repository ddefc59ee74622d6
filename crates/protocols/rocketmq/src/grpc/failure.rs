//! Error replies, in the numbers of this protocol.

use super::proto::Status;
use crate::refusal::Refusal;
use crate::status;

pub(super) mod code {
    pub const OK: i32 = 20_000;
    pub const MIXED: i32 = 30_000;
    pub const BAD_REQUEST: i32 = 40_000;
    pub const BAD_PROPERTY: i32 = 40_007;
    pub const BAD_TRANSACTION: i32 = 40_008;
    pub const BAD_FILTER: i32 = 40_010;
    /// The only one after which a push consumer does not settle again.
    pub const STALE_HANDLE: i32 = 40_013;
    pub const UNAUTHORIZED: i32 = 40_100;
    pub const FORBIDDEN: i32 = 40_300;
    pub const NOTHING_NEW: i32 = 40_401;
    pub const NO_TOPIC: i32 = 40_402;
    pub const TOO_LARGE: i32 = 41_300;
    pub const BUSY: i32 = 42_900;
    pub const UNAVAILABLE: i32 = 50_001;
    pub const NOT_SUPPORTED: i32 = 50_500;
}

pub(super) type Result<T> = std::result::Result<T, Status>;

impl Status {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn ok() -> Self {
        Self::new(code::OK, "OK")
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(code::BAD_REQUEST, message)
    }

    /// The nearest of gRPC's own codes.
    pub fn grpc_code(&self) -> u16 {
        match self.code {
            code::OK => 0,
            code::FORBIDDEN => 7,
            code::BUSY | code::TOO_LARGE => 8,
            code::NOT_SUPPORTED => 12,
            code::UNAVAILABLE => 14,
            code::UNAUTHORIZED => 16,
            _ => 3,
        }
    }
}

impl From<Refusal> for Status {
    fn from(Refusal { status, detail }: Refusal) -> Self {
        let code = match status {
            status::BUSY => code::BUSY,
            status::NOT_SUPPORTED => code::NOT_SUPPORTED,
            status::UNAVAILABLE => code::UNAVAILABLE,
            status::NO_PERMISSION => code::FORBIDDEN,
            status::NO_TOPIC => code::NO_TOPIC,
            _ => code::BAD_REQUEST,
        };
        Self::new(code, detail)
    }
}

impl From<laterq_core::Error> for Status {
    fn from(error: laterq_core::Error) -> Self {
        Refusal::from(error).into()
    }
}

pub(super) fn no_lite_topics() -> Status {
    Refusal::not_served("lite topics", "send to ordinary topics, or subscribe by tag").into()
}
