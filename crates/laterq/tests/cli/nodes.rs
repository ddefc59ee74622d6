use laterq_services::Postgres;
use serde_json::json;

use crate::support::{Broker, Process, column, serve_command};

#[test]
fn a_single_server_has_no_nodes() {
    let broker = Broker::start();
    assert_eq!(broker.ok("nodes"), "This server is not a node of a replicated set\n");
    assert_eq!(broker.json("nodes"), json!({"nodes": []}));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_lists_the_set_with_its_roles() {
    let postgres = Postgres::unsynced(&[]).unwrap();
    let journal = ["--journal", &postgres.url()];
    let mut broker = Broker::start_with(&journal);
    let mut second =
        Process::start(serve_command(&broker.path("second"), "127.0.0.1:0").args(journal));
    let first_url = std::mem::replace(&mut broker.url, second.url());
    let mut urls = [&first_url, &broker.url];
    urls.sort();

    // On a busy machine, a node can be silent for long enough to be left out, or to lose the lead.
    let lists_both = |table: &str| {
        [" leader ", " follower "].iter().all(|role| table.contains(role))
            && urls.iter().all(|url| table.contains(*url))
    };
    let table = (0..1000).map(|_| broker.ok("nodes")).find(|it| lists_both(it)).unwrap();
    let lines: Vec<_> = table.lines().collect();
    assert_eq!(Vec::from_iter(lines[0].split_whitespace()), ["URL", "ROLE", "LAG"]);
    assert!(lines[3].starts_with("The journal takes ") && lines[3].ends_with("KiB"), "{table}");

    let mut sets = (0..1000).map(|_| broker.json("nodes"));
    let set = sets.find(|set| column(&set["nodes"], "url") == json!(urls)).unwrap();
    assert!(set["journal_bytes"].as_u64().unwrap() > 0, "{set}");
}
