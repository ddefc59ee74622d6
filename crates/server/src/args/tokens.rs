//! The tokens in the settings. No error here quotes a value or a key, since any may be a secret.

use std::fmt::{self, Debug, Formatter};

use anyhow::{Context, Result, anyhow};
use laterq_engine::{Role, Token};
use serde::{Deserialize, Deserializer};

/// A setting that is never shown. `None` if the file gives it a value of the wrong type.
#[derive(Clone)]
pub(super) struct Secret<T>(pub Option<T>);

impl<T> Debug for Secret<T> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Secret<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(T::deserialize(deserializer).ok()))
    }
}

/// One `[[tokens]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    token: String,
    name: Option<String>,
    roles: Vec<String>,
    topics: Vec<String>,
}

pub(super) type Entries = Secret<Vec<Secret<Entry>>>;

pub(super) fn resolve(
    admin: Option<Secret<String>>,
    limited: Option<Entries>,
) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    if let Some(Secret(secret)) = admin {
        tokens.push(Token::admin(&secret.context("token: is not text; put it in quotes")?)?);
    }
    let Some(Secret(entries)) = limited else { return Ok(tokens) };
    let entries = entries.context("tokens: is not a list of tables; start each with [[tokens]]")?;
    for (index, Secret(entry)) in entries.into_iter().enumerate() {
        let entry = entry.with_context(|| {
            format!(
                "tokens[{index}]: takes exactly `token` (text), `roles` and `topics` (lists of \
                 text), and a `name` if you like; other settings go above the first [[tokens]]"
            )
        })?;
        tokens.push(entry.resolve().map_err(|cause| anyhow!("tokens[{index}].{cause}"))?);
    }
    Ok(tokens)
}

impl Entry {
    fn resolve(self) -> Result<Token> {
        let roles: Option<Vec<_>> = self.roles.iter().map(|name| Role::named(name)).collect();
        let roles =
            roles.context("roles: one is not known; list publish, consume, read or admin")?;
        let token = Token::new(&self.token, &roles, &self.topics)?;
        Ok(match self.name {
            Some(name) => token.named(&name)?,
            None => token,
        })
    }
}
