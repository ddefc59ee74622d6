//! A client's token, for work that goes on after its request.

use std::sync::Arc;

use laterq_engine::{Caller, Reloadable, Role, Scope, Tokens};

/// It is looked up at each use, so a token that a reload removes loses its rights.
#[derive(Clone)]
pub(crate) struct Identity {
    pub tokens: Reloadable<Option<Tokens>>,
    pub secret: Arc<[u8]>,
}

impl Identity {
    pub fn require(&self, role: Role, topic: &str) -> laterq_core::Result<()> {
        let Some(tokens) = &*self.tokens.get() else { return Ok(()) };
        tokens.caller(&self.secret).unwrap_or(Caller::STRANGER).require(role, Scope::Topic(topic))
    }
}
