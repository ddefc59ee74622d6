//! Moving scheduled messages between the embedded store and Redis.

use std::process::Command;

use laterq_core::*;
use laterq_services::{Laterq, tools};
use laterq_testkit::all_pages;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis, a Redis cluster and the laterq binary"]
async fn export_piped_to_import_keeps_contents_and_due_times() {
    let [source, destination] = ["REDIS_CLUSTER_URL", "REDIS_URL"].map(Data::on);
    let store = source.open(false).await;
    let drafts = (0..1_300).map(|number| {
        let text = number.to_string().repeat(if number % 400 == 1 { 5_000 } else { 1 });
        let mut message = draft(&store, &text, Some(&format!("订单-{number}")), 0);
        message.content.headers = vec![("n".into(), number.to_string())];
        message.due_at += HOUR_MS + number * 7_919 % 1_300 * (DAY_MS + 1);
        NewMessage { expires_after_ms: Some(MINUTE_MS), ..message }
    });
    store.publish(TOPIC, drafts.collect(), true).await.unwrap();

    let on_redis = |data: &Data| Laterq::start(&["--store", &data.url]).unwrap();
    let stops = [on_redis(&source), Laterq::start(&[]).unwrap(), on_redis(&destination)];
    let pipe = r#""$0" export orders --url "$1" | "$0" import orders - --url "$2""#;
    for [from, to] in stops.array_windows() {
        let mut shell = Command::new("sh");
        shell.args(["-c", pipe]).arg(Laterq::binary().unwrap()).args([from.url(), to.url()]);
        tools::output(shell.env_clear().env("PATH", "/usr/bin:/bin")).unwrap();
    }

    let (sent, arrived) = (scheduled(&source).await, scheduled(&destination).await);
    assert_eq!((sent.len(), arrived.len()), (1_300, 1_300));
    assert!(sent == arrived, "the messages differ");
}

async fn scheduled(data: &Data) -> Vec<(Content, Millis, Option<i64>)> {
    let (store, filter) = (data.open(false).await, MessageFilter::default());
    let listed = all_pages(500, async |page| store.messages(TOPIC, &filter, page).await).await;
    let messages = listed.unwrap().into_iter().map(|listed| listed.message);
    messages.map(|message| (message.content, message.due_at, message.expires_after_ms)).collect()
}
