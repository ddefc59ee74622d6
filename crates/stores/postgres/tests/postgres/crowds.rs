//! Work that goes in steps, and the memory that large calls leave behind.

use laterq_core::*;

use crate::support::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_key_with_more_messages_than_one_step_takes_is_changed_whole() {
    let schema = Schema::new();
    let node = Node::open(&schema.url().await).await;
    let store = &node.store;
    for (delay_ms, count) in [(0, 10_100), (HOUR, 10_200)] {
        store.publish(TOPIC, vec![node.draft("K", delay_ms); count], true).await.unwrap();
    }
    let later = store.now().after(2 * HOUR);
    let moved = store.reschedule(TOPIC, &by_key("K"), later).await.unwrap();
    assert_eq!((moved.changed, moved.too_late), (10_200, 10_100));
    let filter = MessageFilter { from: Some(HOUR), until: Some(later), ..Default::default() };
    let filter = MessageFilter { state: Some(MessageState::Scheduled), ..filter };
    assert_eq!(store.messages(TOPIC, &filter, &PageRequest::first(1)).await.unwrap().items, []);

    let removed = store.cancel(TOPIC, &by_key("K"), true).await.unwrap();
    assert_eq!((removed.changed, removed.too_late), (10_200, 10_100));
    node.advance(3 * HOUR).await;
    assert_eq!(node.drain().await, []);
    let info = store.topic(TOPIC).await.unwrap();
    assert_eq!((info.scheduled, info.groups[0].counts), (0, GroupCounts::default()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_is_closed_once_its_buffers_are_too_large_to_keep() {
    let (schema, admin) = (Schema::new(), connect(&DATABASE_URL).await);
    let url = format!("{}&application_name={}", schema.url().await, schema.name);
    let node = Node::open(&url).await;
    let sql = "SELECT count(*) FROM pg_stat_activity
        WHERE application_name = $1 AND query LIKE '%publish_drafts%'";
    let kept = async || admin.query_one_scalar::<i64, _>(sql, &[&schema.name]).await.unwrap();
    let mut large = node.draft("K", HOUR);
    large.content.body = Body::text("x".repeat(4 << 20));
    node.store.publish(TOPIC, vec![large.clone()], true).await.unwrap();
    assert_eq!(kept().await, 1);
    node.store.publish(TOPIC, vec![large; 5], true).await.unwrap();
    eventually(async || kept().await == 0).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn large_schedules_that_are_due_come_a_few_at_a_time() {
    let schema = Schema::new();
    let store = Node::open(&schema.url().await).await.store;
    for name in ["a", "b", "c"] {
        let (topic, name, state) = (TOPIC.into(), name.into(), vec![0; 3 << 20].into());
        let new =
            StoredSchedule { topic, name, revision: 0, next_at: Some(7), valid_from: 0, state };
        assert_eq!(store.save_schedule(new, vec![]).await, Ok(true));
    }
    let due = store.due_schedules(100).await.unwrap();
    assert_eq!((due.schedules.len(), due.next_at), (2, Some(7)));
}
