//! The operations of a history. Each makes sense whatever came before, so any can be left out.
//!
//! Times count from the clock. Ids and receipts are picked by counting back from the latest.

use laterq_core::*;

pub type Name = &'static str;

/// `Err` describes a difference.
pub type Verdict<T = ()> = std::result::Result<T, String>;

pub const TOPICS: [Name; 2] = ["t", "u"];
pub const KEYS: [Name; 3] = ["a", "b", "c"];
pub const TAGS: [Name; 2] = ["x", "y"];
pub const TENANTS: [Name; 3] = ["p", "q", "r"];
pub const GROUPS: [Name; 3] = ["g", ORDERED_GROUP, "h"];
pub const ORDERED_GROUP: Name = "ordered";

#[derive(Debug, Clone)]
pub enum Op {
    Clock {
        by_ms: i64,
    },
    Reopen,
    Tidy,
    Upkeep,
    /// Compares everything that can be read.
    Audit,
    Topic(Name, TopicOp),
    Group(Name, Name, GroupOp),
}

#[derive(Debug, Clone)]
pub enum TopicOp {
    Publish {
        drafts: Vec<Draft>,
        create: bool,
    },
    Cancel {
        pick: Pick,
        force: bool,
    },
    Reschedule {
        pick: Pick,
        /// `At` counts from the clock.
        to: NewDue,
        mark: Option<u32>,
    },
    /// `from` and `until` count from the clock.
    List {
        filter: MessageFilter,
        limit: usize,
    },
    Trace {
        id: usize,
    },
    Info,
    Put,
    Delete,
    SaveSchedule {
        name: Name,
        next_in_ms: i64,
        is_stale: bool,
        tick: Draft,
    },
    DeleteSchedule {
        name: Name,
    },
}

#[derive(Debug, Clone)]
pub enum GroupOp {
    /// `Start::At` counts from the clock, here and in a seek.
    Put(Box<GroupSettings>),
    Steer(Steer),
    Delete,
    Receive(Receive),
    Settle {
        receipts: Vec<usize>,
        how: Settlement,
    },
    /// Settles with a receipt of any group.
    SettleForeign {
        receipt: usize,
    },
    /// `died_by` counts from the clock, here and in a list.
    ResolveAll {
        filter: DeadFilter,
        action: DeadAction,
    },
    ResolveIds {
        ids: Vec<usize>,
        action: DeadAction,
    },
    ListDead {
        filter: DeadFilter,
        limit: usize,
    },
    Tenants,
}

#[derive(Debug, Clone)]
pub struct Draft {
    pub in_ms: i64,
    pub key: Option<Name>,
    pub tag: Option<Name>,
    pub order_key: Option<Name>,
    pub tenant: Option<Name>,
    pub priority: u8,
    pub if_exists: IfExists,
    pub max_wait_ms: Option<i64>,
    pub dedup: Option<u8>,
    pub expires_ms: Option<i64>,
    pub bytes: usize,
}

#[derive(Debug, Clone)]
pub enum Pick {
    Keys(Vec<Name>, Option<Name>),
    Ids(Vec<usize>, Option<Name>),
}
