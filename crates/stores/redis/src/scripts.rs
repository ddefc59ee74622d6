//! The Lua scripts, each joined from one file of `lua/calls` and the modules it requires.

use std::sync::LazyLock;

use laterq_redis_link::Script;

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
    COUNT = "count", ALWAYS;
    DEAD = "dead", ALWAYS;
    DEFINE = "define", ALWAYS;
    FORECAST = "forecast", ALWAYS;
    LIST = "list", ALWAYS;
    PACE = "pace", ALWAYS;
    PEEK = "peek", ALWAYS;
    PUBLISH = "publish", NEEDS_ROOM;
    PUBLISH_TICKS = "publish", ALWAYS;
    RECEIVE = "receive", ALWAYS;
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
    "buffer" "catalog" "place" "shard" "key_index" "record" "line" "page" "group" "open"
    "delivery" "catch_up" "ready" "serve" "serve_group"
];

fn assemble(header: &str, call: &str) -> Script {
    let mut body = call.to_owned();
    for (name, source) in MODULES.iter().rev() {
        if body.contains(&format!("require('{name}')")) {
            body = format!("modules.{name} = (function()\n{source}end)()\n{body}");
        }
    }
    Script::new(format!(
        "{header}\nlocal modules = {{}}\nlocal function require(name) return modules[name] end\n{body}"
    ))
}
