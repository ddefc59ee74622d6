use futures_util::future::join_all;
use laterq_core::*;

use crate::conformance::rig::*;

const NAME: &str = "bridge";

pub async fn steps_apply_in_order_and_last_with_the_checkpoint(rig: &Rig) {
    let group = rig.workers().await;
    assert_eq!(read(rig).await, Checkpoint::default());
    let names: Vec<_> = (0..20).map(|number| format!("订单-{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let publish =
        |text| Step::Publish(names.iter().map(|key| rig.draft(text, HOUR).key(key)).collect());
    let steps = vec![
        publish("first"),
        Step::Cancel(keys(&names)),
        publish("second"),
        Step::Cancel(keys(&names[5..])),
    ];
    let applied = save(rig, 0, b"\0\xff", steps).await.unwrap();
    assert_eq!(applied, Applied { published: 40, cancelled: 35 });

    rig.crash().await;
    assert_eq!(read(rig).await, at(1, b"\0\xff"));
    assert_eq!(rig.store().checkpoint(TOPIC, "other").await, Ok(Checkpoint::default()));
    let once = NewMessage { dedup_id: Some("once".into()), ..rig.draft("third", 2 * HOUR) };
    let applied = save(rig, 1, b"", vec![Step::Publish(vec![once.clone(), once])]).await;
    assert_eq!(applied, Ok(Applied { published: 1, cancelled: 0 }));
    rig.advance(HOUR).await;
    assert_eq!(group.drain().await, ["second"; 5]);
}

pub async fn a_replaced_writer_changes_nothing(rig: &Rig) {
    rig.publish(rig.draft("kept", HOUR).key("K")).await;
    save(rig, 0, b"old", vec![]).await.unwrap();
    save(rig, 1, b"new", vec![]).await.unwrap();
    for revision in [0, 1, 3] {
        let steps = vec![Step::Cancel(keys(&["K"])), Step::Publish(vec![rig.draft("late", HOUR)])];
        assert_fails(save(rig, revision, b"late", steps).await, ErrorKind::Stale);
    }
    assert_eq!(read(rig).await, at(2, b"new"));
    assert_eq!(rig.listed_texts(everything()).await, ["kept"]);
}

pub async fn one_of_many_writers_wins(rig: &Rig) {
    for revision in 0..3 {
        let publish = || vec![Step::Publish(vec![rig.draft("a", HOUR)])];
        let saves = join_all((0..8).map(|_| save(rig, revision, b"x", publish()))).await;
        let (won, lost): (Vec<_>, Vec<_>) = saves.into_iter().partition(Result::is_ok);
        assert_eq!(won.len(), 1);
        lost.into_iter().for_each(|save| assert_fails(save, ErrorKind::Stale));
    }
    assert_eq!(rig.scheduled().await, 3);
}

pub async fn a_checkpoint_goes_with_its_topic(rig: &Rig) {
    save(rig, 0, b"x", vec![]).await.unwrap();
    rig.store().delete_topic(TOPIC).await.unwrap();
    assert_not_found(rig.store().checkpoint(TOPIC, NAME).await);
    assert_not_found(save(rig, 0, b"x", vec![]).await);
    rig.set_retention(DAY).await;
    assert_eq!(read(rig).await, Checkpoint::default());
}

fn at(revision: u64, state: &'static [u8]) -> Checkpoint {
    Checkpoint { revision, state: state.into() }
}

async fn read(rig: &Rig) -> Checkpoint {
    rig.store().checkpoint(TOPIC, NAME).await.unwrap()
}

async fn save(rig: &Rig, revision: u64, state: &'static [u8], steps: Vec<Step>) -> Result<Applied> {
    rig.store().save_checkpoint(TOPIC, NAME, at(revision, state), steps).await
}
