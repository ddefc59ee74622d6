//! One token: a secret, and its roles on the topics that match its patterns.

use std::fmt::{self, Debug, Formatter};

use laterq_core::{Error, MAX_AUTHOR_BYTES, Result, check_name};
use sha2::{Digest as _, Sha256};

/// The topics on which an operation needs a role.
#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    Topic(&'a str),
    /// Any will do.
    SomeTopic,
    /// The operation concerns the whole server.
    AllTopics,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Publish, cancel and reschedule.
    Publish,
    /// Receive and settle.
    Consume,
    Read,
    /// Everything.
    Admin,
}

impl Role {
    /// In the order of their declaration.
    pub const ALL: [Self; 4] = [Self::Publish, Self::Consume, Self::Read, Self::Admin];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Consume => "consume",
            Self::Read => "read",
            Self::Admin => "admin",
        }
    }
}

/// It never shows its secret.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub(super) secret: Secret,
    pub(super) grant: Grant,
    pub(super) name: Option<String>,
}

impl Token {
    /// A token that may do everything.
    pub fn admin(secret: &str) -> Result<Self> {
        Self::new(secret, &[Role::Admin], &["*"])
    }

    /// In `topics`, a `*` stands for any run of characters.
    ///
    /// No error quotes an argument, since a secret may have been put in the wrong place.
    pub fn new(secret: &str, roles: &[Role], topics: &[impl AsRef<str>]) -> Result<Self> {
        // A secret that was read from a file tends to end in a line break.
        let secret = secret.trim_ascii();
        let patterns: Vec<String> = topics.iter().map(|text| text.as_ref().to_owned()).collect();
        let is_pattern = |text: &String| check_name("topics", &text.replace('*', "_")).is_ok();
        let refusal = if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            "token: must be visible ASCII without spaces, and not empty; `openssl rand -hex 32` makes one"
        } else if roles.is_empty() {
            "roles: is empty; list publish, consume, read or admin"
        } else if patterns.is_empty() || !patterns.iter().all(is_pattern) {
            "topics: must list topic names, in which * stands for any characters; [\"*\"] means all"
        } else {
            let grant = Grant { roles: roles.to_vec(), patterns };
            let secret = Secret { digest: digest(secret.as_bytes()), text: secret.to_owned() };
            return Ok(Self { secret, grant, name: None });
        };
        Err(Error::invalid(refusal))
    }

    /// Histories and audit lines show this name. It has no colon, as the server's own names do.
    pub fn named(self, name: &str) -> Result<Self> {
        let refusal = if name.len() > MAX_AUTHOR_BYTES || check_name("name", name).is_err() {
            format!("name: must be 1 to {MAX_AUTHOR_BYTES} of A-Z a-z 0-9 . _ -")
        } else if name == self.secret.text {
            "name: is the token itself, which every reader would see; choose another".to_owned()
        } else {
            return Ok(Self { name: Some(name.to_owned()), ..self });
        };
        Err(Error::invalid(refusal))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Grant {
    roles: Vec<Role>,
    patterns: Vec<String>,
}

impl Grant {
    pub fn allows(&self, role: Role, scope: Scope<'_>) -> bool {
        self.roles.iter().any(|&held| held == role || held == Role::Admin)
            && self.patterns.iter().any(|pattern| match scope {
                Scope::Topic(topic) => matches(pattern, topic),
                Scope::SomeTopic => true,
                Scope::AllTopics => pattern == "*",
            })
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Secret {
    pub digest: [u64; 4],
    /// For checking signatures.
    pub text: String,
}

/// A weak secret could be guessed even from its digest.
impl Debug for Secret {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

pub(super) fn digest(secret: &[u8]) -> [u64; 4] {
    let bytes = Sha256::digest(secret);
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = name.strip_prefix(start).and_then(|name| name.strip_suffix(end)) else {
        return false;
    };
    let mut parts = middle.split_terminator('*');
    parts.try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_star_stands_for_any_run_of_characters() {
        for (pattern, fitting, other) in [
            ("orders", "orders", "orders2"),
            ("orders", "orders", "Orders"),
            ("orders.*", "orders.eu.north", "orders"),
            ("orders.*", "orders.", "ordersx"),
            ("*.eu", "orders.eu", "orders.eu2"),
            ("ab*ba", "abba", "aba"),
            ("a*b*c*d", "a-c-b-c-d", "a-c-b-d"),
            ("**x**", "x", "y"),
        ] {
            assert!(matches(pattern, fitting) && !matches(pattern, other), "{pattern}");
        }
    }
}
