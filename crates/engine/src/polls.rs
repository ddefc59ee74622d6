//! The long polls that are waiting, in one queue per group.

use std::collections::HashMap;
use std::sync::Arc;

use laterq_core::Millis;
use parking_lot::Mutex;

use crate::alarm::Alarm;

/// Holds a group only while a poll waits on it.
#[derive(Default)]
pub(crate) struct Polls {
    topics: Mutex<HashMap<String, HashMap<String, Arc<Queue>>>>,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Held by the one poll that asks the store. Tokio's mutex is first come, first served.
    pub head: tokio::sync::Mutex<()>,
    pub alarm: Alarm,
}

/// A poll's membership of a queue.
pub(crate) struct Membership<'a> {
    polls: &'a Polls,
    topic: &'a str,
    group: &'a str,
    /// Taken on drop, so that references are counted under the lock.
    queue: Option<Arc<Queue>>,
}

impl Polls {
    pub fn join<'a>(&'a self, topic: &'a str, group: &'a str) -> Membership<'a> {
        let mut topics = self.topics.lock();
        let groups = topics.entry(topic.to_owned()).or_default();
        let queue = groups.entry(group.to_owned()).or_default().clone();
        Membership { polls: self, topic, group, queue: Some(queue) }
    }

    /// Has one group, or every group of the topic, ask again by `at`.
    pub fn wake(&self, topic: &str, group: Option<&str>, at: Millis) {
        let topics = self.topics.lock();
        let Some(groups) = topics.get(topic) else { return };
        match group {
            Some(group) => groups.get(group).into_iter().for_each(|queue| queue.alarm.ring_by(at)),
            None => groups.values().for_each(|queue| queue.alarm.ring_by(at)),
        }
    }

    pub fn wake_all(&self) {
        let topics = self.topics.lock();
        topics.values().flat_map(HashMap::values).for_each(|queue| queue.alarm.ring_now());
    }

    pub fn waiting(&self) -> usize {
        let topics = self.topics.lock();
        topics.values().flat_map(HashMap::values).map(|queue| Arc::strong_count(queue) - 1).sum()
    }
}

impl std::ops::Deref for Membership<'_> {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        self.queue.as_ref().expect("the queue is held until the membership is dropped")
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        let mut topics = self.polls.topics.lock();
        let was_last = self.queue.take().is_some_and(|queue| Arc::strong_count(&queue) == 2);
        if was_last && let Some(groups) = topics.get_mut(self.topic) {
            groups.remove(self.group);
            if groups.is_empty() {
                topics.remove(self.topic);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_forgotten_with_its_last_poll() {
        let polls = Polls::default();
        let (first, second, other) =
            (polls.join("t", "a"), polls.join("t", "a"), polls.join("t", "b"));
        assert!(std::ptr::eq(&*first, &*second));
        drop((first, other));
        assert_eq!((polls.waiting(), polls.topics.lock()["t"].len()), (1, 1));
        drop(second);
        assert!(polls.topics.lock().is_empty());
    }
}
