//! Carrying out a follower's call.

use bytes::Bytes;
use laterq_core::{Result, Store};

use crate::copies::Copies;
use crate::leader::Turn;
use crate::wire::{decode, encode, not_understood};

/// `None` if the call needs a `turn`, and has none.
pub(crate) async fn answer(
    turn: Option<&Turn>,
    copies: &Copies,
    method: &str,
    arguments: &[u8],
) -> Result<Option<Bytes>> {
    /// Each line names the arguments, and then makes the call, from which their types follow.
    macro_rules! methods {
        ($($arguments:pat => $target:ident.$name:ident $passed:tt;)*) => {
            $(if method == stringify!($name) {
                let $arguments = decode(arguments)?;
                return Ok(Some(encode(&$target.$name $passed.await?)));
            })*
        };
    }
    // Files that are open need no lead, and a long copy should outlast a lapse of it.
    methods! {
        (file,) => copies.read_file(file);
        (file,) => copies.close_file(file);
    }
    let Some(Turn { store, .. }) = turn else { return Ok(None) };
    methods! {
        (change,) => store.move_clock(change);
        (topic, messages, create) => store.publish(topic, messages, create);
        (topic, id) => store.message(topic, id);
        (topic, filter, page) => store.messages(topic, &filter, &page);
        (topic, selection, action, by) => store.change(topic, &selection, action, by);
        (topic, group, request) => store.receive(topic, group, request);
        (topic, group, receipts, how, by) => store.settle_by(topic, group, receipts, &how, by);
        (topic, group, page) => store.tenants(topic, group, &page);
        (topic, group, filter, page) => store.dead_letters(topic, group, &filter, &page);
        (topic, group, which, how, by) => store.resolve_dead_by(topic, group, &which, how, by);
        (topic, group, expected, new) => store.put_group_if(topic, group, &expected, new);
        (topic, group) => store.group(topic, group);
        (topic, group, steer) => store.steer_group(topic, group, steer);
        (topic, group, expected) => store.delete_group_if(topic, group, &expected);
        (topic, expected, settings) => store.put_topic_if(topic, &expected, settings);
        (topic,) => store.topic(topic);
        (page,) => store.topics(&page);
        (topic, expected) => store.delete_topic_if(topic, &expected);
        (topic, buckets) => store.forecast(topic, buckets);
        (schedule, ticks) => store.save_schedule(schedule, ticks);
        (topic, name) => store.schedule(topic, name);
        (topic, page) => store.schedules(topic, &page);
        (topic, name, revision) => store.delete_schedule_if(topic, name, &revision);
        (limit,) => store.due_schedules(limit);
        (topic, name) => store.checkpoint(topic, name);
        (topic, name, checkpoint, steps) => store.save_checkpoint(topic, name, checkpoint, steps);
        (topic, page) => store.dump(topic, &page);
        (topic, items) => store.restore(topic, items);
        () => store.upkeep();
        () => copies.begin_copy(store);
    }
    if method == "ping" { Ok(Some(encode(&()))) } else { Err(not_understood()) }
}
