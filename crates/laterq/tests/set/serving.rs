//! Any node answers, and goes on when the leader is gone.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use laterq_services::{Certificates, Laterq, free_port};
use serde_json::{Value, json};

use crate::commands::{finish, laterq};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn two_commands_make_a_set_that_outlives_its_leader() {
    let journal = new_journal();
    let [mut leader, follower] = by_role(["./a", "./b"].map(|data| {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let args = ["--data", data, "--journal", &journal, "--advertise", &url];
        Laterq::on_port(port, laterq(&[]), "", &args).unwrap()
    }));
    assert!(nodes(&follower)["journal_bytes"].as_u64().unwrap() > 0);
    run(&leader, "send orders --key paid --in 1h").ok();
    run(&follower, "send orders --key unpaid --in 1h").ok();
    run(&follower, "cancel orders --key paid").ok();

    leader.kill();
    until_alone_in_the_lead(&follower);
    assert_eq!(scheduled_keys(&follower), ["unpaid"]);
    run(&follower, "send orders --key later --in 1h").ok();
    leader.restart().unwrap();
    assert_eq!(scheduled_keys(&leader), ["later", "unpaid"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_schedule_and_a_webhook_go_on_through_a_takeover() {
    let (journal, (host, posted)) = (new_journal(), webhook_endpoint());
    let start = |()| Laterq::start(&["--journal", &journal, "--webhook-hosts", &host]).unwrap();
    let [mut leader, follower] = by_role([(); 2].map(start));
    run(&follower, &format!("group set ticks hook --webhook http://{host}/")).ok();
    run(&follower, "group set ticks audit").ok();
    run(&follower, "schedule set ticks often --every 200ms --missed all").ok();
    until("a tick is posted", || !posted.lock().unwrap().is_empty());

    leader.kill();
    until_alone_in_the_lead(&follower);
    let taken_over_at = Timestamp::now();
    let is_later = |(due_at, _): &(Timestamp, _)| *due_at > taken_over_at;
    until("a later tick is posted", || posted.lock().unwrap().iter().any(is_later));
    run(&follower, "schedule delete ticks often").ok();

    let text = |tick: &Value, field| tick[field].as_str().unwrap().to_owned();
    let ticks = objects(&follower, "recv ticks --group audit --wait 0s");
    let ticks = ticks.iter().map(|tick| (text(tick, "due_at").parse().unwrap(), text(tick, "id")));
    let ticks: Ticks = ticks.collect();
    let times: Vec<_> = ticks.iter().map(|(due_at, _)| due_at.as_millisecond()).collect();
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] == 200), "{ticks:?}");
    until("every tick is posted", || posted.lock().unwrap().is_superset(&ticks));
    assert_eq!(*posted.lock().unwrap(), ticks);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_serves_its_rocketmq_port() {
    let (journal, address) = (new_journal(), format!("127.0.0.1:{}", free_port()));
    let first = Laterq::start(&["--journal", &journal]).unwrap();
    let _second = Laterq::start(&["--journal", &journal, "--rocketmq-listen", &address]).unwrap();

    let properties = "KEYS\u{1}unpaid\u{2}TIMER_DELAY_SEC\u{1}3600\u{2}";
    let fields = json!({"a": "shop", "b": "orders", "e": "0", "f": "0", "g": "0", "h": "0", "i": properties});
    let head = json!({"code": 310, "opaque": 1, "flag": 0, "version": 475, "extFields": fields});
    let (head, body) = (head.to_string().into_bytes(), b"close it");
    let lengths = [4 + head.len() + body.len(), head.len()].map(|it| (it as u32).to_be_bytes());
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(&[lengths.as_flattened(), &head, body].concat()).unwrap();

    stream.read_exact(&mut [0; 8]).unwrap();
    let reply: Value =
        serde_json::Deserializer::from_reader(stream).into_iter().next().unwrap().unwrap();
    assert_eq!(reply["code"], 0, "{reply}");
    assert_eq!(scheduled_keys(&first), ["unpaid"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_has_tokens_and_tls_as_any_server() {
    const TOKEN: &str = "0123456789-0123456789";
    let (journal, files) = (new_journal(), Certificates::new().unwrap());
    let [mut first, second] = [(); 2].map(|()| {
        let mut command = laterq(&[]);
        command.env("LATERQ_TOKEN", TOKEN);
        command.env("LATERQ_TLS_CERT", &files.cert).env("LATERQ_TLS_KEY", &files.key);
        Laterq::with_command(command, "", &["--journal", &journal]).unwrap()
    });
    let run = |node: &Laterq, token, words: &str| {
        let url = node.url().replace("http:", "https:");
        let mut command = laterq(&["--url", &url, "--token", token]);
        finish(command.args(words.split(' ')).env("LATERQ_CA_CERT", &files.ca), b"")
    };
    run(&second, "wrong", "send orders refused").fails(6, "token");
    run(&second, TOKEN, "send orders one").ok();
    run(&first, TOKEN, "send orders two").ok();
    assert!(first.stop("TERM").unwrap().success());
    assert_eq!(run(&second, TOKEN, "recv orders --wait 0s").ok(), "one\ntwo\n");
}

/// The due time and the id of each.
type Ticks = BTreeSet<(Timestamp, String)>;

/// Its address, and what it has been sent.
fn webhook_endpoint() -> (String, Arc<Mutex<Ticks>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (host, posted) =
        (listener.local_addr().unwrap().to_string(), Arc::<Mutex<Ticks>>::default());
    let ticks = posted.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
            // A node that is killed may leave half a request.
            let due_at =
                header("laterq-due-at: ").and_then(|it| it.replace("%3A", ":").parse().ok());
            ticks.lock().unwrap().extend(due_at.zip(header("webhook-id: ").map(str::to_owned)));
            _ = stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n");
        }
    });
    (host, posted)
}
