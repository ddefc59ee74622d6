//! Creating the schema, what it refuses, and the work that its routines do.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_postgres::PostgresStore;
use laterq_remote::Options;
use laterq_services::{Postgres, tools};

use crate::app::App;
use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_share_one_schema_even_with_a_keyword_for_a_name() {
    let url = format!("{}?schema=order", *DATABASE_URL);
    let nodes = join_all([(); 4].map(|()| Node::open(&url))).await;
    for node in &nodes {
        node.publish("a", HOUR).await.unwrap();
    }
    assert_eq!(nodes[0].store.topic(TOPIC).await.unwrap().scheduled, 4);
    let measures = nodes[0].store.measures().await.unwrap();
    assert!(measures.iter().any(|measure| measure.name == "used_bytes" && measure.value > 0.0));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_that_owns_only_the_schema_runs_a_node_and_unfit_data_is_refused() {
    let (name, admin) = (unused_name(), connect(&DATABASE_URL).await);
    let run = async |sql: String| admin.batch_execute(&sql).await.unwrap();
    run(format!("CREATE ROLE {name} LOGIN PASSWORD 'secret'; CREATE SCHEMA AUTHORIZATION {name}"))
        .await;
    let server = DATABASE_URL.rsplit_once('@').unwrap().1;
    let open = async |password, test_clock| {
        let url = format!("postgres://{name}:{password}@{server}?schema={name}");
        PostgresStore::open(&url, Options { test_clock, ..Options::default() }).await
    };
    let refusal =
        async |password, test_clock| open(password, test_clock).await.err().unwrap().detail;
    let store = open("secret", false).await.unwrap();
    store.publish(TOPIC, vec![NewMessage::default()], true).await.unwrap();
    store.close().await.unwrap();

    assert!(refusal("secret", true).await.starts_with("--test-clock: "));
    let detail = refusal("mistyped", false).await;
    assert!(detail.contains("password authentication failed") && !detail.contains("mistyped"));
    run(format!("UPDATE {name}.format SET version = 4")).await;
    assert!(refusal("secret", false).await.contains("format version 4"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn other_routines_are_replaced_unless_their_release_is_later() {
    let name = unused_name();
    let url = format!("{}?schema={name}", *DATABASE_URL);
    let ask = |sql: &str| {
        Postgres::sql(&DATABASE_URL, &format!("SET search_path = {name}; {sql}")).unwrap()
    };
    Node::open(&url).await.publish("kept", 0).await.unwrap();
    ask(&format!(
        "CREATE ROLE {name}; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {name} TO {name};
        CREATE OR REPLACE FUNCTION weight(p_value bytea) RETURNS integer RETURN 7"
    ));
    for (release, weight) in [("{999, 0, 0}", "7"), ("{0, 0, 1}", "1")] {
        ask(&format!("UPDATE routines SET release = '{release}', hash = 'other'"));
        Node::open(&url).await;
        assert_eq!(ask("SELECT weight('')"), weight);
    }
    let may_cancel = format!("has_function_privilege('{name}', 'cancel'::regproc, 'EXECUTE')");
    assert_eq!(ask(&format!("SELECT version, {may_cancel} FROM format")), "3|t");
    assert_eq!(Node::open(&url).await.drain_texts().await, ["kept"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn quotas_are_kept_without_reading_what_exists_and_follow_deletions() {
    const QUOTA: usize = 100;
    let name = unused_name();
    let quotas = Quotas { topics: QUOTA, schedules: QUOTA, ..Quotas::default() };
    let url = format!("{}?schema={name}&pool_size=1", *DATABASE_URL);
    let store = PostgresStore::open(&url, Options { quotas, ..Options::default() }).await.unwrap();
    let create = async |topic: usize, schedule: &str| {
        let (topic, name, state) = (topic.to_string(), schedule.into(), Default::default());
        let new = StoredSchedule { topic, name, revision: 0, next_at: None, valid_from: 0, state };
        store.save_schedule(new, vec![]).await == Ok(true)
    };
    for topic in 0..2 * QUOTA {
        assert_eq!(create(topic, "a").await, topic < QUOTA);
    }
    store.delete_topic("0").await.unwrap();
    assert!(create(QUOTA, "a").await && !create(QUOTA, "b").await);
    store.delete_schedule("1", "a").await.unwrap();
    assert!(!create(0, "a").await && create(QUOTA, "b").await);
    store.close().await.unwrap();

    // A backend reports its work when it ends.
    let ask = |sql: String| Postgres::sql(&DATABASE_URL, &sql).unwrap();
    let tables = format!("FROM pg_stat_user_tables WHERE schemaname = '{name}'");
    eventually(async || ask(format!("SELECT n_tup_del {tables} AND relname = 'schedules'")) == "2")
        .await;
    let busy = format!("SELECT relname {tables} AND seq_tup_read + idx_tup_fetch > 20 * {QUOTA}");
    assert_eq!(ask(busy + " AND relname IN ('topics', 'schedules')"), "");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn upkeep_removes_more_than_one_step_takes() {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    let draft = |n: i32| NewMessage { dedup_id: Some(n.to_string()), ..node.draft("", 0) };
    node.store.publish(TOPIC, (0..6_000).map(draft).collect(), true).await.unwrap();
    node.store.publish("deleted", vec![node.draft("", HOUR); 21_000], true).await.unwrap();
    node.store.delete_topic("deleted").await.unwrap();
    while !node.drain().await.is_empty() {}
    for _ in 0..3 {
        node.advance(25 * HOUR).await;
        node.keep_up().await;
    }
    let tables = ["messages", "first_answers", "minutes", "tallies", "marks", "acks", "topics"];
    let counts = tables.map(|table| format!("SELECT count(*) FROM {}.{table}", schema.name));
    let counts = Postgres::sql(&DATABASE_URL, &counts.join(" UNION ALL ")).unwrap();
    assert_eq!(Vec::from_iter(counts.lines()), ["0", "0", "0", "0", "0", "0", "1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn upkeep_writes_nothing_for_an_idle_topic() {
    let (app, node) = App::start().await;
    node.store.put_group(TOPIC, "workers", GroupSettings::default()).await.unwrap();
    let versions_after_a_round = async || {
        node.advance(5_000).await;
        node.keep_up().await;
        app.ask::<i64>("SELECT l.version + d.version FROM lines l, ledgers d").await
    };
    assert_eq!(versions_after_a_round().await, versions_after_a_round().await);
}

/// Steps over dead rows show as index entries read, which unlike time do not depend on the machine.
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_open_snapshot_does_not_make_the_work_per_round_grow() {
    check_work_under_a_snapshot(GroupSettings::default(), None).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_open_snapshot_does_not_make_the_work_of_lanes_grow() {
    let limited = GroupSettings {
        tenant_concurrency: Some(1),
        tenant_rate: Some(2.0),
        ..GroupSettings::default()
    };
    check_work_under_a_snapshot(limited, Some("shop")).await;
}

async fn check_work_under_a_snapshot(settings: GroupSettings, tenant: Option<&str>) {
    const ROUNDS: i64 = 100;
    let (name, bystander) = (unused_name(), connect(&DATABASE_URL).await);
    let node = Node::open(&format!("{}?schema={name}&pool_size=1", *DATABASE_URL)).await;
    let app = connect(&DATABASE_URL).await;
    bystander
        .batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT txid_current()")
        .await
        .unwrap();
    let brief = TopicSettings { retention_ms: 5_000, ..TopicSettings::default() };
    node.store.put_topic(TOPIC, brief).await.unwrap();
    node.store.put_group(TOPIC, "workers", settings).await.unwrap();
    for round in 0..ROUNDS {
        if round == 10 {
            // As autovacuum may do at any time, which changes the plans.
            app.batch_execute(&format!("ANALYZE {name}.events")).await.unwrap();
        }
        app.batch_execute(&format!("SELECT {name}.publish('orders', 'by SQL')")).await.unwrap();
        let mut draft = node.draft("by a node", 0);
        draft.content.tenant = tenant.map(Into::into);
        node.store.publish(TOPIC, vec![draft], false).await.unwrap();
        let receipts = node.receive().await.deliveries.into_iter().map(|it| it.receipt);
        let nack = Settlement::Nack { error: None, delay_ms: Some(0), dead: false };
        node.store.settle(TOPIC, "workers", receipts.collect(), &nack).await.unwrap();
        for _ in 0..2 {
            node.drain().await;
            node.advance(1_000).await;
        }
        node.advance(1_000).await;
        assert_eq!(
            node.store.group(TOPIC, "workers").await.unwrap().counts,
            GroupCounts::default()
        );
        node.store.upkeep().await.unwrap();
    }
    drop(node);

    // A backend reports its work when it ends.
    let ask = async |sql: String| app.query_one_scalar::<i64, _>(&sql, &[]).await.unwrap();
    let tables = format!("FROM pg_stat_user_tables WHERE schemaname = '{name}'");
    eventually(async || {
        ask(format!("SELECT n_tup_upd {tables} AND relname = 'clock'")).await == 3 * ROUNDS
    })
    .await;
    let sql = "SELECT indexrelname || ' ' || idx_tup_read FROM pg_stat_user_indexes
        WHERE schemaname = $1 AND idx_tup_read > 8 * greatest(idx_scan, 100)";
    assert_eq!(app.query_scalar::<String, _>(sql, &[&name]).await.unwrap(), [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn plpgsql_check_finds_nothing() {
    tools::debian(&["postgresql-15-plpgsql-check"]).unwrap();
    let schema = Schema::new();
    Node::open(&schema.url().await).await;
    let sql = format!(
        "CREATE EXTENSION plpgsql_check;
        SELECT p.proname || ': ' || finding FROM pg_proc p JOIN pg_language l ON l.oid = p.prolang,
            plpgsql_check_function(p.oid, fatal_errors => false, extra_warnings => false) finding
        WHERE p.pronamespace = '{}'::regnamespace AND l.lanname = 'plpgsql'",
        schema.name
    );
    assert_eq!(Postgres::sql(&DATABASE_URL, &sql).unwrap(), "");
}
