//! The grammar. From weakest to strongest: OR, AND, equality, the other comparisons, and then NOT
//! and the signs. So `NOT a = 1` negates only `a`, as it does on RocketMQ.

use std::cmp::Ordering;
use std::collections::{BTreeSet, VecDeque};

use laterq_core::excerpt;

use super::Node;
use super::tokens::{Kind, Token};
use super::value::Value;

const MAX_DEPTH: usize = 32;
const KEYWORDS: [&str; 9] =
    ["NOT", "AND", "OR", "BETWEEN", "IN", "IS", "CONTAINS", "STARTSWITH", "ENDSWITH"];

type Named<T> = (&'static str, T);
type Holds = fn(Ordering) -> bool;
type Test = fn(&str, &str) -> bool;

const ORDERS: [Named<Holds>; 4] = [
    ("<", Ordering::is_lt),
    ("<=", Ordering::is_le),
    (">", Ordering::is_gt),
    (">=", Ordering::is_ge),
];
const PARTS: [Named<Test>; 3] = [
    ("CONTAINS", |text, part| text.contains(part)),
    ("STARTSWITH", |text, part| text.starts_with(part)),
    ("ENDSWITH", |text, part| text.ends_with(part)),
];

/// The error goes on from "the filter".
type Parsed<T = Node> = Result<T, String>;

pub(super) fn condition(tokens: Vec<Token<'_>>) -> Parsed {
    let mut parser = Parser(tokens.into());
    let root = parser.any(0)?;
    match parser.0.is_empty() {
        true => boolean(root),
        false => Err(parser.expected("a comparison, AND or OR")),
    }
}

struct Parser<'a>(VecDeque<Token<'a>>);

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Parsed {
        self.joined("OR", Node::Any, |it| it.joined("AND", Node::All, |it| it.equality(depth)))
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Node>) -> Node,
        part: impl Fn(&mut Self) -> Parsed,
    ) -> Parsed {
        let first = part(self)?;
        if !self.is_at(word) {
            return Ok(first);
        }
        let mut parts = vec![boolean(first)?];
        while self.take(word) {
            parts.push(boolean(part(self)?)?);
        }
        Ok(join(parts))
    }

    fn equality(&mut self, mut depth: usize) -> Parsed {
        let mut left = self.comparison(depth)?;
        loop {
            let (is_negated, right) = if self.take("IS") {
                let is_negated = self.take("NOT");
                self.require("NULL")?;
                (is_negated, Node::Literal(Value::Null))
            } else if self.is_at("=") || self.is_at("<>") {
                let is_negated = !self.take("=") && self.take("<>");
                let right = self.comparison(depth)?;
                if [&left, &right].iter().any(|it| matches!(it, Node::Literal(Value::Null))) {
                    return Err("compares with NULL; write IS NULL or IS NOT NULL".into());
                }
                (is_negated, right)
            } else {
                return Ok(left);
            };
            depth = deeper(depth)?;
            left = negated_if(is_negated, Node::Equal([left, right].into()));
        }
    }

    fn comparison(&mut self, depth: usize) -> Parsed {
        let left = self.operand(depth)?;
        if let Some((_, holds)) = ORDERS.into_iter().find(|(sign, _)| self.take(sign)) {
            return Ok(Node::Compare(
                holds,
                [ordered(left)?, ordered(self.operand(depth)?)?].into(),
            ));
        }
        let is_negated = self.take("NOT");
        if let Some((_, test)) = PARTS.into_iter().find(|(word, _)| self.take(word)) {
            Ok(Node::Has { test, wanted: !is_negated, value: left.into(), part: self.text()? })
        } else if self.take("BETWEEN") {
            self.between(left, depth).map(|node| negated_if(is_negated, node))
        } else if self.take("IN") {
            self.list(left).map(|node| negated_if(is_negated, node))
        } else if is_negated {
            Err(self.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH"))
        } else {
            Ok(left)
        }
    }

    fn between(&mut self, value: Node, depth: usize) -> Parsed {
        let low = ordered(self.operand(depth)?)?;
        self.require("AND")?;
        let high = ordered(self.operand(depth)?)?;
        if let (Node::Literal(low), Node::Literal(high)) = (&low, &high)
            && matches!(low.order(*high), Ok(Some(Ordering::Greater)))
        {
            return Err("has a BETWEEN that begins above its end; swap the two".into());
        }
        Ok(Node::Between([ordered(value)?, low, high].into()))
    }

    fn list(&mut self, value: Node) -> Parsed {
        let Node::Property(name) = value else {
            return Err("has no property before IN; name one".into());
        };
        self.require("(")?;
        let mut texts = BTreeSet::from([self.text()?]);
        while self.take(",") {
            texts.insert(self.text()?);
        }
        self.require(")").map(|()| Node::In(name, texts))
    }

    fn operand(&mut self, depth: usize) -> Parsed {
        if self.take("+") {
            return self.operand(deeper(depth)?);
        } else if self.take("-") {
            return Ok(Node::Minus(self.operand(deeper(depth)?)?.into()));
        } else if self.take("NOT") {
            return Ok(Node::Not(boolean(self.operand(deeper(depth)?)?)?.into()));
        } else if self.take("(") {
            let inner = self.any(deeper(depth)?)?;
            return self.require(")").map(|()| inner);
        }
        let is_keyword = KEYWORDS.iter().any(|word| self.is_at(word));
        let node = match self.0.front() {
            _ if self.is_at("TRUE") => Node::Literal(Value::Bool(true)),
            _ if self.is_at("FALSE") => Node::Literal(Value::Bool(false)),
            _ if self.is_at("NULL") => Node::Literal(Value::Null),
            Some(Token { kind: Kind::Word, text }) if !is_keyword => Node::Property((*text).into()),
            Some(Token { kind: Kind::Number(value), .. }) => Node::Literal(*value),
            Some(Token { kind: Kind::Text(text), .. }) => Node::Text(text.clone()),
            _ => return Err(self.expected("a property or a value")),
        };
        self.0.pop_front();
        Ok(node)
    }

    fn text(&mut self) -> Parsed<String> {
        let Some(Token { kind: Kind::Text(text), .. }) = self.0.front() else {
            return Err(self.expected("a text in single quotes"));
        };
        let text = text.clone();
        self.0.pop_front();
        Ok(text)
    }

    fn is_at(&self, word: &str) -> bool {
        self.0.front().is_some_and(|token| token.text.eq_ignore_ascii_case(word))
    }

    fn take(&mut self, word: &str) -> bool {
        self.is_at(word) && self.0.pop_front().is_some()
    }

    fn require(&mut self, word: &str) -> Parsed<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(word)) }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.front() {
            Some(token) => format!("has {} where it needs {what}", excerpt(token.text)),
            None => format!("ends where it needs {what}"),
        }
    }
}

fn deeper(depth: usize) -> Parsed<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => Err(format!("is nested more than {MAX_DEPTH} deep; flatten it")),
    }
}

fn negated_if(is_negated: bool, node: Node) -> Node {
    if is_negated { Node::Not(node.into()) } else { node }
}

fn is_number(node: &Node) -> bool {
    matches!(node, Node::Minus(_) | Node::Literal(Value::Int(_) | Value::Long(_) | Value::Float(_)))
}

fn boolean(node: Node) -> Parsed {
    match is_number(&node) || matches!(node, Node::Text(_)) {
        true => Err("has a value where it needs a condition; compare it with a property".into()),
        false => Ok(node),
    }
}

fn ordered(node: Node) -> Parsed {
    match is_number(&node) || matches!(node, Node::Property(_)) {
        true => Ok(node),
        false => Err("orders what is not a number; use <, > and BETWEEN with numbers".into()),
    }
}
