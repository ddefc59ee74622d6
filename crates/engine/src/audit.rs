//! The audit lines: one in the log for each administrative call, once it has ended.

use laterq_core::Result;

use crate::access::Caller;
use crate::handles::{Group, Topic};

/// What a call does, and on what. Its texts are written quoted and escaped, and none is a secret.
#[derive(Clone, Copy, Default)]
pub(crate) struct Audit<'a> {
    action: &'static str,
    by: Option<&'a str>,
    is_own: bool,
    topic: Option<&'a str>,
    group: Option<&'a str>,
    schedule: Option<&'a str>,
    selection: Option<&'a str>,
}

impl Caller {
    /// Of a call on the whole server.
    pub(crate) fn audit(&self, action: &'static str) -> Audit<'_> {
        Audit { action, by: self.name.as_deref(), ..Audit::default() }
    }
}

impl Topic<'_> {
    pub(crate) fn audit(&self, action: &'static str) -> Audit<'_> {
        let topic = Some(self.name());
        Audit { action, by: self.by(), is_own: self.is_own, topic, ..Audit::default() }
    }
}

impl Group<'_> {
    pub(crate) fn audit(&self, action: &'static str) -> Audit<'_> {
        Audit { group: Some(self.name()), ..self.topic.audit(action) }
    }
}

impl<'a> Audit<'a> {
    pub fn on_schedule(self, name: &'a str) -> Self {
        Self { schedule: Some(name), ..self }
    }

    /// Which messages the call takes.
    pub fn selecting(self, selection: &'a str) -> Self {
        Self { selection: Some(selection), ..self }
    }

    /// Runs a call that acts on one thing.
    pub async fn of<T>(self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.counting(call, |_| 1).await
    }

    /// Runs a call whose answer tells on how many things it acted.
    pub async fn counting<T>(
        self,
        call: impl Future<Output = Result<T>>,
        count: impl FnOnce(&T) -> u64,
    ) -> Result<T> {
        let mut line = Line { audit: self, count: None, error: Some(LEFT.to_owned()) };
        let ended = call.await;
        line.count = ended.as_ref().ok().map(count);
        // The detail could quote a secret that was put in the wrong field.
        line.error = ended.as_ref().err().map(|error| format!("{:?}", error.kind));
        ended
    }

    /// For a call that may have acted on `count` things although it failed.
    pub fn write<T>(self, count: u64, ended: &Result<T>) {
        let error = ended.as_ref().err().map(|error| format!("{:?}", error.kind));
        drop(Line { audit: self, count: Some(count), error });
    }
}

/// Those of a filter's conditions that are set, as JSON.
pub(crate) fn conditions<const N: usize>(all: [(&str, Option<String>); N]) -> String {
    let set = all.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let cut = |text: String| text[..text.floor_char_boundary(CONDITION_BYTES)].to_owned();
    set.map(|(name, value)| (name, cut(value))).collect::<serde_json::Value>().to_string()
}

const CONDITION_BYTES: usize = 512;
/// The call may or may not have taken effect.
const LEFT: &str = "ClientLeft";

/// It is written on drop, so a client cannot avoid it by hanging up.
struct Line<'a> {
    audit: Audit<'a>,
    count: Option<u64>,
    error: Option<String>,
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        let Audit { action, by, is_own, topic, group, schedule, selection } = self.audit;
        if !is_own {
            let (by, count, error) = (by.unwrap_or("(unnamed)"), self.count, self.error.as_deref());
            tracing::info!(by, action, topic, group, schedule, selection, count, error, "audit");
        }
    }
}
