//! Conditions on a message's properties, in the part of SQL92 that RocketMQ's filters have.
//!
//! Every property is text. It is read as the kind of literal that it is compared with, and if it
//! cannot be, the whole filter fails for that message. A missing property makes a comparison unknown.

mod parse;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use laterq_core::{Error, Result};

use value::{Unreadable, Value};

const MAX_BYTES: usize = 8 << 10;
/// What a byte of the text can take once it is parsed.
const PARSED_COPIES: usize = 48;

#[derive(Debug)]
pub struct Filter {
    text: String,
    root: Node,
}

impl Filter {
    /// `field` names it in a refusal.
    pub fn parse(field: &str, text: &str) -> Result<Self> {
        let root = match text.len() > MAX_BYTES {
            true => Err(format!("is longer than {MAX_BYTES} bytes; shorten it")),
            false => tokens::split(text).and_then(parse::condition),
        };
        let root = root.map_err(|cause| Error::invalid(format!("{field}: the filter {cause}")))?;
        Ok(Self { text: text.to_owned(), root })
    }

    /// `property` gives the value of a name.
    pub fn matches<'a>(&'a self, property: impl Fn(&str) -> Option<&'a str>) -> bool {
        matches!(self.root.truth(&property), Ok(Some(true)))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// No less than it takes in memory.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.text.len() * PARSED_COPIES
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Filter {}

#[derive(Debug)]
enum Node {
    Literal(Value<'static>),
    Text(String),
    Property(String),
    Minus(Box<Node>),
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
    Equal(Box<[Node; 2]>),
    Compare(fn(Ordering) -> bool, Box<[Node; 2]>),
    /// The value, and its lowest and highest.
    Between(Box<[Node; 3]>),
    In(String, BTreeSet<String>),
    /// False for a missing property, whether it is `wanted` or not.
    Has {
        test: fn(&str, &str) -> bool,
        wanted: bool,
        value: Box<Node>,
        part: String,
    },
}

type Properties<'a, 'p> = &'p dyn Fn(&str) -> Option<&'a str>;
/// `None` is SQL's unknown.
type Truth = Result<Option<bool>, Unreadable>;

impl Node {
    fn truth<'a>(&'a self, properties: Properties<'a, '_>) -> Truth {
        Ok(match self.value(properties)? {
            Value::Null => None,
            value => Some(matches!(value, Value::Bool(true))),
        })
    }

    fn value<'a>(&'a self, properties: Properties<'a, '_>) -> Result<Value<'a>, Unreadable> {
        let of = |node: &'a Self| node.value(properties);
        let truth = match self {
            Self::Literal(value) => return Ok(*value),
            Self::Text(text) => return Ok(Value::Text(text)),
            Self::Property(name) => return Ok(properties(name).map_or(Value::Null, Value::Text)),
            Self::Minus(node) => return Ok(of(node)?.minus()),
            Self::Not(node) => node.truth(properties)?.map(|holds| !holds),
            Self::All(nodes) => decided_by(false, nodes.iter().map(|it| it.truth(properties)))?,
            Self::Any(nodes) => decided_by(true, nodes.iter().map(|it| it.truth(properties)))?,
            Self::Equal(sides) => of(&sides[0])?.equals(of(&sides[1])?)?,
            Self::Compare(holds, sides) => of(&sides[0])?.order(of(&sides[1])?)?.map(holds),
            Self::Between(parts) => {
                let value = of(&parts[0])?;
                let bounds = [(&parts[1], Ordering::Less), (&parts[2], Ordering::Greater)];
                let within = bounds.into_iter().map(|(bound, beyond)| {
                    Ok(value.order(of(bound)?)?.map(|order| order != beyond))
                });
                decided_by(false, within)?
            }
            Self::In(name, texts) => properties(name).map(|text| texts.contains(text)),
            Self::Has { test, wanted, value, part } => Some(match of(value)? {
                Value::Text(text) if !part.is_empty() => test(text, part) == *wanted,
                _ => false,
            }),
        };
        Ok(truth.map_or(Value::Null, Value::Bool))
    }
}

/// Stops at the first part that is `decisive`, so later ones cannot fail the filter.
fn decided_by(decisive: bool, parts: impl Iterator<Item = Truth>) -> Truth {
    let mut outcome = Some(!decisive);
    for part in parts {
        match part? {
            Some(holds) if holds == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}
