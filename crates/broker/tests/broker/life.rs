//! Opening and closing.

use laterq_broker::*;
use laterq_services::Laterq;
use tempfile::tempdir;

#[tokio::test]
async fn a_folder_has_one_broker_at_a_time_and_keeps_its_messages() {
    let folder = tempdir().unwrap();
    let broker = Broker::open(folder.path()).await.unwrap();
    let topic = broker.client().topic("orders");
    let sent = topic.send(Message::text("kept").delay("1h")).await.unwrap();
    assert_eq!(broker.client().advance_clock("1h").await.unwrap_err().status(), Some(403));
    assert!(Broker::open(folder.path()).await.is_err());
    broker.close().await.unwrap();
    assert_eq!(topic.info().await.unwrap_err().to_string(), "the broker is closed");

    assert!(Broker::open_with_test_clock(folder.path()).await.is_err());
    let broker = Broker::open(folder.path()).await.unwrap();
    assert_eq!(broker.client().topic("orders").message(sent.id).await.unwrap().due_at, sent.due_at);
}

#[tokio::test]
async fn dropping_the_broker_ends_its_workers_and_frees_the_folder() {
    let folder = tempdir().unwrap();
    let broker = Broker::open(folder.path()).await.unwrap();
    let group = broker.client().topic("orders").group("closer");
    let worker = tokio::spawn(group.worker().run(|_| async { Ok(()) }));
    while group.info().await.is_err() {
        tokio::task::yield_now().await;
    }
    drop(broker);
    assert_eq!(worker.await.unwrap().unwrap_err().to_string(), "the broker is closed");
    let reopen = async { while Broker::open(folder.path()).await.is_err() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), reopen).await.unwrap();
}

#[tokio::test]
#[ignore = "needs the laterq binary"]
async fn a_server_takes_over_the_folder() {
    let folder = tempdir().unwrap();
    let broker = Broker::open(folder.path()).await.unwrap();
    broker.client().topic("orders").send(Message::text("kept")).await.unwrap();
    broker.close().await.unwrap();

    let server = Laterq::start(&["--data", folder.path().to_str().unwrap()]).unwrap();
    let group = Client::new(server.url()).unwrap().topic("orders").group("closer");
    assert_eq!(group.receive(Receive::new()).await.unwrap()[0].text().unwrap(), "kept");
}
