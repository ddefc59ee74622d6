//! Lua scripts, and calls to them.

use redis::{Arg, Cmd, ToRedisArgs};

use crate::slot;

/// A script, which a link loads into a server that lacks it.
#[derive(Debug)]
pub struct Script {
    pub(crate) source: String,
    hash: String,
}

/// A script with its keys and arguments.
#[derive(Clone)]
pub struct Call<'a> {
    pub(crate) script: &'a Script,
    pub(crate) slot: u16,
    pub(crate) command: Cmd,
}

impl Script {
    pub fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        Self { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }

    /// On a cluster the keys must share a slot.
    pub fn call(&self, keys: &[impl AsRef<[u8]>]) -> Call<'_> {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&self.hash).arg(keys.len());
        for key in keys {
            command.arg(key.as_ref());
        }
        Call { script: self, slot: keys.first().map_or(0, slot), command }
    }
}

impl Call<'_> {
    pub fn arg(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        self.command.arg(argument);
        self
    }

    pub fn bytes(&self) -> usize {
        command_bytes(&self.command)
    }
}

pub(crate) fn command_bytes(command: &Cmd) -> usize {
    command.args_iter().map(|arg| if let Arg::Simple(bytes) = arg { bytes.len() } else { 0 }).sum()
}
