//! Who may do what. A protocol finds the [`Caller`] for a secret, and gives it to the engine.

mod token;

use std::sync::Arc;

use laterq_core::{Error, ErrorKind, Result, excerpt};
use subtle::ConstantTimeEq;

use token::{Grant, Secret, digest};
pub use token::{Role, Scope, Token};

/// The tokens that a server accepts.
#[derive(Debug)]
pub struct Tokens(Vec<(Secret, Caller)>);

impl Tokens {
    /// Tokens with the same secret add up, under the first name that they have.
    pub fn new(tokens: impl IntoIterator<Item = Token>) -> Self {
        let mut callers = Vec::<(Secret, Caller)>::new();
        for Token { secret, grant, name } in tokens {
            let name = name.map(Arc::from);
            match callers.iter_mut().find(|(known, _)| *known == secret) {
                Some((_, caller)) => {
                    caller.grants.get_or_insert_default().push(grant);
                    caller.name = caller.name.take().or(name);
                }
                None => callers.push((secret, Caller { grants: Some(vec![grant]), name })),
            }
        }
        Self(callers)
    }

    /// Compares digests in constant time, so the time taken tells nothing of a secret or its length.
    pub fn caller(&self, secret: &[u8]) -> Option<&Caller> {
        let given = digest(secret);
        let found = self.0.iter().find(|(known, _)| known.digest.ct_eq(&given).into());
        found.map(|(_, caller)| caller)
    }

    /// Every secret with its caller, for a protocol whose clients sign requests instead of sending it.
    pub fn signing_keys(&self) -> impl Iterator<Item = (&[u8], &Caller)> {
        self.0.iter().map(|(secret, caller)| (secret.text.as_bytes(), caller))
    }
}

/// Who sent a request, and what they may do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Caller {
    grants: Option<Vec<Grant>>,
    pub(crate) name: Option<Arc<str>>,
}

impl Caller {
    /// The caller of a server without tokens.
    pub const UNLIMITED: &Self = &Self { grants: None, name: None };
    /// One who has shown no valid token.
    pub const STRANGER: &Self = &Self { grants: Some(Vec::new()), name: None };

    pub fn may(&self, role: Role, scope: Scope<'_>) -> bool {
        self.grants
            .as_ref()
            .is_none_or(|grants| grants.iter().any(|grant| grant.allows(role, scope)))
    }

    pub fn require(&self, role: Role, scope: Scope<'_>) -> Result<()> {
        if self.may(role, scope) { Ok(()) } else { Err(lacking(role, scope)) }
    }
}

pub(crate) fn lacking(role: Role, scope: Scope<'_>) -> Error {
    let topics = match scope {
        Scope::Topic(topic) => format!(" on topic {}", excerpt(topic)),
        Scope::SomeTopic => String::new(),
        Scope::AllTopics => " on all topics (`*`)".to_owned(),
    };
    let detail =
        format!("token: lacks the role `{}`{topics}; use a token that has it", role.name());
    Error::new(ErrorKind::Forbidden, detail)
}
