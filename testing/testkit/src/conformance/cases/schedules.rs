//! Stored schedules and their compare-and-set.

use laterq_core::*;

use crate::conformance::rig::*;

pub async fn a_first_save_creates_the_schedule_and_its_topic(rig: &Rig) {
    let new = StoredSchedule { topic: "new".into(), ..unsaved("daily", Some(rig.now() + DAY)) };
    assert!(rig.store().save_schedule(new.clone(), vec![]).await.unwrap());
    rig.crash().await;
    let stored = rig.store().schedule("new", "daily").await.unwrap();
    assert_ne!(stored.revision, 0);
    assert_eq!(StoredSchedule { revision: 0, ..stored }, new);
    assert_eq!(rig.store().topic("new").await.unwrap().settings, rig.store().topic_defaults());
    assert_not_found(rig.store().schedule(TOPIC, "daily").await);
}

pub async fn ticks_are_published_only_with_the_current_revision(rig: &Rig) {
    let group = rig.workers().await;
    let first = saved(rig, unsaved("daily", None)).await;
    let second = StoredSchedule { state: "second".into(), ..first.clone() };
    let ticks = vec![rig.draft("a", -HOUR), rig.draft("b", 0).key("K")];
    assert!(rig.store().save_schedule(second, ticks).await.unwrap());
    rig.crash().await;
    for stale in [first, unsaved("daily", None)] {
        assert!(!rig.store().save_schedule(stale, vec![rig.draft("lost", 0)]).await.unwrap());
    }
    assert_eq!(rig.store().schedule(TOPIC, "daily").await.unwrap().state, "second");
    assert_eq!(rig.listed_texts(with_key("K")).await, ["b"]);
    assert_eq!(group.drain().await, ["a", "b"]);
}

pub async fn a_revision_is_never_used_twice_for_one_name(rig: &Rig) {
    let mut revisions = Vec::new();
    for round in 0..6 {
        let first = saved(rig, unsaved("daily", None)).await;
        for revision in [first.revision, saved(rig, first).await.revision] {
            assert!(!revisions.contains(&revision), "revision {revision} came twice");
            revisions.push(revision);
        }
        match round % 2 {
            0 => rig.store().delete_schedule(TOPIC, "daily").await.unwrap(),
            _ => rig.store().delete_topic(TOPIC).await.unwrap(),
        }
        if round >= 2 {
            rig.restart().await;
        }
    }
}

pub async fn a_tick_does_not_bring_back_what_was_deleted(rig: &Rig) {
    let store = rig.store();
    let daily = saved(rig, unsaved("daily", Some(rig.now()))).await;
    let hourly = saved(rig, unsaved("hourly", Some(rig.now()))).await;
    store.delete_schedule(TOPIC, "daily").await.unwrap();
    assert_not_found(store.delete_schedule(TOPIC, "daily").await);
    assert!(!store.save_schedule(daily, vec![rig.draft("", 0)]).await.unwrap());
    assert_eq!(rig.list(everything()).await, []);

    store.delete_topic(TOPIC).await.unwrap();
    match store.save_schedule(hourly, vec![rig.draft("", 0)]).await {
        Ok(saved) => assert!(!saved),
        failed => assert_not_found(failed),
    }
    assert_not_found(store.topic(TOPIC).await);
    assert_eq!(store.due_schedules(10).await.unwrap(), DueSchedules::default());
}

pub async fn a_topic_lists_its_own_by_name(rig: &Rig) {
    for name in ["b", "a.1", "C", "a", "gone"] {
        saved(rig, unsaved(name, None)).await;
    }
    saved(rig, StoredSchedule { topic: format!("{TOPIC}2"), ..unsaved("other", None) }).await;
    rig.store().delete_schedule(TOPIC, "gone").await.unwrap();
    rig.crash().await;
    let listed = all_pages(2, async |page| rig.store().schedules(TOPIC, page).await).await;
    assert_eq!(names(listed.unwrap()), ["C", "a", "a.1", "b"]);
}

pub async fn due_schedules_come_from_all_topics_up_to_the_limit(rig: &Rig) {
    let (now, due) = (rig.now(), async |limit| rig.store().due_schedules(limit).await.unwrap());
    saved(rig, unsaved("ended", None)).await;
    assert_eq!(due(10).await, DueSchedules::default());
    saved(rig, unsaved("far", Some(now + AGES))).await;
    saved(rig, StoredSchedule { topic: "other".into(), ..unsaved("b", Some(now + 2 * HOUR)) })
        .await;
    let a = saved(rig, unsaved("a", Some(now + HOUR))).await;
    rig.restart().await;
    assert_eq!(due(10).await, DueSchedules { schedules: vec![], next_at: Some(now + HOUR) });
    rig.advance(HOUR).await;
    assert_eq!(only(due(10).await.schedules), a);
    rig.advance(HOUR).await;
    assert_eq!((due(1).await.schedules.len(), due(10).await.schedules.len()), (1, 2));
    saved(rig, StoredSchedule { next_at: Some(now + DAY), ..a }).await;
    assert_eq!(names(due(10).await.schedules), ["b"]);
}

pub async fn a_schedule_is_due_once_the_clock_is_before_its_validity(rig: &Rig) {
    let due = async || rig.store().due_schedules(10).await.unwrap().schedules;
    rig.advance(30 * DAY).await;
    let valid_from = rig.now();
    saved(rig, StoredSchedule { valid_from, ..unsaved("daily", Some(valid_from + DAY)) }).await;
    assert_eq!(due().await, []);
    rig.put_clock_back(30 * DAY).await;
    let (stored, now) = (only(due().await), rig.now());
    saved(rig, StoredSchedule { valid_from: now, next_at: Some(now + DAY), ..stored }).await;
    assert_eq!(due().await, []);
}

pub(super) fn unsaved(name: &str, next_at: Option<Millis>) -> StoredSchedule {
    let (topic, name, state) = (TOPIC.to_owned(), name.to_owned(), vec![0, 255, b'{'].into());
    StoredSchedule { topic, name, revision: 0, next_at, valid_from: 0, state }
}

pub(super) async fn saved(rig: &Rig, schedule: StoredSchedule) -> StoredSchedule {
    assert!(rig.store().save_schedule(schedule.clone(), vec![]).await.unwrap());
    rig.store().schedule(&schedule.topic, &schedule.name).await.unwrap()
}

fn names(schedules: Vec<StoredSchedule>) -> Vec<String> {
    schedules.into_iter().map(|schedule| schedule.name).collect()
}
