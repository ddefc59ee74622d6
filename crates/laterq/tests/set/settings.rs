//! Becoming a set and ending one, and the settings that are refused.

use laterq_services::{Laterq, Postgres};

use crate::commands::{Finished, finish, laterq};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_single_server_becomes_a_set_and_any_node_can_go_back() {
    let journal = new_journal();
    let config = format!("journal = '{journal}'");
    let mut first = Laterq::start(&[]).unwrap();
    run(&first, "send orders --key alone --in 1h").ok();
    first.set_config(&config).unwrap();
    first.restart().unwrap();
    let [mut first, mut second] = by_role([first, Laterq::with_config(&config, &[]).unwrap()]);

    // Only the journal and the first folder get this message.
    assert!(second.stop("TERM").unwrap().success());
    run(&first, "send orders --key together --in 1h").ok();
    let leave =
        |node: &Laterq| finish(laterq(&["leave", "--journal", &journal]).arg(node.data()), b"");
    assert!(first.stop("TERM").unwrap().success());

    second.set_config("").unwrap();
    assert_refused(second.restart(), "belongs to a replicated set");
    assert!(leave(&second).ok().contains("holds all of the set's data"));
    second.restart().unwrap();
    assert_eq!(scheduled_keys(&second), ["alone", "together"]);
    assert_eq!(nodes(&second), serde_json::json!({"nodes": []}));
    assert_refused(first.restart(), "has none");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn min_durability_applies_to_the_journal() {
    let primary = Postgres::unsynced(&[]).unwrap();
    let start = || Laterq::start(&["--journal", &primary.url(), "--min-durability", "replicated"]);
    assert_refused(start(), "its durability is `synced`, and min_durability is `replicated`");

    let _standby = primary.add_synchronous_standby(&[]).unwrap();
    let node = start().unwrap();
    run(&node, "send orders").ok();
    primary.set("synchronous_standby_names = ''").unwrap();
    until("the node notices", || node.log().contains("new messages are refused"));
    run(&node, "send orders").fails(5, "min_durability");
}

#[test]
fn settings_that_make_no_set_are_refused() {
    let journal =
        format!("postgres://laterq:s3cret@127.0.0.1:{}/laterq", laterq_services::free_port());
    let cases = [
        (format!("--journal {journal} --store {journal}"), "store and journal: both are set"),
        (format!("--journal {journal} --listen 0.0.0.0:0 --no-auth"), "advertise: is needed"),
        ("--advertise http://127.0.0.1:7461".into(), "advertise: is set without journal"),
        (
            format!("--journal {journal} --advertise https://127.0.0.1:7461"),
            "start the URL with http://",
        ),
        (
            format!("--journal {}", journal.replace("postgres:", "redis:")),
            "journal: not a PostgreSQL URL",
        ),
    ];
    for (words, refusal) in cases {
        let folder = tempfile::tempdir().unwrap();
        let mut command = laterq(&["serve"]);
        command.args(words.split(' ')).env("LATERQ_LISTEN", "127.0.0.1:0").current_dir(&folder);
        let Finished { code, stderr, .. } = finish(&mut command, b"");
        assert!(code != Some(0) && stderr.contains(refusal), "{words}: {stderr}");
        assert!(!stderr.contains("s3cret"), "{stderr}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{words}");
    }
}

#[track_caller]
fn assert_refused<T>(started: anyhow::Result<T>, saying: &str) {
    let refusal = started.err().expect("it has started").to_string();
    assert!(refusal.contains(saying), "{refusal}");
}
