//! The `AMQ_SCHEDULED_*` properties.

use laterq_bridge_conformance::{Client, Config, Letter, now};
use laterq_core::{MessageState, Millis};
use laterq_relay::header;

use crate::Scene;

const PERIOD: &str = "AMQ_SCHEDULED_PERIOD";
const REPEAT: &str = "AMQ_SCHEDULED_REPEAT";
const CRON: &str = "AMQ_SCHEDULED_CRON";
/// The five fields that the JMS client allows tick only once a minute.
const CRON_WITH_SECONDS: &str = "unchecked.AMQ_SCHEDULED_CRON";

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

pub async fn cron_ticks_until_it_is_cancelled(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, &config.clone().with("time_zone", "Asia/Shanghai")).await;
    let keyed = |key| Letter::new(key).header(header::KEY, key);
    let cron = |key, cron| keyed(key).header(CRON, cron);
    let each_second = |key| keyed(key).header(CRON_WITH_SECONDS, "* * * * * *");
    let ticking = each_second("ticking").header("jms.kind", "bytes").header("jms.type", "tick");
    scene.send([cron("never", "0 0 31 4 *"), cron("yearly", "30 9 1 7 *"), ticking]).await;

    for _ in 0..2 {
        let tick = scene.inbox.take().await;
        let values = ["jms.kind", "jms.type", header::KEY].map(|name| &*tick.headers[name]);
        assert_eq!((values, tick.headers.get(CRON)), (["bytes", "tick", "ticking"], None));
    }
    let refused = scene.dead_letters().await.take().await;
    assert!(refused.headers[header::ERROR].contains("never fires"), "{refused:?}");

    scene.send([Letter::new("stop").header(header::CANCEL, "ticking"), each_second("last")]).await;
    while scene.inbox.take().await.text() != "last" {}
    let schedules = scene.node.engine.schedules(&scene.node.topic, Default::default()).await;
    let [last, yearly] = schedules.unwrap().schedules.try_into().unwrap();
    assert_eq!([last.name, yearly.name], ["activemq.last", "activemq.yearly"]);
    assert!(yearly.upcoming[0].to_string().ends_with("-07-01T01:30:00.000Z"));
    scene.node.stop().await;
}

pub async fn each_cron_tick_starts_a_series(client: &Client, config: &Config) {
    let mut scene = Scene::start(client, config).await;
    let series = Letter::new("series").header(CRON_WITH_SECONDS, "*/2 * * * * *").delay_ms(300);
    scene.send([series.header(PERIOD, "7").header(REPEAT, "2")]).await;

    for _ in 0..2 {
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

/// The next body, when it arrived and when it was due. No scheduling property is left on it.
async fn take(scene: &mut Scene<'_>) -> (String, Millis, Millis) {
    let arrived = scene.inbox.take().await;
    assert!(!arrived.headers.keys().any(|name| name.starts_with("AMQ_")), "{arrived:?}");
    let stored = scene.node.engine.message(&scene.node.topic, &arrived.headers[header::ID]).await;
    let due_at = stored.unwrap().message.due_at;
    assert!(arrived.at >= due_at);
    (arrived.text(), arrived.at, due_at)
}
