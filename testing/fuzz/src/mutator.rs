//! Small random changes to valid input, which get further into a decoder than noise does.

use arbitrary::Unstructured;
use serde_json::Value;

/// The edges of the integer types, of the range of times, and of floats.
const NUMBERS: &str = "0 1 -1 255 65536 2147483648 4294967295 4294967296 99999999999 \
    253402300800000 281474976710656 9007199254740993 9223372036854775807 -9223372036854775808 \
    18446744073709551615 18446744073709551616 0.5 1e-320 1e308 9999 59 60";

const FRAGMENTS: [&str; 24] = [
    " ",
    "-",
    "+",
    ".",
    ",",
    ":",
    "/",
    "*",
    "#",
    "%",
    "%00",
    "%ff",
    "&",
    "=",
    "@",
    "\"",
    "\\",
    "\\ud800",
    "\0",
    "\n",
    "[",
    "订",
    "ß",
    "\u{1F600}",
];

/// The greatest and least values of a variable-length integer, plain and signed.
const VARINTS: [&[u8]; 4] = [
    b"\0",
    b"\xff\xff\xff\xff\x0f",
    b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

pub struct Mutator<'a> {
    choices: Unstructured<'a>,
}

impl<'a> Mutator<'a> {
    pub(crate) fn new(choices: &'a [u8]) -> Self {
        Self { choices: Unstructured::new(choices) }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.choices.choose_index(end).expect("there is something to choose from")
    }

    pub fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    pub fn pick<'b, T>(&mut self, items: &'b [T]) -> &'b T {
        &items[self.below(items.len())]
    }

    /// One or a few changes of the kinds that matter to a binary format.
    pub fn bytes(&mut self, original: &[u8]) -> Vec<u8> {
        let mut bytes = original.to_vec();
        for _ in 0..self.changes() {
            let span = self.span(bytes.len());
            let replacement = match self.below(8) {
                0 => Vec::new(),
                1 => bytes[self.span(bytes.len())].to_vec(),
                2 | 3 => self.pick(&VARINTS).to_vec(),
                4 => span.clone().map(|_| self.below(256) as u8).collect(),
                _ => bytes[span.clone()].iter().map(|byte| byte ^ 1 << self.below(8)).collect(),
            };
            bytes.splice(span, replacement);
        }
        if self.below(16) == 0 {
            bytes.truncate(self.below(bytes.len() + 1));
        }
        bytes
    }

    /// One or a few changes of the kinds that matter to a text format.
    pub fn text(&mut self, original: &str) -> String {
        let mut chars: Vec<char> = original.chars().collect();
        for _ in 0..self.changes() {
            let mut span = self.span(chars.len());
            let replacement = match self.below(8) {
                0 => String::new(),
                1 => chars[self.span(chars.len())].iter().collect(),
                2 => self.pick(&FRAGMENTS).to_string(),
                3 => span.clone().map(|_| char::from(*self.pick(b"abefxyzAEPTZ019"))).collect(),
                4 => span.clone().map(|_| char::from(*self.pick(b"0123456789"))).collect(),
                5 => String::from_iter(&chars[span.clone()]).repeat(2 + self.below(38)),
                _ => {
                    span = number_from(&chars, span.start);
                    self.number().to_owned()
                }
            };
            chars.splice(span, replacement.chars());
        }
        chars.into_iter().collect()
    }

    /// Mostly changes one value and leaves the syntax whole, so that the checks behind it are reached.
    pub fn json(&mut self, original: &str) -> String {
        match serde_json::from_str(original) {
            Ok(mut value) if self.below(5) > 0 => {
                self.change_value(&mut value);
                value.to_string()
            }
            _ => self.text(original),
        }
    }

    fn change_value(&mut self, value: &mut Value) {
        let keeps_type = self.below(8) > 0;
        match value {
            Value::Object(fields) if keeps_type && !fields.is_empty() => {
                let index = self.below(fields.len());
                fields.values_mut().skip(index).take(1).for_each(|it| self.change_value(it));
            }
            Value::Array(items) if keeps_type && !items.is_empty() => {
                let index = self.below(items.len());
                self.change_value(&mut items[index]);
            }
            Value::String(text) if keeps_type => *text = self.text(text),
            Value::Number(_) if keeps_type => *value = self.number().parse().unwrap_or_default(),
            _ => {
                let other = self.pick(&["null", "true", "[]", "[null]", "{}", "\"\"", "7"]);
                *value = other.parse().unwrap_or_default();
            }
        }
    }

    fn changes(&mut self) -> usize {
        *self.pick(&[1, 1, 1, 2, 4])
    }

    fn span(&mut self, len: usize) -> std::ops::Range<usize> {
        let start = self.below(len + 1);
        start..len.min(start + self.pick(&[0, 1, 1, 1, 2, 8]))
    }

    fn number(&mut self) -> &'static str {
        let numbers: Vec<_> = NUMBERS.split(' ').collect();
        self.pick::<&str>(&numbers)
    }
}

/// The first run of digits from `start` on; empty at the end if there is none.
fn number_from(chars: &[char], start: usize) -> std::ops::Range<usize> {
    let start = start + chars[start..].iter().take_while(|it| !it.is_ascii_digit()).count();
    start..start + chars[start..].iter().take_while(|it| it.is_ascii_digit()).count()
}
