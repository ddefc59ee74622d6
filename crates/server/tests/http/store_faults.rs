use std::sync::Arc;

use laterq_core::*;
use laterq_engine::{Engine, Settings};
use laterq_http::{Access, Port};
use serde_json::json;
use tokio::net::TcpListener;

use crate::MESSAGES;
use crate::support::{Broker, Reply, client};

#[tokio::test]
async fn a_store_that_has_failed_is_alive_but_not_ready() {
    let mut broker = Broker::start().await;
    broker.publish("t", json!({"body": "needle", "delay": "1h"})).await;
    // A backup moves the message from the log into a sorted file.
    assert_eq!(broker.get("/v1/backup").await.status, 200);
    broker.restart().await;
    for file in std::fs::read_dir(&broker.config.data).unwrap().map(|file| file.unwrap().path()) {
        if std::fs::read(&file).unwrap().windows(6).any(|bytes| bytes == b"needle") {
            std::fs::write(file, "").unwrap();
        }
    }
    broker.get(MESSAGES).await.refused(503, "the store has stopped");
    broker.post(MESSAGES, "{}").await.refused(503, "the store has stopped");
    broker.get("/readyz").await.refused(503, "the store has stopped");
    broker.get("/healthz").await.ok();
}

#[tokio::test]
async fn a_full_store_is_a_507() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}{MESSAGES}", listener.local_addr().unwrap());
    let engine = Engine::start(Arc::new(FullStore), Settings::default()).unwrap();
    let port = Port { engine, access: Access::Loopback.into(), tls: None, sharer: None };
    tokio::spawn(port.serve(listener, Box::pin(std::future::pending())));
    Reply::to(client().post(url).body("{}")).await.refused(507, "the disk is full");
}

struct FullStore;

macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $reply:ty;)*) => {
        #[async_trait::async_trait]
        impl Store for FullStore {
            fn now(&self) -> Now {
                Now { micros: 0 }
            }

            fn watch(&self, _: Listener) {}

            $(async fn $method(&self, $(_: $argument),*) -> Result<$reply> {
                Err(Error::new(ErrorKind::StorageFull, "the disk is full"))
            })*
        }
    };
}

refuse! {
    move_clock(ClockMove) -> Now;
    health() -> Health;
    publish(&str, Vec<NewMessage>, bool) -> Vec<Published>;
    message(&str, &str) -> Traced;
    messages(&str, &MessageFilter, &PageRequest) -> Page<Listed>;
    change(&str, &Selection, ChangeAction, Option<&str>) -> ChangeReport;
    receive(&str, &str, Receive) -> Received;
    settle_by(&str, &str, Vec<String>, &Settlement, Option<&str>) -> Settled;
    dead_letters(&str, &str, &DeadFilter, &PageRequest) -> Page<DeadLetter>;
    resolve_dead_by(&str, &str, &DeadSelection, DeadAction, Option<&str>) -> u64;
    tenants(&str, &str, &PageRequest) -> Page<TenantCounts>;
    dump(&str, &PageRequest) -> Page<Dumped>;
    restore(&str, Vec<Dumped>) -> ();
    put_group_if(&str, &str, &Expected<GroupSettings>, GroupSettings) -> GroupInfo;
    group(&str, &str) -> GroupInfo;
    steer_group(&str, &str, Steer) -> GroupInfo;
    delete_group_if(&str, &str, &Expected<GroupSettings>) -> ();
    put_topic_if(&str, &Expected<TopicSettings>, TopicSettings) -> TopicInfo;
    topic(&str) -> TopicInfo;
    topics(&PageRequest) -> Page<TopicInfo>;
    delete_topic_if(&str, &Expected<TopicSettings>) -> ();
    forecast(&str, Buckets) -> Vec<u64>;
    save_schedule(StoredSchedule, Vec<NewMessage>) -> bool;
    schedule(&str, &str) -> StoredSchedule;
    schedules(&str, &PageRequest) -> Page<StoredSchedule>;
    delete_schedule_if(&str, &str, &Expected<u64>) -> ();
    checkpoint(&str, &str) -> Checkpoint;
    save_checkpoint(&str, &str, Checkpoint, Vec<Step>) -> Applied;
    due_schedules(usize) -> DueSchedules;
    upkeep() -> Option<Millis>;
    close() -> ();
}
