//! `laterq.publish` and `laterq.cancel` in an application's own transactions.

use laterq_core::*;
use tokio_postgres::error::SqlState;

use crate::app::App;
use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_commit_publishes_every_field_and_a_rollback_nothing() {
    let (app, node) = App::start().await;
    app.run("BEGIN; SELECT publish('orders', 'lost'); ROLLBACK").await;
    let before = node.store.now().millis();
    let id: String = app
        .ask(
            "SELECT publish('orders', '订单', delay => interval '30 minutes', key => 'A-1001',
                tag => 'timeout', expires_after => interval '1 day',
                order_key => 'A', tenant => '店', priority => 9,
                headers => jsonb_build_object('long', repeat('x', 20000)))",
        )
        .await;
    let Traced { message, state, .. } = node.store.message(TOPIC, &id).await.unwrap();
    let content = Content {
        key: Some("A-1001".into()),
        tag: Some("timeout".into()),
        order_key: Some("A".into()),
        tenant: Some("店".into()),
        priority: 9,
        headers: vec![("long".into(), "x".repeat(20_000))],
        body: Body::text("订单"),
        ..Content::default()
    };
    assert_eq!((&message.content, message.expires_after_ms), (&content, Some(24 * HOUR)));
    assert!(state == MessageState::Scheduled && message.due_at >= before + HOUR / 2);
    assert_eq!(node.drain().await, []);
    node.publish("earlier, but of a lower priority", 0).await.unwrap();
    node.advance(HOUR).await;
    assert_eq!(node.drain().await[0], message);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn max_wait_counts_from_the_first_publish_of_a_chain() {
    let (app, node) = App::start().await;
    let mut chain = Vec::new();
    for _ in 0..3 {
        let sql = "SELECT publish('orders', '', '2 days', 'K', if_exists => 'replace',
            max_wait => '3 days')";
        chain.push(node.store.message(TOPIC, &app.ask::<String>(sql).await).await.unwrap().message);
        node.advance(DAY_MS).await;
    }
    assert_eq!(chain[2].due_at, chain[0].created_at + 3 * DAY_MS);
    assert_eq!(node.drain().await, chain[2..]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_type_of_a_body_decides_its_kind() {
    let (app, node) = App::start().await;
    let rows: [(_, _, &[u8]); _] = [
        (r#"'{"a":1}'"#, BodyKind::Text, br#"{"a":1}"#),
        (r#"'{"z":1,"a":2}'::json"#, BodyKind::Json, br#"{"z":1,"a":2}"#),
        ("'null'::jsonb", BodyKind::Json, b"null"),
        (r#"'"quoted"'::jsonb"#, BodyKind::Text, b"quoted"),
        (r"'\x00ff'::bytea", BodyKind::Binary, &[0, 255]),
    ];
    for (sql, kind, bytes) in rows {
        app.run(&format!("SELECT publish('orders', {sql})")).await;
        assert_eq!(node.drain().await[0].content.body, Body { kind, bytes: bytes.into() });
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_open_transaction_holds_up_nobody_and_its_late_commit_is_delivered() {
    let (app, node) = App::start().await;
    let slow = App::connect(&app.schema).await;
    slow.run("BEGIN; SELECT publish('orders', 'slow', '1 hour', 'K', if_exists => 'keep')").await;
    app.run("SELECT publish('orders', 'quick', key => 'K', if_exists => 'replace')").await;
    node.publish("by a node", 2 * HOUR).await.unwrap();
    node.advance(24 * HOUR).await;
    assert_eq!(node.drain_texts().await, ["quick", "by a node"]);
    node.store.upkeep().await.unwrap();

    node.wait_until_listening().await;
    node.forget_wakes();
    slow.run("COMMIT").await;
    node.expect_wake(r#"Receive { topic: "orders""#).await;
    let [late] = node.drain().await.try_into().unwrap();
    assert!(
        late.content.body == Body::text("slow") && late.due_at < node.store.now().millis() - HOUR
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_cancel_holds_its_messages_back_until_its_transaction_ends() {
    for (ending, delivered) in [("COMMIT", vec![]), ("ROLLBACK", vec!["paid"])] {
        let (app, node) = App::start().await;
        let id = node.publish("paid", HOUR).await.unwrap().id;
        node.publish("other", HOUR).await.unwrap();
        app.run("BEGIN").await;
        assert_eq!(app.ask::<i64>("SELECT cancel('orders', 'paid')").await, 1);
        assert_eq!(app.ask::<i64>("SELECT cancel('orders', 'paid')").await, 0);
        for expected in [vec!["other"], vec![]] {
            node.advance(2 * HOUR).await;
            assert_eq!(node.drain_texts().await, expected);
        }
        app.run(ending).await;
        node.advance(HOUR).await;
        assert_eq!(node.drain_texts().await, delivered);
        let state = node.store.message(TOPIC, &id).await.unwrap().state;
        assert_eq!(state == MessageState::Cancelled, ending == "COMMIT");
        assert_eq!(node.store.topic(TOPIC).await.unwrap().scheduled, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_change_claimed_messages_without_waiting() {
    let (app, node) = App::start().await;
    for key in ["replaced", "cancelled", "moved"] {
        node.publish(key, HOUR).await.unwrap();
        app.run(&format!("BEGIN; SELECT cancel('orders', '{key}')")).await;
    }
    let new = NewMessage { if_exists: IfExists::Replace, ..node.draft("replaced", HOUR) };
    let answers = node.store.publish(TOPIC, vec![new], false).await.unwrap();
    assert_eq!(answers[0].outcome, PublishOutcome::Replaced);
    assert_eq!(node.store.cancel(TOPIC, &by_key("cancelled"), true).await.unwrap().changed, 1);
    assert_eq!(node.store.reschedule(TOPIC, &by_key("moved"), 0).await.unwrap().changed, 1);
    node.advance(2 * HOUR).await;
    assert_eq!(node.drain_texts().await, ["replaced"]);
    node.store.delete_topic(TOPIC).await.unwrap();
    node.keep_up().await;
    app.run("COMMIT").await;
    assert_eq!(node.store.topic(TOPIC).await.unwrap_err().kind, ErrorKind::NotFound);
    node.keep_up().await;
    assert_eq!(app.ask::<i64>("SELECT count(*) FROM messages").await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_transactions_calls_apply_in_order_even_with_no_node_running() {
    let (app, node) = App::start().await;
    node.publish("due", 0).await.unwrap();
    node.store.close().await.unwrap();
    app.run("SELECT publish('orders', 'committed', '1 hour', 'K')").await;
    app.run("BEGIN; SELECT publish('orders', 'own', key => 'K', tag => 'x')").await;
    app.run("SELECT publish('orders', 'other tag', '1 hour', 'J', 'y')").await;
    for (arguments, count) in [("'K'", 2), ("'due'", 0), ("'J', 'x'", 0), ("'unknown'", 0)] {
        assert_eq!(app.ask::<i64>(&format!("SELECT cancel('orders', {arguments})")).await, count);
    }
    app.run(
        "SELECT publish('orders', 'new', '2 hours', 'K', if_exists => 'keep', dedup_id => 'D');
        SELECT publish('orders', 'twice', '2 hours', 'K', dedup_id => 'D');
        SELECT publish('bulk', n::text) FROM generate_series(1, 2500) n; COMMIT",
    )
    .await;
    let node = Node::open(&app.schema.url().await).await;
    eventually(async || app.ask::<i64>("SELECT count(*) FROM inbox").await == 0).await;
    node.advance(3 * HOUR).await;
    assert_eq!(node.drain_texts().await, ["due", "other tag", "new"]);
    let bulk = node.store.put_group("bulk", "readers", GroupSettings::default()).await.unwrap();
    assert_eq!(bulk.counts.ready, 2500);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn either_an_applications_cancel_or_the_due_time_wins() {
    let (app, node) = App::start().await;
    for round in 0..150 {
        node.publish("K", round % 8).await.unwrap();
        let cancel = app.ask::<i64>("SELECT cancel('orders', 'K')");
        let (cancelled, mut delivered) = tokio::join!(cancel, node.drain());
        node.advance(HOUR).await;
        delivered.extend(node.drain().await);
        assert_eq!(cancelled + delivered.len() as i64, 1, "round {round}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_old_snapshot_does_not_count_a_message_that_has_since_been_delivered() {
    let (app, node) = App::start().await;
    for key in ["moved", "left"] {
        node.publish(key, HOUR).await.unwrap();
    }
    app.run("BEGIN ISOLATION LEVEL REPEATABLE READ").await;
    assert_eq!(app.ask::<i64>("SELECT cancel('orders', 'left')").await, 1);
    for key in ["moved", "left"] {
        assert_eq!(node.store.reschedule(TOPIC, &by_key(key), 0).await.unwrap().changed, 1);
    }
    assert_eq!(node.drain_texts().await, ["moved"]);
    let error = app.client.batch_execute("SELECT cancel('orders', 'moved')").await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::T_R_SERIALIZATION_FAILURE));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn bad_arguments_are_refused_by_name() {
    let (app, node) = App::start().await;
    for (call, field) in [
        ("publish('a b', '')", "topic"),
        ("publish(E'a\\n', '')", "topic"),
        ("publish('..', '')", "topic"),
        ("publish(NULL, '')", "topic"),
        ("publish('t', NULL)", "body"),
        ("publish('t', repeat('x', 4194305))", "body"),
        ("publish('t', '', '1 month')", "delay"),
        ("publish('t', '', '3654 days')", "delay"),
        ("publish('t', '', '1 hour', due_at => now())", "due_at"),
        ("publish('t', '', due_at => 'infinity')", "due_at"),
        ("publish('t', '', due_at => '-infinity')", "due_at"),
        ("publish('t', '', due_at => '1970-01-21')", "due_at"),
        ("publish('t', '', key => '')", "key"),
        ("publish('t', '', tag => repeat('订', 43))", "tag"),
        ("publish('t', '', headers => '[]')", "headers"),
        (r#"publish('t', '', headers => '{"a": 1}')"#, "headers"),
        ("publish('t', '', expires_after => '0')", "expires_after"),
        ("publish('t', '', if_exists => 'keep')", "if_exists"),
        ("publish('t', '', key => 'K', if_exists => 'kep')", "if_exists"),
        ("publish('t', '', order_key => '')", "order_key"),
        ("publish('t', '', order_key => repeat('x', 513))", "order_key"),
        ("publish('t', '', tenant => '')", "tenant"),
        ("publish('t', '', tenant => repeat('x', 129))", "tenant"),
        ("publish('t', '', priority => 10)", "priority"),
        ("publish('t', '', priority => -1)", "priority"),
        ("publish('t', '', key => 'K', max_wait => '1 hour')", "max_wait"),
        ("publish('t', '', key => 'K', if_exists => 'replace', max_wait => '0')", "max_wait"),
        ("publish('t', '', key => 'K', if_exists => 'replace', max_wait => '1 year')", "max_wait"),
        ("cancel('t', NULL)", "key"),
    ] {
        let error = app.client.batch_execute(&format!("SELECT {call}")).await.unwrap_err();
        let error = error.as_db_error().unwrap();
        assert_eq!(error.code(), &SqlState::INVALID_PARAMETER_VALUE, "{call}");
        assert!(error.message().starts_with(&format!("{field}: ")), "{call}: {error}");
    }
    assert_eq!(node.store.topic("t").await.unwrap_err().kind, ErrorKind::NotFound);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_needs_the_two_grants_and_gains_nothing_else() {
    let (app, node) = App::start().await;
    let (role, schema) = (unused_name(), &app.schema.name);
    let is_denied = async |sql| {
        let error = app.client.batch_execute(sql).await.unwrap_err();
        error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE)
    };
    app.run(&format!(
        "CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role}; SET ROLE {role}"
    ))
    .await;
    assert!(is_denied("SELECT publish('orders', '')").await);
    assert!(is_denied("SELECT cancel('orders', 'K')").await);
    app.run(&format!(
        "RESET ROLE; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {role}; SET ROLE {role}"
    ))
    .await;
    app.run(
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT publish('orders', 'kept');
        SELECT publish('orders', '', '1 hour', 'K'), cancel('orders', 'K'); COMMIT",
    )
    .await;
    node.advance(2 * HOUR).await;
    assert_eq!(node.drain_texts().await, ["kept"]);
    for sql in ["SELECT FROM messages", "SELECT FROM groups", "SELECT purge('{1}')"] {
        assert!(is_denied(sql).await, "{sql}");
    }
}
