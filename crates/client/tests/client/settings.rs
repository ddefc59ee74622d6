use laterq_client::*;

use crate::{Broker, texts};

#[tokio::test]
async fn a_topic_is_declared_edited_listed_and_deleted() {
    let Broker { client, topic, .. } = &Broker::start().await;
    client.alive().await.unwrap();
    assert_eq!(client.ready().await.unwrap().store, "embedded");

    topic.put(TopicSettings::new().retention("7d")).await.unwrap();
    let edited = TopicSettings::from(topic.info().await.unwrap()).dedup_window("5m");
    topic.put(edited).await.unwrap();
    let listed = client.topics().all().await.unwrap();
    assert_eq!((listed[0].retention.as_str(), listed[0].dedup_window.as_str()), ("7d", "5m"));

    topic.delete().await.unwrap();
    assert!(topic.info().await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn every_group_setting_reaches_the_server() {
    let Broker { group, server, .. } = &Broker::start().await;
    let settings = GroupSettings::new()
        .start(Position::Now)
        .tags(["timeout"])
        .lease("1m")
        .max_attempts(3)
        .backoff(["2s", "1h"])
        .jitter(0.5)
        .ordered(true)
        .rate(2.5)
        .webhook(Webhook::new(server.url()).timeout("3s").concurrency(2));
    assert!(group.put(settings).await.unwrap().webhook.unwrap().secret.is_some());

    let info = group.info().await.unwrap();
    assert_eq!((info.start.as_str(), info.tags), ("now", Some(vec!["timeout".to_owned()])));
    assert_eq!((info.lease.as_str(), info.max_attempts), ("1m", 3));
    assert_eq!((info.backoff.join(","), info.jitter), ("2s,1h".to_owned(), 0.5));
    assert_eq!((info.ordered, info.rate), (true, Some(2.5)));
    let webhook = info.webhook.unwrap();
    assert_eq!((webhook.timeout.as_str(), webhook.concurrency, webhook.secret), ("3s", 2, None));

    group.delete().await.unwrap();
    assert!(group.info().await.unwrap_err().is_not_found());
}

#[tokio::test]
async fn a_schedule_ticks_until_it_is_deleted() {
    let Broker { client, topic, group, .. } = &Broker::start().await;
    client.set_clock("2030-01-01T00:00:00Z").await.unwrap();
    let daily = Schedule::cron("0 9 * * *").time_zone("Asia/Shanghai").missed(Missed::All);
    let stored = topic.put_schedule("report", daily.message(Message::text("tick"))).await.unwrap();
    assert_eq!(stored.upcoming[0].to_string(), "2030-01-01T01:00:00.000Z");

    client.advance_clock("1h").await.unwrap();
    assert_eq!(texts(&group.receive(Receive::new()).await.unwrap()), ["tick"]);
    assert_eq!(topic.schedule("report").await.unwrap().fired, 1);

    let twice = topic.put_schedule("twice", Schedule::every("1h").count(2)).await.unwrap();
    assert_eq!(twice.upcoming.len(), 2);
    let friday = Schedule::cron("0 0 9 ? * 6").cron_dialect(CronDialect::Quartz);
    let friday = topic.put_schedule("report", friday).await.unwrap();
    assert_eq!(friday.upcoming[0].to_string(), "2030-01-04T09:00:00.000Z");
    topic.delete_schedule("report").await.unwrap();
    let left = topic.schedules().all().await.unwrap();
    assert_eq!(left.iter().map(|schedule| &schedule.name).collect::<Vec<_>>(), ["twice"]);
}
