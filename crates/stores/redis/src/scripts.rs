//! The Lua scripts, each joined from one file of `lua/calls` and the modules it requires.

use std::sync::LazyLock;

use laterq_redis_conn::Script;
use laterq_remote::Constants;

use crate::layout::FORMAT;
use crate::record::{EXPIRES, HAS_KEY, HAS_TAG, INLINE_BODY_BYTES, SERIAL_BYTES};
use crate::servers::Effect;

/// The most entries that one script is given.
pub const BATCH: usize = 1_000;

/// A script is given, or gives back, no further message once it has this many bytes of them.
pub const BATCH_BYTES: usize = 4 << 20;

/// What an entry of a checkpoint's steps does. Its number is stored.
#[derive(Clone, Copy)]
pub enum StepKind {
    Publish = 0,
    CancelKey = 1,
    CancelSerial = 2,
}

/// The outcomes of a checkpoint's save. The third is that the save before it is unfinished.
pub const SAVED: u8 = 0;
pub const STALE: u8 = 1;
const BEHIND: u8 = 2;

macro_rules! modules {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../lua/lib/", $name, ".lua")))),*]
    };
}

macro_rules! scripts {
    ($($name:ident = $file:literal, $header:ident;)*) => {
        $(pub static $name: LazyLock<Script> = LazyLock::new(|| {
            assemble($header, include_str!(concat!("../lua/calls/", $file, ".lua")))
        });)*
    };
}

/// Redis refuses such a script, before it runs, once memory is full.
const NEEDS_ROOM: &str = "#!lua";
/// Whatever drains the store must run even then.
const ALWAYS: &str = "#!lua flags=allow-oom";

scripts! {
    ADD = "add", NEEDS_ROOM;
    CHANGE = "change", ALWAYS;
    CHECKPOINT = "checkpoint", ALWAYS;
    COUNT = "count", ALWAYS;
    DEAD = "dead", ALWAYS;
    DEFINE = "define", ALWAYS;
    FORECAST = "forecast", ALWAYS;
    LIST = "list", ALWAYS;
    PACE = "pace", ALWAYS;
    PEEK = "peek", ALWAYS;
    PROBE = "probe", ALWAYS;
    PUBLISH = "publish", NEEDS_ROOM;
    PUBLISH_STEPS = "checkpoint", NEEDS_ROOM;
    PUBLISH_TICKS = "publish", ALWAYS;
    RECEIVE = "receive", ALWAYS;
    RELEASE = "release", ALWAYS;
    RESOLVE = "resolve", ALWAYS;
    SAVE_SCHEDULE = "schedules", NEEDS_ROOM;
    SCHEDULES = "schedules", ALWAYS;
    SETTLE = "settle", ALWAYS;
    TOPICS = "topics", ALWAYS;
    TRACE = "trace", ALWAYS;
    UPKEEP = "upkeep", ALWAYS;
}

/// Each comes after those it requires.
const MODULES: &[(&str, &str)] = modules![
    "changes" "buffer" "catalog" "position" "shard" "record" "key_index" "timeline" "drafts" "steps"
    "page" "group" "open" "delivery" "catch_up" "ready" "serve" "serve_group"
];

fn assemble(header: &str, call: &str) -> Script {
    let mut body = format!("return require('changes').conclude((function()\n{call}end)())\n");
    for (name, source) in MODULES.iter().rev() {
        if body.contains(&format!("require('{name}')")) {
            body = format!("modules.{name} = (function()\n{source}end)()\n{body}");
        }
    }
    let body = constants().fill(&body);
    Script::new(format!(
        "{header}\nlocal modules = {{}}\nlocal function require(name) return modules[name] end\n{body}"
    ))
}

fn constants() -> Constants {
    Constants::with_numbers()
        .number("Effect.Changes", Effect::Changes as u8)
        .number("Effect.Looks", Effect::Looks as u8)
        .number("EXPIRES", EXPIRES)
        .number("FORMAT", FORMAT)
        .number("HAS_KEY", HAS_KEY)
        .number("HAS_TAG", HAS_TAG)
        .number("INLINE_BODY_BYTES", INLINE_BODY_BYTES)
        .number("BEHIND", BEHIND)
        .number("SAVED", SAVED)
        .number("STALE", STALE)
        .number("SERIAL_BYTES", SERIAL_BYTES)
        .number("StepKind.CancelKey", StepKind::CancelKey as u8)
        .number("StepKind.Publish", StepKind::Publish as u8)
}
