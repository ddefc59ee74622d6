//! A store's URL and the options in its query.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use laterq_core::{Error, Result, excerpt};
use percent_encoding::percent_decode_str;

/// A URL whose options are taken one by one. It is shown without password and options.
///
/// Hosts are left to the store's client, as there may be several.
#[derive(Clone)]
pub struct StoreUrl {
    base: String,
    options: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl StoreUrl {
    pub fn parse(url: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if !base.contains("://") {
            return Err(refusal("it is not a URL; write SCHEME://HOST:PORT"));
        }
        // Otherwise a part of a password could be taken for an option, and shown.
        if query.contains('@') {
            return Err(refusal("an @ follows a ?; in passwords and options write %40 and %3F"));
        }
        let mut options = BTreeMap::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or_else(|| {
                refusal("an option has no value; write NAME=VALUE, and an & in a value as %26")
            })?;
            let value = percent_decode_str(value).decode_utf8();
            let value = value.map_err(|_| refusal(format!("{} is not UTF-8", excerpt(name))))?;
            if options.insert(name.to_owned(), value.into_owned()).is_some() {
                return Err(refusal(format!("the option {} is given twice", excerpt(name))));
            }
        }
        Ok(Self { base: base.to_owned(), options, known: Vec::new() })
    }

    pub fn scheme(&self) -> &str {
        self.base.split_once("://").map_or("", |(scheme, _)| scheme)
    }

    /// The URL without its query. It holds the password.
    pub fn base(&self) -> &str {
        &self.base
    }

    /// Takes an option's decoded text.
    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.options.remove(name)
    }

    /// Takes an option and parses it. `expected` completes "the option must be ...".
    pub fn take_as<T: FromStr>(&mut self, name: &'static str, expected: &str) -> Result<Option<T>> {
        let parsed = self.take(name).map(|text| text.parse()).transpose();
        parsed.map_err(|_| Self::bad_option(name, expected))
    }

    /// The error for a value that is not as `expected`.
    pub fn bad_option(name: &str, expected: &str) -> Error {
        refusal(format!("the option `{name}` must be {expected}"))
    }

    /// Refuses any option that has not been taken.
    pub fn finish(&self) -> Result<()> {
        let Some(unknown) = self.options.keys().next() else { return Ok(()) };
        let (unknown, known) = (excerpt(unknown), self.known.join(", "));
        Err(refusal(format!("there is no option {unknown}; the options are {known}")))
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.base.rsplit_once('@') {
            Some((_, hosts)) => write!(formatter, "{}://{hosts}", self.scheme()),
            None => formatter.write_str(&self.base),
        }
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn refusal(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("store: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_decoded_and_unknown_ones_refused() {
        let mut url = StoreUrl::parse("redis://a:1,b:2/0?name=x%26y+z&size=3&sise=4").unwrap();
        assert_eq!((url.scheme(), url.base()), ("redis", "redis://a:1,b:2/0"));
        assert_eq!(url.take("name").as_deref(), Some("x&y+z"));
        assert_eq!(url.take_as("size", "a number"), Ok(Some(3)));
        let detail = url.finish().unwrap_err().detail;
        assert_eq!(detail, r#"store: there is no option "sise"; the options are name, size"#);
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        for text in [
            "postgres://u:secret@h/db?password=secret",
            "postgres://u:secret@secret/secret@h/db",
            "postgres://u:secret?secret=secret@h/db",
            "postgres://h/db?password=a&secret",
            "host=h password=secret",
        ] {
            let shown = format!("{:?}", StoreUrl::parse(text));
            assert!(!shown.contains("secret"), "{shown}");
        }
    }
}
