//! Starting nodes, and asking them.

use std::process::Command;
use std::time::{Duration, Instant};

use laterq_services::{Laterq, Postgres, shared_url};
use serde_json::Value;

use crate::commands::{Finished, finish, laterq};

const PATIENCE: Duration = Duration::from_secs(120);

/// The URL of a new database.
pub fn new_journal() -> String {
    let (server, name) =
        (shared_url("POSTGRES_URL").unwrap(), format!("set_{}", fastrand::u64(..)));
    Postgres::sql(&server, &format!("CREATE DATABASE {name}")).unwrap();
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

/// Runs a client command, whose `words` are split at spaces.
pub fn run(node: &Laterq, words: &str) -> Finished {
    finish(laterq(&["--url", &node.url()]).args(words.split(' ')), b"")
}

/// The objects that a command prints, one a line.
#[track_caller]
pub fn objects(node: &Laterq, words: &str) -> Vec<Value> {
    let lines = run(node, &format!("{words} --json")).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn scheduled_keys(node: &Laterq) -> Vec<String> {
    let messages = objects(node, "export orders");
    let mut keys: Vec<_> = messages.iter().map(|it| it["key"].as_str().unwrap().into()).collect();
    keys.sort();
    keys
}

/// The reply to `GET /v1/nodes`.
pub fn nodes(node: &Laterq) -> Value {
    let url = format!("{}/v1/nodes", node.url());
    let reply = finish(Command::new("curl").args(["-sS", "--noproxy", "*", &url]), b"");
    serde_json::from_str(&reply.ok()).unwrap()
}

/// Waits until both nodes say the same of a leader and of a follower without lag. Gives them in that order.
pub fn by_role(mut pair: [Laterq; 2]) -> [Laterq; 2] {
    until("the nodes agree on their roles", || {
        pair.reverse();
        let wanted = pair.iter().zip(["leader", "follower"]);
        let entry = |(node, role): (&Laterq, _)| serde_json::json!({"url": node.url(), "role": role, "lag_ms": 0});
        let wanted: Vec<_> = wanted.map(entry).collect();
        let is_wanted =
            |listed: &Vec<_>| listed.len() == 2 && wanted.iter().all(|it| listed.contains(it));
        pair.iter().all(|node| nodes(node)["nodes"].as_array().is_some_and(is_wanted))
    });
    pair
}

pub fn until_alone_in_the_lead(node: &Laterq) {
    let alone = serde_json::json!([{"url": node.url(), "role": "leader", "lag_ms": 0}]);
    until("the node that is left leads", || nodes(node)["nodes"] == alone);
}

/// For changes that send no signal. Only a failing test waits to the end.
pub fn until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}
