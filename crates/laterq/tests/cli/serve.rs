//! The server as a process: signals, restarts and configuration.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::{Broker, Process, column, finish, laterq, serve_command};

#[test]
fn sigterm_ends_a_long_poll_exits_0_and_loses_nothing() {
    let mut broker = Broker::start();
    broker.ok("send t kept --in 1h");
    let address = broker.url.strip_prefix("http://").unwrap();
    let mut poll = TcpStream::connect(address).unwrap();
    let request = format!(
        "POST /v1/topics/t/groups/waiting/receive HTTP/1.1\r\nhost: {address}\r\n\
         content-length: 14\r\n\r\n{{\"wait\":\"60s\"}}"
    );
    poll.write_all(request.as_bytes()).unwrap();
    // The poll creates its group before it waits.
    assert!((0..2000).any(|_| broker.run("group show t waiting").code == Some(0)));

    broker.process.signal("TERM");
    // Half of the poll's own wait: only the shutdown can answer it in that time.
    poll.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    let mut answer = String::new();
    poll.read_to_string(&mut answer).unwrap();
    assert!(answer.ends_with(r#"{"messages":[]}"#), "{answer}");
    assert_eq!(broker.process.wait(), Some(0));

    broker.start_again();
    broker.ok("clock advance 1h");
    assert_eq!(broker.ok("recv t --wait 0s"), "kept\n");
}

#[test]
fn everything_confirmed_survives_kill_9() {
    let mut broker = Broker::start();
    let rows = "key,body,delay\na,acked,now\nb,cancelled,1h\nc,moved,1h\nd,waiting,1h\n";
    broker.pipe(rows, "import t -").ok();
    assert_eq!(broker.ok("recv t --count 1"), "acked\n");
    broker.ok("cancel t --key b");
    broker.ok("reschedule t --key c --in 2h");
    let before = broker.json("list t --state scheduled");
    assert_eq!(column(&before["messages"], "key"), json!(["d", "c"]));

    broker.process.kill();
    broker.start_again();
    assert_eq!(broker.json("list t --state scheduled"), before);
    broker.ok("clock advance 2h");
    assert_eq!(broker.ok("recv t --wait 0s"), "waiting\nmoved\n");
}

#[test]
fn a_second_server_on_the_same_folder_is_refused() {
    let broker = Broker::start();
    let data = broker.folder.path().join("data");
    finish(&mut serve_command(&data, "127.0.0.1:0"), b"").fails(1, "in use");
    broker.ok("send t");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let toml = "listen = \"127.0.0.1:0\"\ndata = \"file\"\nlog_level = \"warn\"\n";
    std::fs::write(folder.path().join("laterq.toml"), toml).unwrap();
    let cases: [(_, &[_], &[_]); 3] = [
        ("flag", &["--data", "flag"], &[("LATERQ_DATA", "variable")]),
        // A client's variable is no reason to refuse.
        ("variable", &[], &[("LATERQ_DATA", "variable"), ("LATERQ_URL", "unused")]),
        ("file", &[], &[]),
    ];
    for (winner, flags, variables) in cases {
        assert!(!folder.path().join(winner).exists(), "{winner}");
        let mut serve = laterq(&["serve", "--config", "laterq.toml"]);
        serve.args(flags).envs(variables.iter().copied()).current_dir(folder.path());
        let mut server = Process::start(&mut serve);
        let url = server.url();
        assert!(folder.path().join(winner).is_dir(), "{winner}");
        let advance = finish(&mut laterq(&["clock", "advance", "1m", "--url", &url]), b"");
        advance.fails(6, "--test-clock");
    }
}

#[test]
fn sighup_reloads_a_good_file_and_reports_a_bad_one() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("laterq.toml");
    std::fs::write(&config, "token = \"old\"\nlog_level = \"error\"").unwrap();
    let (log, log_end) = std::io::pipe().unwrap();
    let mut serve = laterq(&["serve", "--listen", "127.0.0.1:0", "--config", "laterq.toml"]);
    // Images and charts set this one.
    serve.env("LATERQ_VERSION", "1.2").current_dir(folder.path()).stderr(log_end);
    let mut server = Process::start(&mut serve);
    drop(serve);
    let (url, mut log) = (server.url(), BufReader::new(log).lines());
    let is_good = |token| {
        finish(laterq(&["send", "t", "--url", &url]).env("LATERQ_TOKEN", token), b"").code
            == Some(0)
    };
    for (text, logged, good) in [
        ("token = \"new\"\nlog_levl = \"info\"", "cannot reload", [true, false]),
        // Only the new level lets this line through.
        ("token = \"new\"\nlog_level = \"info\"", "reloaded", [false, true]),
    ] {
        std::fs::write(&config, text).unwrap();
        server.signal("HUP");
        let line = log.next().unwrap().unwrap();
        assert!(line.contains(logged), "{line}");
        assert_eq!(["old", "new"].map(is_good), good);
    }
}

#[test]
fn unknown_settings_and_client_options_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("laterq.toml");
    std::fs::write(&config, "dtaa = \"x\"\n").unwrap();
    let serve = || serve_command(&folder.path().join("data"), "127.0.0.1:0");
    finish(serve().arg("--config").arg(config), b"").fails(1, "dtaa");
    finish(serve().env("LATERQ_DTA", "x"), b"").fails(1, "write LATERQ_DATA");
    finish(serve().args(["--min-durability", "replicated"]), b"").fails(1, "one copy");
    finish(serve().args(["--url", "unused"]), b"").fails(2, "--listen");
}
