//! backup and restore, and answers that a healthy server does not give.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use laterq_client::{Client, Content, Message, MessageFilter};
use serde_json::json;
use tar::EntryType;
use tokio::sync::watch;

use crate::support::{Broker, Finished, Process, column, finish, laterq, serve_command};

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_holds_all_that_was_confirmed_before_it_began() {
    let mut broker = Broker::start();
    let topic = Client::new(&broker.url).unwrap().topic("t");
    let confirmed = watch::Sender::new(HashMap::new());
    let mut producers = tokio::task::JoinSet::new();
    for producer in 0..4 {
        let (topic, confirmed) = (topic.clone(), confirmed.clone());
        producers.spawn(async move {
            for number in 0_u64.. {
                let body = format!("{producer}-{number:0200}");
                let sent = topic.send(Message::text(&body).delay("1h")).await.unwrap();
                confirmed.send_modify(|all| drop(all.insert(sent.id, (body, sent.due_at))));
            }
        });
    }

    let (mut progress, mut backups, mut enough) = (confirmed.subscribe(), Vec::new(), 200);
    for folder in ["first", "second", "third"] {
        let before = tokio::select! {
            all = progress.wait_for(|all| all.len() >= enough) => all.unwrap().clone(),
            ended = producers.join_next() => panic!("a producer ended: {ended:?}"),
        };
        broker.ok(&format!("backup {folder}"));
        enough = confirmed.borrow().len() + 200;
        backups.push((folder, before));
    }
    assert!(producers.try_join_next().is_none(), "a backup made a publish fail");
    producers.shutdown().await;

    for (folder, before) in backups {
        broker.start_on(folder);
        let topic = Client::new(&broker.url).unwrap().topic("t");
        let listed = topic.messages(MessageFilter::new()).page_size(1000).all().await.unwrap();
        let restored: HashMap<_, _> =
            listed.iter().map(|it| (&it.id, (it.text().unwrap(), it.due_at))).collect();
        for (id, message) in &before {
            assert_eq!(restored.get(id), Some(message), "{id} in {folder}");
        }
        assert_eq!(topic.info().await.unwrap().scheduled, listed.len() as u64);
    }
}

#[test]
fn a_restore_keeps_acks_cancellations_dead_letters_and_settings() {
    let mut broker = Broker::start();
    let rows = "key,body,delay\na,acked,now\nb,dead,now\nc,cancelled,1h\nd,waiting,1h\n";
    broker.pipe(rows, "import t -").ok();
    broker.ok("group set t default --max-attempts 1");
    broker.ok("recv t --count 1");
    broker.ok("recv t --count 1 --exec false");
    broker.ok("cancel t --key c");
    broker.ok("schedule set t yearly --every 365d");
    fs::create_dir(broker.path("empty")).unwrap();
    let report = broker.json("backup empty");
    broker.ok("send t too-late");

    let files = fs::read_dir(broker.path("empty")).unwrap();
    let files: Vec<_> = files.map(|file| file.unwrap().metadata().unwrap()).collect();
    let bytes: u64 = files.iter().map(fs::Metadata::len).sum();
    assert_eq!(report, json!({"files": files.len(), "bytes": bytes}));
    assert!(files.iter().all(|file| file.permissions().mode() & 0o077 == 0));
    broker.run("backup empty").fails(2, "empty is not empty");

    broker.start_on("empty");
    broker.ok("clock advance 1h");
    assert_eq!(broker.ok("recv t --wait 0s"), "waiting\n");
    assert_eq!(column(&broker.json("dead list t")["messages"], "key"), json!(["b"]));
    assert_eq!(broker.json("group show t default")["max_attempts"], 1);
    broker.ok("schedule show t yearly");
}

#[test]
fn only_plain_files_with_flat_names_are_accepted() {
    let outside = tempfile::tempdir().unwrap();
    let absolute = outside.path().join("x");
    let names = ["../x", "a/b", "..", absolute.to_str().unwrap()];
    let others = [EntryType::Symlink, EntryType::Link, EntryType::Directory].map(|it| ("x", it));
    for (name, kind) in names.map(|name| (name, EntryType::Regular)).into_iter().chain(others) {
        let archive = [entry("first", EntryType::Regular), entry(name, kind)].concat();
        failed_backup(&archive, archive.len()).fails(1, "is not a backup");
    }
    assert!(!absolute.exists());
    let twice = entry("twice", EntryType::Regular).repeat(2);
    failed_backup(&twice, twice.len()).fails(1, "twice: File exists");
    failed_backup(b"<html>", 6).fails(1, "is not a backup");
    failed_backup(b"", 0).fails(1, "holds no laterq data");
}

#[test]
fn a_download_that_is_cut_short_or_altered_leaves_nothing() {
    let mut archive = real_archive();
    let manifest = manifest_offset(&archive);
    for end in [100, 520, manifest, manifest + 520] {
        failed_backup(&archive[..end], archive.len()).fails(5, "no backup was made");
    }
    // A proxy may present the part that it got as the whole.
    failed_backup(&archive[..520], 520).fails(1, "ends in the middle");
    failed_backup(&archive[..manifest], manifest).fails(8, "MANIFEST");
    archive[530] ^= 1;
    failed_backup(&archive, archive.len()).fails(8, ".run is damaged");
}

#[test]
fn a_backup_that_is_stopped_or_killed_cannot_pass_for_whole() {
    let archive = real_archive();
    for signal in ["INT", "KILL"] {
        let (folder, mock) = (tempfile::tempdir().unwrap(), Mock::new());
        let copy = folder.path().join("copy");
        let mut backup = Process::start(mock.backup(&copy).stderr(Stdio::null()));
        let _stalled = mock.answer(&archive[..manifest_offset(&archive)], archive.len());
        assert!((0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            fs::read_dir(&copy).is_ok_and(|files| files.count() > 1)
        }));
        backup.signal(signal);
        if signal == "INT" {
            assert_eq!((backup.wait(), copy.exists()), (Some(130), false));
        } else {
            backup.wait();
            finish(&mut serve_command(&copy, "127.0.0.1:0"), b"").fails(1, "MANIFEST");
            finish(laterq(&["check"]).arg(&copy), b"").fails(8, "problem");
        }
    }
}

/// Stands in for the server, for one request.
struct Mock(TcpListener);

impl Mock {
    fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    fn backup(&self, folder: &Path) -> Command {
        let url = format!("http://{}", self.0.local_addr().unwrap());
        laterq(&["backup", folder.to_str().unwrap(), "--url", &url])
    }

    fn answer(&self, body: &[u8], announced_size: usize) -> TcpStream {
        let mut stream = self.0.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {announced_size}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        stream
    }
}

/// Also asserts that nothing is left, in the backup's folder or beside it.
fn failed_backup(body: &[u8], announced_size: usize) -> Finished {
    let (folder, mock) = (tempfile::tempdir().unwrap(), Mock::new());
    let (mut command, body) = (mock.backup(&folder.path().join("copy")), body.to_vec());
    std::thread::spawn(move || drop(mock.answer(&body, announced_size)));
    let finished = finish(&mut command, b"");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{finished:?}");
    finished
}

/// An empty entry, made by hand since the library refuses to write such names.
fn entry(name: &str, kind: EntryType) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(0);
    header.set_cksum();
    header.as_bytes().to_vec()
}

#[tokio::main(flavor = "current_thread")]
async fn real_archive() -> Vec<u8> {
    let broker = Broker::start();
    broker.ok("send t kept --in 1h");
    let mut backup = Client::new(&broker.url).unwrap().backup().await.unwrap();
    let mut archive = Vec::new();
    while let Some(bytes) = backup.chunk().await.unwrap() {
        archive.extend(bytes);
    }
    assert_eq!(backup.size(), Some(archive.len() as u64));
    archive
}

fn manifest_offset(archive: &[u8]) -> usize {
    archive.chunks(512).position(|block| block.starts_with(b"MANIFEST")).unwrap() * 512
}
