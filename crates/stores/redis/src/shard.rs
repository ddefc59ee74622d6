//! Calling a script on one shard of a topic.

use bytes::BufMut;
use laterq_core::{Error, Now, Result};
use laterq_redis_conn::{Call, Script};
use redis::{FromRedisValue, Value};

use crate::backend::Backend;
use crate::errors::{not_moving, read};
use crate::layout::Shard;
use crate::losses::Slot;
use crate::record::SERIAL_BYTES;
use crate::servers::Effect;

/// A call takes few serials beside those of new messages.
const HINTS_PER_CALL: usize = 8;
const MOST_REPAIRS: usize = 4;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub topic: &'a str,
    /// It is the script's first argument.
    pub group: Option<&'a str>,
    pub shard: Shard,
    pub effect: Effect,
    /// Whether a missing topic or group is created.
    pub create: bool,
    /// The version of the topic's definition that the shard must have reached.
    pub least_version: u64,
    /// The number under which the node knows the topic to have strays, or 0: see `notices.rs`.
    pub scattering: u64,
    /// The time of the call, if it is not the present.
    pub now: Option<Now>,
    /// Whether the call may take long or have a large reply, so that no other should queue behind
    /// it.
    pub is_heavy: bool,
}

impl<'a> Target<'a> {
    pub fn topic(topic: &'a str, effect: Effect) -> Self {
        Self {
            topic,
            group: None,
            shard: 0,
            effect,
            create: false,
            least_version: 0,
            scattering: 0,
            now: None,
            is_heavy: false,
        }
    }

    pub fn group(topic: &'a str, group: &'a str, effect: Effect) -> Self {
        Self { group: Some(group), ..Self::topic(topic, effect) }
    }

    pub fn on(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    pub fn heavy(self) -> Self {
        Self { is_heavy: true, ..self }
    }
}

impl Backend {
    /// Runs a script to its end, first bringing the shard up to date if it lacks the target.
    pub async fn call<T: FromRedisValue>(
        &self,
        script: &Script,
        target: Target<'_>,
        add_arguments: impl Fn(&mut Call<'_>),
    ) -> Result<T> {
        for repairs in 0..MOST_REPAIRS {
            if let Some(reply) = self.try_call(script, target, &add_arguments).await? {
                return read(reply);
            }
            // Boxed, so that the usual call does not carry the state of a repair.
            Box::pin(self.repair(target, repairs > 0)).await?;
        }
        let topic = target.topic;
        Err(Error::unavailable(format!("topic `{topic}` keeps being changed; try again")))
    }

    /// Gives `None` if the shard lacks the topic, its version or the group.
    pub async fn try_call(
        &self,
        script: &Script,
        mut target: Target<'_>,
        add_arguments: impl Fn(&mut Call<'_>),
    ) -> Result<Option<Value>> {
        self.upgrade().await?;
        loop {
            let mut call = script.call(&self.layout.keys(target.topic, target.shard));
            call.arg(target.topic).arg(&self.servers.channel).arg(self.call_context(&target));
            if let Some(group) = target.group {
                call.arg(group);
            }
            add_arguments(&mut call);
            let Target { shard, effect, is_heavy, .. } = target;
            let reply = self.servers.run_in(Slot::Shard(shard), effect, is_heavy, call).await?;
            let (status, reply): (String, Value) = read(reply)?;
            match status.as_str() {
                // It has spent its step on catching up, such as on leases that have ended.
                "again" => target = target.heavy(),
                "missing" => return Ok(None),
                "moving" => return Err(Error::moving(target.topic)),
                "not leaving" => return Err(not_moving(target.topic, "leaving")),
                "not arriving" => return Err(not_moving(target.topic, "arriving")),
                _ => return Ok(Some(reply)),
            }
        }
    }

    /// Splits items by shard, in order. With none the first shard is still there, to be asked
    /// whether the topic exists.
    pub fn by_shard<T>(&self, items: impl IntoIterator<Item = (Shard, T)>) -> Vec<(Shard, Vec<T>)> {
        let items = items.into_iter();
        let share = items.size_hint().1.unwrap_or(0) / self.layout.count();
        let mut parts: Vec<_> =
            self.layout.shards().map(|shard| (shard, Vec::with_capacity(share))).collect();
        for (shard, item) in items {
            if let Some((_, part)) = parts.get_mut(usize::from(shard)) {
                part.push(item);
            }
        }
        parts.retain(|(_, part)| !part.is_empty());
        if parts.is_empty() { vec![(0, Vec::new())] } else { parts }
    }

    /// The time and the version that a call needs, as `lua/lib/shard.lua` unpacks them.
    fn call_context(&self, target: &Target<'_>) -> Vec<u8> {
        let now = target.now.unwrap_or_else(|| self.clock.now());
        let (offset_at, offset_micros) = *self.offset.lock();
        let mut packed = Vec::with_capacity(56);
        packed.put_i64(now.millis());
        packed.put_u16(now.micros.rem_euclid(1000) as u16);
        packed.put_i64(offset_micros);
        packed.put_i64(offset_at.micros);
        packed.put_u8(self.has_stand_in.into());
        packed.put_u8((target.effect == Effect::Changes).into());
        packed.put_uint(self.reserve_hints(HINTS_PER_CALL), SERIAL_BYTES);
        packed.put_uint(target.least_version, SERIAL_BYTES);
        packed.put_uint(target.scattering, SERIAL_BYTES);
        packed
    }
}

/// An optional text as two arguments, since an empty one is not an absent one.
pub fn optional(text: Option<&str>) -> (bool, &str) {
    (text.is_some(), text.unwrap_or_default())
}

/// A list or a map as one argument.
pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

/// An object as one argument. Lua would take a `null` for a value, so those fields are left out.
pub fn without_nulls(mut object: serde_json::Value) -> String {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object.to_string()
}

/// An optional number as one argument.
pub fn or_blank(number: Option<i64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}
