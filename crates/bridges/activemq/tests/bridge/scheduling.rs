//! The `AMQ_SCHEDULED_*` properties.

use laterq_bridge_conformance::{Client, Config, Letter, eventually, now};
use laterq_core::{HOUR_MS, MINUTE_MS, MessageState, Millis};
use laterq_relay::header;

use crate::Scene;

const PERIOD: &str = "AMQ_SCHEDULED_PERIOD";
const REPEAT: &str = "AMQ_SCHEDULED_REPEAT";
const CRON: &str = "AMQ_SCHEDULED_CRON";
const EACH_MINUTE: &str = "* * * * *";

pub async fn repeats_keep_their_period_and_are_cancelled_together(
    client: &Client,
    config: &Config,
) {
    let mut scene = Scene::start(client, config).await;
    let repeating = |body, period| Letter::new(body).header(PERIOD, period).header(REPEAT, "2");
    let sent_at = now();
    let letters = [
        repeating("cancelled", "3600000").header(header::KEY, "A-1"),
        Letter::new("").header("jms.kind", "text").header(header::CANCEL, "A-1"),
        repeating("thrice", "400").delay_ms(700),
    ];
    scene.send(letters).await;

    let mut due_times = Vec::new();
    for wait_ms in [700, 1_100, 1_500] {
        let (body, at, due_at) = take(&mut scene).await;
        assert_eq!((&*body, at >= sent_at + wait_ms), ("thrice", true));
        due_times.push(due_at);
    }
    assert_eq!([due_times[1] - due_times[0], due_times[2] - due_times[1]], [400, 400]);
    let states: Vec<_> = scene.node.stored(3).await.iter().map(|it| it.state).collect();
    assert_eq!(states, [MessageState::Due; 3]);
    scene.node.stop().await;
}

pub async fn no_timestamp_shortens_a_delay(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, config).await;
    let (sent_at, event_time) = (now(), (now() - HOUR_MS).to_string());
    scene.send([Letter::new("property").header("timestamp", &event_time).delay_ms(500)]).await;
    let arrived = scene.inbox.take().await;
    assert!(arrived.at >= sent_at + 500);
    assert_eq!(arrived.headers["original_timestamp"], event_time);

    let sent_at = now();
    scene.send([Letter::new("slow").header("jms.commitAfter", "1000").delay_ms(500)]).await;
    assert!(scene.inbox.take().await.at >= sent_at + 1_500);
    scene.node.stop().await;
}

pub async fn cron_ticks_until_it_is_cancelled(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, &config.clone().with("time_zone", "Asia/Shanghai")).await;
    let cron = |key, cron| Letter::new(key).header(header::KEY, key).header(CRON, cron);
    let ticking =
        cron("ticking", EACH_MINUTE).header("jms.kind", "bytes").header("jms.type", "tick");
    scene.send([cron("never", "0 0 31 4 *"), cron("quarterly", "0 9 1 */3 *"), ticking]).await;

    for _ in 0..2 {
        next_minute(&scene, "activemq.ticking").await;
        let tick = scene.inbox.take().await;
        let values = ["jms.kind", "jms.type", header::KEY].map(|name| &*tick.headers[name]);
        assert_eq!((values, tick.headers.get(CRON)), (["bytes", "tick", "ticking"], None));
    }
    let refused = scene.dead_letters().await.take().await;
    assert!(refused.headers[header::ERROR].starts_with(CRON), "{refused:?}");

    scene
        .send([Letter::new("stop").header(header::CANCEL, "ticking"), cron("last", EACH_MINUTE)])
        .await;
    next_minute(&scene, "activemq.last").await;
    let schedules = scene.node.own_topic().schedules(laterq_core::PageRequest::first(9)).await;
    let [last, quarterly] = schedules.unwrap().items.try_into().unwrap();
    assert_eq!([last.name, quarterly.name], ["activemq.last", "activemq.quarterly"]);
    // To ActiveMQ a step keeps its multiples.
    let mut ticks: Vec<_> = quarterly.upcoming[..4]
        .iter()
        .map(|&it| laterq_core::format_time(it)[5..16].to_owned())
        .collect();
    ticks.sort();
    assert_eq!(ticks, ["03-01T01:00", "06-01T01:00", "09-01T01:00", "12-01T01:00"]);
    scene.node.stop().await;
}

pub async fn each_cron_tick_starts_a_series(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, config).await;
    let series = Letter::new("series").header(header::KEY, "series").header(CRON, EACH_MINUTE);
    scene.send([series.delay_ms(300).header(PERIOD, "7").header(REPEAT, "2")]).await;

    for _ in 0..2 {
        next_minute(&scene, "activemq.series").await;
        let mut due_times = Vec::new();
        for _ in 0..3 {
            due_times.push(take(&mut scene).await.2);
        }
        assert_eq!([due_times[1] - due_times[0], due_times[2] - due_times[1]], [7, 7]);
    }
    scene.node.stop().await;
}

pub async fn an_endless_repeat_is_a_schedule(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, config).await;
    scene
        .send([Letter::new("again")
            .header(PERIOD, "250")
            .header(&format!("unchecked.{REPEAT}"), "-1")])
        .await;
    let (first, second) = (take(&mut scene).await.2, take(&mut scene).await.2);
    assert!(second > first && (second - first) % 250 == 0, "{first}, {second}");
    scene.node.stop().await;
}

/// Once the schedule exists, moves the clock to just past its next tick.
async fn next_minute(Scene { node, .. }: &Scene<'_>, schedule: &str) {
    let find = || async { node.own_topic().schedule(schedule).await.ok() };
    eventually("the schedule", find).await;
    node.advance(&format!("{}ms", MINUTE_MS - node.engine.now().millis() % MINUTE_MS)).await;
}

/// The next body, when it arrived and when it was due. No scheduling property is left on it.
async fn take(scene: &mut Scene<'_>) -> (String, Millis, Millis) {
    let arrived = scene.inbox.take().await;
    assert!(!arrived.headers.keys().any(|name| name.starts_with("AMQ_")), "{arrived:?}");
    let stored = scene.node.own_topic().message(&arrived.headers[header::ID]).await;
    let due_at = stored.unwrap().message.due_at;
    assert!(scene.node.engine.now().millis() >= due_at);
    (arrived.text(), arrived.at, due_at)
}
