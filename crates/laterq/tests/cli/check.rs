//! check and salvage, on folders that a real server wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Broker, finish, serve_command};

const MESSAGES: u64 = 2000;

#[test]
fn a_folder_is_refused_while_in_use_and_is_sound_after_kill_9() {
    let mut broker = Broker::start();
    broker.ok("send t --in 1h");
    broker.run("check data").fails(1, "in use").fails(1, "laterq backup");
    let refused = broker.run("check data --salvage new").fails(1, "in use");
    assert!(!refused.stderr.contains("Delete"), "{refused:?}");

    broker.process.kill();
    assert!(broker.ok("check data").starts_with("data is sound"));
    let salvaged = broker.run("check data --salvage new");
    assert_eq!(salvaged.stderr, "", "nothing was lost");
    assert_eq!(salvaged.ok(), "Saved 1 message of 1 topic in new\n");
}

#[test]
fn a_flipped_bit_is_named_and_the_rest_is_salvaged() {
    let mut broker = with_a_backup();
    let copy = broker.path("copy");
    let run = largest_file(&copy);
    let mut bytes = fs::read(&run).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&run, bytes).unwrap();
    let (name, before) = (run.file_name().unwrap().to_str().unwrap(), contents(&copy));

    let checked = broker.run("check copy").fails(8, "--salvage");
    assert!(checked.stdout.contains(&format!("{name} is damaged")), "{checked:?}");
    let salvaged = broker.run("check copy --salvage new --json");
    let salvaged = salvaged.fails(0, "is lost, cancellations and acks included");
    let report: Value = salvaged.fails(0, "group seek TOPIC GROUP earliest").ok().parse().unwrap();
    assert!(report["problems"][0].as_str().unwrap().contains(name), "{report}");
    let saved = report["messages"].as_u64().unwrap();
    assert!((MESSAGES / 2..MESSAGES).contains(&saved), "{report}");
    assert!(contents(&copy) == before, "the damaged folder was changed");

    assert_eq!(broker.json("check new")["problems"], json!([]));
    broker.start_on("new");
    broker.ok("clock advance 2h");
    assert_eq!(broker.ok("recv t --wait 0s").lines().count() as u64, saved);
}

#[test]
fn a_missing_file_is_named_by_check_and_by_serve() {
    let broker = with_a_backup();
    let copy = broker.path("copy");
    for (file, bytes) in contents(&copy) {
        let name = file.file_name().unwrap().to_str().unwrap();
        fs::remove_file(&file).unwrap();
        let checked = broker.run("check copy").fails(8, "1 problem");
        assert!(checked.stdout.contains(name), "{name}: {checked:?}");
        finish(&mut serve_command(&copy, "127.0.0.1:0"), b"").fails(1, name);
        fs::write(&file, bytes).unwrap();
    }
    broker.ok("check copy");
}

#[test]
fn only_a_salvage_that_has_begun_says_to_delete_its_folder() {
    let broker = with_a_backup();
    let refused = broker.run("check copy --salvage data").fails(2, "data is not empty");
    assert!(!refused.stderr.contains("Delete"), "{refused:?}");
    broker.run("check copy --salvage copy/MANIFEST").fails(2, "is not a folder");
    broker.run("check absent").fails(3, "no folder absent");
    broker.run("check .").fails(1, "holds no laterq data");

    // A limit on the size of files stands in for a full disk.
    let script = r#"trap '' XFSZ; ulimit -f 100; exec "$0" check copy --salvage new"#;
    let mut limited = Command::new("sh");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_laterq")]).current_dir(broker.folder.path());
    finish(&mut limited, b"").fails(1, "Delete new: it is incomplete");
}

/// The backup is in `copy`.
fn with_a_backup() -> Broker {
    let broker = Broker::start();
    // Bodies that do not compress make the file of messages the largest.
    let mut random = fastrand::Rng::with_seed(1);
    let mut body = || String::from_iter((0..500).map(|_| random.alphabetic()));
    let rows: String = (0..MESSAGES).map(|_| format!("1h,{}\n", body())).collect();
    broker.pipe(format!("delay,body\n{rows}"), "import t -").ok();
    broker.ok("backup copy");
    broker
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn largest_file(folder: &Path) -> PathBuf {
    contents(folder).into_iter().max_by_key(|(_, bytes)| bytes.len()).unwrap().0
}
