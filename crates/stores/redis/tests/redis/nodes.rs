//! Several nodes on one store.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use laterq_core::*;
use laterq_services::redis::{Cluster, Server};
use laterq_services::{Laterq, tools};

use crate::support::*;

const SERVERS: [&str; 2] = ["REDIS_URL", "REDIS_CLUSTER_URL"];

#[tokio::test]
#[ignore = "needs Redis and a Redis cluster"]
async fn a_publish_and_a_move_of_the_clock_reach_the_other_node() {
    for data in SERVERS.map(Data::on) {
        let (first, second) = (data.open(true).await, data.open(true).await);
        let mut wakes = Wakes::of(&second);
        let drafts: Vec<_> =
            (1..9).map(|n| draft(&first, "", Some(&n.to_string()), DAY_MS - n * HOUR_MS)).collect();
        for message in &drafts {
            first.publish(TOPIC, vec![message.clone()], true).await.unwrap();
            wakes.expect(Wake::Receive { topic: TOPIC, group: None, at: message.due_at }).await;
        }
        advance(&first, DAY_MS).await;
        eventually("the clocks agree", async || {
            (second.now().millis() > drafts[0].due_at).then_some(())
        })
        .await;
        wakes.expect(Wake::Everything).await;
        assert_eq!(receive_all(&second).await.len(), drafts.len());
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_node_that_has_not_heard_of_a_move_of_the_clock_ends_no_lease() {
    let data = Data::on("REDIS_URL");
    let first = data.open(true).await;
    first
        .put_group(TOPIC, GROUP, GroupSettings { lease_ms: HOUR_MS, ..Default::default() })
        .await
        .unwrap();
    publish_numbered(&first, 1, 0).await;
    // Its runtime, and so its following of the clock, stands still between its calls.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let second = on(&runtime, data.open(true));
    advance(&first, DAY_MS).await;
    receive_all(&first).await;
    let received = on(&runtime, second.receive(TOPIC, GROUP, Receive::up_to(1)));
    runtime.shutdown_background();
    assert_eq!(received.unwrap().deliveries.len(), 0);
    assert_eq!(first.topic(TOPIC).await.unwrap().groups[0].counts.leased, 1);
}

fn on<T: Send>(runtime: &tokio::runtime::Runtime, work: impl Future<Output = T> + Send) -> T {
    std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join().unwrap())
}

#[tokio::test]
#[ignore = "needs Redis and a Redis cluster"]
async fn the_rate_holds_across_nodes_and_shards() {
    for data in SERVERS.map(Data::on) {
        let nodes = [data.open(true).await, data.open(true).await, data.open(true).await];
        let settings = GroupSettings { rate: Some(1.001 / 3_600.0), ..GroupSettings::default() };
        nodes[0].put_group(TOPIC, GROUP, settings).await.unwrap();
        publish_numbered(&nodes[0], 50, 0).await;
        for _ in 0..3 {
            let deliveries = join_all(nodes.iter().map(receive_all)).await.concat();
            assert_eq!(deliveries.len(), 1);
            settle_all(&nodes[1], &deliveries, &Settlement::Ack).await;
            let hour_on = nodes[0].move_clock(ClockMove::Advance { by_ms: HOUR_MS }).await.unwrap();
            let agree = async || nodes.iter().all(|node| node.now() >= hour_on).then_some(());
            eventually("the clocks agree", agree).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs a Redis cluster and the laterq binary"]
async fn nodes_with_skewed_clocks_are_never_early_and_tick_a_schedule_once() {
    use laterq_client::{Message, Missed, Receive, Schedule};
    tools::debian(&["libfaketime"]).unwrap();
    let files =
        tools::output(std::process::Command::new("dpkg").args(["-L", "libfaketime"])).unwrap();
    let library = files.lines().find(|file| file.ends_with("/libfaketimeMT.so.1")).unwrap();
    let data = Data::on("REDIS_CLUSTER_URL");
    let nodes = ["+3h", "-3h"].map(|skew| {
        let mut command = Laterq::command().unwrap();
        command.env("LD_PRELOAD", library).env("FAKETIME", skew).env("DONT_FAKE_MONOTONIC", "1");
        Laterq::with_command(command, "", &["--store", &data.url]).unwrap()
    });
    let [ahead, behind] = nodes.each_ref().map(|node| client(node).topic(TOPIC));
    let real_now = || laterq_faults::SystemClock.now().millis();
    let take_one = async |topic: &laterq_client::Topic| {
        let (group, request) = (topic.group(GROUP), Receive::default().wait("60s").lease("1h"));
        group.receive(request).await.unwrap().pop().expect("a delivery")
    };

    for (producer, consumer) in [(&ahead, &behind), (&behind, &ahead)] {
        let before = real_now();
        let (delivery, sent) =
            tokio::join!(take_one(consumer), producer.send(Message::text("").delay("500ms")));
        assert_eq!(delivery.id, sent.unwrap().id);
        // A node's estimate of the store's time may lag by the way back of one reply.
        assert!(
            (before..=real_now()).contains(&delivery.due_at.as_millis()),
            "{delivery:?} from {before}"
        );
    }

    for topic in [&ahead, &behind] {
        let schedule = Schedule::every("1s")
            .message(Message::text("tick").key("K"))
            .count(3)
            .missed(Missed::All);
        topic.put_schedule("thrice", schedule).await.unwrap();
    }
    let mut due_times = Vec::new();
    for topic in [&ahead, &behind, &ahead] {
        due_times.push(take_one(topic).await.due_at.as_millis());
    }
    assert_eq!([due_times[1] - due_times[0], due_times[2] - due_times[1]], [1_000; 2]);
    assert_eq!(behind.group(GROUP).info().await.unwrap().ready, 0);
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_node_finishes_what_another_could_not_bring_to_the_shards() {
    let server = Server::start("user cut on nopass ~laterq:{catalog}:* &* +@all").unwrap();
    let url = format!("{}?shards=4&timeout=2m", server.url());
    let sound = open(&url, false).await.unwrap();
    let cut_off = open(&url.replace("://", "://cut:any@"), false).await.unwrap();
    sound.put_group(TOPIC, GROUP, GroupSettings::default()).await.unwrap();
    sound.steer_group(TOPIC, GROUP, Steer::Pause).await.unwrap();

    let ticks = ["a", "b", "c"].map(|key| draft(&sound, key, Some(key), 0)).to_vec();
    let saved = cut_off.save_schedule(unsaved(TOPIC, "daily"), ticks).await;
    let resumed = cut_off.steer_group(TOPIC, GROUP, Steer::Resume).await;
    assert_eq!([saved.unwrap_err().kind, resumed.unwrap_err().kind], [ErrorKind::Unavailable; 2]);
    assert_eq!(receive_all(&sound).await, []);

    let rival = open(&url, false).await.unwrap();
    let deliveries = eventually("the group is resumed", async || {
        tokio::join!(finish_upkeep(&sound), finish_upkeep(&rival));
        Some(receive_all(&sound).await).filter(|deliveries| !deliveries.is_empty())
    })
    .await;
    let mut ticks = texts(&deliveries);
    ticks.sort_unstable();
    assert_eq!(ticks, ["a", "b", "c"]);
}

#[tokio::test]
#[ignore = "needs a Redis cluster"]
async fn one_hot_topic_loads_every_primary_alike() {
    const MESSAGES: usize = 6_000;
    let cluster = Cluster::start(0, "").unwrap();
    let store = open(&format!("{}?timeout=2m", cluster.url()), false).await.unwrap();
    publish_numbered(&store, MESSAGES, 0).await;
    let deliveries = receive_all(&store).await;
    settle_all(&store, &deliveries, &Settlement::Ack).await;
    assert_eq!(deliveries.len(), MESSAGES);

    println!("primary  messages  scripts  bytes in  bytes out");
    for (number, server) in cluster.servers.iter().enumerate() {
        let keys = server.command("KEYS *:orders:messages").unwrap();
        let held = keys.lines().map(|key| server.command(&format!("HLEN {key}")).unwrap());
        let messages: usize = held.map(|count| count.parse::<usize>().unwrap()).sum();
        let info = server.command("INFO stats commandstats").unwrap();
        let info: BTreeMap<_, _> = info.lines().filter_map(|line| line.split_once(':')).collect();
        let scripts = info["cmdstat_evalsha"].split(['=', ',']).nth(1).unwrap();
        let (bytes_in, bytes_out) = (info["total_net_input_bytes"], info["total_net_output_bytes"]);
        println!("{number:>7}{messages:>10}{scripts:>9}{bytes_in:>10}{bytes_out:>11}");
        assert!(messages.abs_diff(MESSAGES / 3) < MESSAGES / 30, "{messages} on primary {number}");
    }
}
