//! The Lua scripts, each joined from one file of `lua/calls` and the modules it requires.

use std::sync::LazyLock;

use laterq_core::*;
use laterq_redis_conn::Script;
use laterq_remote::Constants;

use crate::draft::HAS_TERMS;
use crate::history::HAS_ERROR;
use crate::layout::FORMAT;
use crate::record::{
    EXPIRES, HAS_KEY, HAS_LANE, HAS_NOTES, HAS_TAG, INLINE_BODY_BYTES, SERIAL_BYTES,
};
use crate::restore_items::{ItemKind, ProgressKind};
use crate::servers::Effect;
use crate::steps::StepKind;

/// The most entries that one script is given.
pub const BATCH: usize = 1_000;

/// A script is given, or gives back, no further message once it has this many bytes of them.
pub const BATCH_BYTES: usize = 4 << 20;

/// The outcomes of a checkpoint's save. The third is that the save before it is unfinished, and the
/// fourth that its steps were split without knowing whether the topic has strays.
pub const SAVED: u8 = 0;
pub const STALE: u8 = 1;
const BEHIND: u8 = 2;
pub const MISPLACED: u8 = 3;

/// Begins the field of a key's lock. That of a `dedup_id` begins with 0 or 1.
const LOCK_MARK: char = 'L';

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
    DUMP = "dump", ALWAYS;
    FORECAST = "forecast", ALWAYS;
    LANES = "lanes", ALWAYS;
    LIST = "list", ALWAYS;
    NOTE_LANES = "note_lanes", ALWAYS;
    PACE = "pace", ALWAYS;
    PEEK = "peek", ALWAYS;
    PROBE = "probe", ALWAYS;
    PUBLISH = "publish", NEEDS_ROOM;
    PUBLISH_STEPS = "checkpoint", NEEDS_ROOM;
    PUBLISH_TICKS = "publish", ALWAYS;
    RECEIVE = "receive", ALWAYS;
    RELEASE = "release", ALWAYS;
    RESOLVE = "resolve", ALWAYS;
    RESTORE = "restore", NEEDS_ROOM;
    SAVE_SCHEDULE = "schedules", NEEDS_ROOM;
    SCATTERED = "scattered", NEEDS_ROOM;
    SCHEDULES = "schedules", ALWAYS;
    SETTLE = "settle", ALWAYS;
    TENANTS = "tenants", ALWAYS;
    TOPICS = "topics", ALWAYS;
    TRACE = "trace", ALWAYS;
    UNLOCK = "scattered", ALWAYS;
    UPKEEP = "upkeep", ALWAYS;
}

const MODULES: &[(&str, &str)] = modules![
    "batch" "bucket" "buffer" "cancel_bare" "catalog" "catch_up" "changes" "cursor" "dedup"
    "delivery" "drafts" "events" "finished" "gate" "group" "history" "key_index" "lanes" "names"
    "notes" "open" "page" "position" "progress" "ready" "record" "serve" "serve_group" "shard"
    "sorting" "steps" "take_lanes" "tenant_rates" "tenants" "timeline" "watch"
];

/// A module runs when it is first required, so a call pays only for those that it uses.
const REQUIRE: &str = "local loaders, modules = {}, {}
local function require(name)
  if not modules[name] then modules[name] = loaders[name]() end
  return modules[name]
end
";

fn assemble(header: &str, call: &str) -> Script {
    let mut body = format!("return require('changes').conclude((function()\n{call}end)())\n");
    let mut unused = MODULES.to_vec();
    while let Some(at) =
        unused.iter().position(|(name, _)| body.contains(&format!("require('{name}')")))
    {
        let (name, source) = unused.remove(at);
        body = format!("function loaders.{name}()\n{source}end\n{body}");
    }
    Script::new(format!("{header}\n{REQUIRE}{}", constants().fill(&body)))
}

fn constants() -> Constants {
    Constants::with_numbers()
        .code::<EventKind>("EventKind", false)
        .code::<ItemKind>("ItemKind", false)
        .code::<Outcome>("Outcome", false)
        .code::<ProgressKind>("ProgressKind", false)
        .code::<StepKind>("StepKind", false)
        .number("Effect.Changes", Effect::Changes as u8)
        .number("Effect.Looks", Effect::Looks as u8)
        .number("BEHIND", BEHIND)
        .number("EXPIRES", EXPIRES)
        .text("EXTRAS_ORDER_KEY", char::from(EXTRAS_ORDER_KEY))
        .text("EXTRAS_PRIORITY", char::from(EXTRAS_PRIORITY))
        .text("EXTRAS_TENANT", char::from(EXTRAS_TENANT))
        .number("FORMAT", FORMAT)
        .number("HAS_ERROR", HAS_ERROR)
        .number("HAS_KEY", HAS_KEY)
        .number("HAS_LANE", HAS_LANE)
        .number("HAS_NOTES", HAS_NOTES)
        .number("HAS_TAG", HAS_TAG)
        .number("HAS_TERMS", HAS_TERMS)
        .number("HISTORY_EVENTS", HISTORY_EVENTS)
        .number("INLINE_BODY_BYTES", INLINE_BODY_BYTES)
        .text("LOCK_MARK", LOCK_MARK)
        .number("MAX_PRIORITY", MAX_PRIORITY)
        .number("MISPLACED", MISPLACED)
        .number("SAVED", SAVED)
        .number("SERIAL_BYTES", SERIAL_BYTES)
        .number("SORTED_AT_ONCE", SORTED_AT_ONCE)
        .number("STALE", STALE)
}
