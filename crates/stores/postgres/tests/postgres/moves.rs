//! Moves against applications' transactions, and between two stores that count alike.

use laterq_core::*;
use laterq_testkit::all_pages;
use tokio_postgres::error::SqlState;

use crate::app::App;
use crate::support::*;

const LEAVING: Option<Transfer> = Some(Transfer::Leaving(1));
const ARRIVING: Option<Transfer> = Some(Transfer::Arriving(1));

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_move_begins_only_after_open_transactions_and_takes_all_that_they_commit() {
    let (app, node) = App::start().await;
    node.publish("paid", DAY_MS).await.unwrap();
    app.run(
        "BEGIN; SELECT cancel('orders', 'paid');
        SELECT publish('orders', n::text, '1 day') FROM generate_series(1, 2100) n",
    )
    .await;
    let error = set_transfer(&node, LEAVING).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.detail.contains("is open"), "{error}");
    assert_eq!(node.store.topic(TOPIC).await.unwrap().settings.transfer, None);

    let watcher = App::connect(&app.schema).await;
    let waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
        AND (classid::bigint << 32 | objid::bigint) = applications_lock('orders'))";
    let commit = async {
        eventually(async || watcher.ask(waiting).await).await;
        app.run("COMMIT").await;
    };
    tokio::join!(commit, eventually(async || set_transfer(&node, LEAVING).await.is_ok()));
    assert_eq!(watcher.ask::<i64>("SELECT count(*) FROM inbox").await, 0);
    let states = dump(&node).await.into_iter().map(|item| match item {
        Dumped::Message(dumped) => dumped.state == DumpedState::Scheduled,
        other => panic!("{other:?} is no message"),
    });
    assert_eq!(Vec::from_iter(states), [[true].repeat(2100), vec![false]].concat());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_sql_functions_refuse_a_moving_topic_even_from_an_older_snapshot() {
    let (app, node) = App::start().await;
    let refusal = async |sql| {
        let error = app.client.batch_execute(sql).await.unwrap_err();
        app.run("ROLLBACK").await;
        error.as_db_error().unwrap().clone()
    };
    for transfer in [ARRIVING, LEAVING] {
        app.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
        eventually(async || set_transfer(&node, transfer).await.is_ok()).await;
        let error = refusal("SELECT publish('orders', '')").await;
        assert_eq!(error.code(), &SqlState::T_R_SERIALIZATION_FAILURE);
        for sql in [
            "SELECT publish('orders', '')",
            "SELECT cancel('orders', 'K')",
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT publish('orders', '')",
        ] {
            let error = refusal(sql).await;
            assert_eq!(error.code(), &SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE);
            assert_eq!(error.message(), Error::moving(TOPIC).detail);
        }
        app.run("SELECT publish('other', '')").await;
    }
    set_transfer(&node, Some(Transfer::Arrived(1))).await.unwrap();
    app.run("SELECT publish('orders', 'afterwards')").await;
    assert_eq!(node.drain_texts().await, ["afterwards"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_very_ids_that_the_store_would_give_next_can_arrive() {
    let (app, node) = App::start().await;
    set_transfer(&node, ARRIVING).await.unwrap();
    let draft = node.draft("", DAY_MS);
    let next = format!(
        "SELECT ARRAY(SELECT public_id(last_value + n, {}) FROM serials, generate_series(1, 500) n)",
        draft.created_at
    );
    let arrived: Vec<String> = app.ask(&next).await;
    let items = arrived.iter().map(|id| item(&draft, id, DumpedState::Scheduled, None));
    node.store.restore(TOPIC, items.collect()).await.unwrap();
    set_transfer(&node, None).await.unwrap();
    let published = node.store.publish(TOPIC, vec![draft; 500], false).await.unwrap();
    assert!(published.iter().all(|answer| !arrived.contains(&answer.id)));

    let selection = Selection { by: SelectBy::Ids(arrived), tag: None };
    assert_eq!(node.store.cancel(TOPIC, &selection, false).await.unwrap().changed, 500);
    node.advance(2 * DAY_MS).await;
    node.keep_up().await;
    assert_eq!(app.ask::<i64>("SELECT count(*) FROM foreign_ids").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_id_with_a_huge_number_leaves_the_store_its_own_ids() {
    // Not a schema that other tests reuse, as its serials stay high.
    let node = Node::open(&format!("{}?schema={}", *DATABASE_URL, unused_name())).await;
    set_transfer(&node, ARRIVING).await.unwrap();
    let mut draft = node.draft("", 0);
    draft.content.tenant = Some("shop".into());
    let mut ids = Vec::from([17, 18].map(|digits| "9".repeat(digits) + "-a"));
    let items = ids.iter().map(|id| item(&draft, id, DumpedState::Scheduled, None));
    node.store.restore(TOPIC, items.collect()).await.unwrap();
    set_transfer(&node, None).await.unwrap();
    ids.push(node.publish("own", 0).await.unwrap().id);
    for id in &ids {
        node.store.message(TOPIC, id).await.unwrap();
    }
    assert_eq!(node.drain().await.len(), 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn items_that_would_skip_a_message_or_be_misread_are_refused() {
    let (_app, node) = App::start().await;
    node.store.put_group(TOPIC, "workers", GroupSettings::default()).await.unwrap();
    set_transfer(&node, ARRIVING).await.unwrap();
    let draft = node.draft("", 0);
    let due = DumpedState::Due { joined_at: draft.due_at };
    node.store.restore(TOPIC, vec![item(&draft, "waiting", due, None)]).await.unwrap();
    for bad in [
        item(&draft, "done", due, Some(Progress::Done(None))),
        item(&draft, "a\0", due, None),
        item(&draft, "late", DumpedState::Due { joined_at: Millis::MAX }, None),
    ] {
        let error = node.store.restore(TOPIC, vec![bad]).await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::InvalidRequest, "{error}");
    }
    set_transfer(&node, None).await.unwrap();
    assert_eq!(Vec::from_iter(node.drain().await.into_iter().map(|it| it.id)), ["waiting"]);
}

async fn set_transfer(node: &Node, transfer: Option<Transfer>) -> Result<TopicInfo> {
    node.store.put_topic(TOPIC, TopicSettings { transfer, ..TopicSettings::default() }).await
}

async fn dump(node: &Node) -> Vec<Dumped> {
    all_pages(1000, async |page| node.store.dump(TOPIC, page).await).await.unwrap()
}

fn item(draft: &NewMessage, id: &str, state: DumpedState, progress: Option<Progress>) -> Dumped {
    Dumped::Message(Box::new(DumpedMessage {
        message: draft.clone().into_message(id.into()),
        state,
        chain_began_at: draft.created_at,
        events: Vec::new(),
        progress: Vec::from_iter(progress.map(|progress| ("workers".into(), progress))),
    }))
}
