//! Saves of a checkpoint that take more than one script.

use futures_util::future::join_all;
use laterq_core::*;
use laterq_redis::RedisStore;
use laterq_services::redis::Server;

use crate::support::*;

const NAME: &str = "bridge";

#[tokio::test]
#[ignore = "needs Redis"]
async fn a_save_that_its_node_cannot_finish_takes_effect_once_and_in_order() {
    let server = Server::start("").unwrap();
    let url = format!("{}?shards=4&timeout=2m", server.url());
    let sound = open(&url, true).await.unwrap();
    sound.put_topic(TOPIC, TopicSettings::default()).await.unwrap();
    sound.save_checkpoint(TOPIC, NAME, Checkpoint::default(), vec![]).await.unwrap();
    let states = server.command("KEYS *:orders:state").unwrap();
    let is_home = |key: &&str| server.command(&format!("HEXISTS {key} c{NAME}")).unwrap() == "1";
    let home = states.lines().find(is_home).unwrap().replace("orders:state", "*");
    server
        .command(&format!("ACL SETUSER cut on nopass ~laterq:{{catalog}}:* ~{home} &* +@all"))
        .unwrap();
    let cut_off = open(&url.replace("://", "://cut:any@"), true).await.unwrap();

    let keys: Vec<_> = (0..40).map(|number| number.to_string()).collect();
    let save = async |store: &RedisStore, revision: u64| {
        let text = revision.to_string();
        let steps = vec![
            Step::Cancel(Selection { by: SelectBy::Keys(keys.clone()), tag: None }),
            Step::Publish(keys.iter().map(|key| draft(store, &text, Some(key), DAY_MS)).collect()),
        ];
        store.save_checkpoint(TOPIC, NAME, Checkpoint { revision, state: text.into() }, steps).await
    };
    let assert_scheduled = async |text: &str| {
        let listed = sound.messages(TOPIC, &Default::default(), &PageRequest::first(99)).await;
        let bodies = listed.unwrap().items.into_iter().map(|it| it.message.content.body.bytes);
        assert_eq!(bodies.collect::<Vec<_>>(), [text; 40]);
    };
    let cut_save = async |revision| {
        assert_eq!(save(&cut_off, revision).await.unwrap_err().kind, ErrorKind::Unavailable);
    };

    // Those who read the checkpoint finish the save, as does the next save, and so does upkeep.
    cut_save(1).await;
    for read in join_all((0..4).map(|_| sound.checkpoint(TOPIC, NAME))).await {
        assert_eq!(read, Ok(Checkpoint { revision: 2, state: "1".into() }));
    }
    assert_scheduled("1").await;
    cut_save(2).await;
    assert_eq!(save(&sound, 2).await.unwrap_err().kind, ErrorKind::Stale);
    assert_eq!(save(&sound, 3).await, Ok(Applied { published: 40, cancelled: 40 }));
    assert_scheduled("3").await;
    cut_save(4).await;
    advance(&sound, MINUTE_MS).await;
    finish_upkeep(&sound).await;
    assert_scheduled("4").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn steps_on_a_key_with_very_many_messages_keep_their_order() {
    let data = Data::on("REDIS_URL");
    let store = data.open(false).await;
    let hot = |if_exists| NewMessage { if_exists, ..draft(&store, "", Some("hot"), DAY_MS) };
    let rounds = [
        (Step::Cancel(by_key("hot")), Applied { published: 2, cancelled: 4_501 }, 1),
        (Step::Publish(vec![hot(IfExists::Replace)]), Applied { published: 3, cancelled: 0 }, 2),
    ];
    for (revision, (step, applied, left)) in (0..).zip(rounds) {
        store.publish(TOPIC, vec![hot(IfExists::Add); 4_500], true).await.unwrap();
        let add = Step::Publish(vec![hot(IfExists::Add)]);
        let checkpoint = Checkpoint { revision, ..Checkpoint::default() };
        let saved = store.save_checkpoint(TOPIC, NAME, checkpoint, vec![add.clone(), step, add]);
        assert_eq!(saved.await, Ok(applied));
        assert_eq!(store.topic(TOPIC).await.unwrap().scheduled, left);
    }
}
