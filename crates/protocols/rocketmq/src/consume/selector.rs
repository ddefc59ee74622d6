//! Which messages a subscription takes: those with some tags, or those that pass an SQL92 filter.

use std::collections::BTreeSet;
use std::sync::Arc;

use laterq_core::{Limits, Message, excerpt};
use laterq_engine::Filter;
use serde::{Deserialize, Serialize};

use crate::delivery::all_properties;
use crate::refusal::{Refusal, Result};
use crate::wire::properties;

/// A tag in memory, beside its text.
const TAG_BYTES: usize = 64;

/// Stored as JSON, so its field names are part of the stores' formats.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Selector {
    /// Stores know only these. With a filter there are none.
    pub tags: Tags,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<Sql>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Sql(Arc<Filter>);

impl Selector {
    /// `kind` is `TAG` or `SQL92`.
    pub fn parse(kind: Option<&str>, expression: &str, limits: &Limits) -> Result<Self> {
        match kind {
            None | Some("" | "TAG") => Tags::parse(expression, limits).map(Self::from),
            Some("SQL92") => {
                Ok(Self { sql: Some(expression.to_owned().try_into()?), ..Self::default() })
            }
            Some(other) => Err(Refusal::not_served(
                &format!("filters of the type {}", excerpt(other)),
                "subscribe by tag or with SQL92",
            )),
        }
    }

    pub fn takes(&self, message: &Message) -> bool {
        self.tags.takes(message.content.tag.as_deref())
            && self.sql.as_ref().is_none_or(|Sql(filter)| {
                let text = all_properties(message);
                let all: Vec<_> = properties::parse(&text).collect();
                filter.matches(|name| all.iter().find(|it| it.0 == name).map(|it| it.1))
            })
    }

    /// About what it takes in memory.
    pub fn size(&self) -> usize {
        self.tags.size() + self.sql.as_ref().map_or(0, |Sql(filter)| filter.size())
    }
}

impl From<Tags> for Selector {
    fn from(tags: Tags) -> Self {
        Self { tags, sql: None }
    }
}

impl TryFrom<String> for Sql {
    type Error = laterq_core::Error;

    fn try_from(text: String) -> laterq_core::Result<Self> {
        Filter::parse("subscription", &text).map(|filter| Self(Arc::new(filter)))
    }
}

impl From<Sql> for String {
    fn from(Sql(filter): Sql) -> Self {
        filter.text().to_owned()
    }
}

/// The tags of a subscription. With none, it takes every message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub(crate) struct Tags(pub Arc<BTreeSet<String>>);

impl Tags {
    /// Reads `*` or `A || B` as clients do, since they filter again by what they read.
    fn parse(expression: &str, limits: &Limits) -> Result<Self> {
        if expression == "*" {
            return Ok(Self::default());
        }
        let tags = expression.split("||").map(|tag| tag.trim_matches(|it| it <= ' '));
        let tags: Vec<_> =
            tags.filter(|tag| !tag.is_empty()).take(limits.array_entries + 1).collect();
        if tags.len() > limits.array_entries {
            let most = limits.array_entries;
            let detail =
                format!("subscription: has more than {most} entries; subscribe to fewer tags");
            return Err(Refusal::invalid(detail));
        }
        if let Some(long) = tags.iter().find(|tag| tag.len() > limits.tag_bytes) {
            return Err(Refusal::invalid(format!(
                "subscription: the tag {} is longer than {} bytes; shorten it, or raise max_tag_size",
                excerpt(long),
                limits.tag_bytes
            )));
        }
        Ok(Self(Arc::new(tags.into_iter().map(str::to_owned).collect())))
    }

    pub fn takes(&self, tag: Option<&str>) -> bool {
        self.takes_all() || tag.is_some_and(|tag| self.0.contains(tag))
    }

    pub fn takes_all(&self) -> bool {
        self.0.is_empty()
    }

    /// About what they take in memory.
    pub fn size(&self) -> usize {
        Self::size_of(&self.0)
    }

    pub fn size_of(tags: &BTreeSet<String>) -> usize {
        tags.iter().map(|tag| TAG_BYTES + tag.len()).sum()
    }
}

impl From<BTreeSet<String>> for Tags {
    fn from(tags: BTreeSet<String>) -> Self {
        Self(Arc::new(tags))
    }
}

impl From<Tags> for BTreeSet<String> {
    fn from(tags: Tags) -> Self {
        Arc::unwrap_or_clone(tags.0)
    }
}
