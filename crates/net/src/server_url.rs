//! The one way to read the URL of a store's server or of a broker.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display, Formatter};
use std::ops::RangeInclusive;
use std::str::FromStr;

use laterq_core::{Error, Result, excerpt};
use percent_encoding::percent_decode_str;
use url::Url;

/// `SCHEME://[USER[:PASSWORD]@]HOST[:PORT][,HOST[:PORT]...][/PATH][?NAME=VALUE&...]`
///
/// The whole is no [`Url`], which has one host, and ends a password at a `/` or `#` that hosted
/// services leave unescaped. Neither it nor its errors show the login or an option's value.
#[derive(Clone)]
pub struct ServerUrl {
    /// Begins each refusal.
    setting: &'static str,
    scheme: String,
    login: String,
    hosts: String,
    path: String,
    options: BTreeMap<String, String>,
    known: Vec<&'static str>,
}

impl ServerUrl {
    pub fn parse(setting: &'static str, text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let [scheme, login, hosts, path] = [scheme, login, hosts, path].map(str::to_owned);
        let (options, known) = Default::default();
        let mut url = Self { setting, scheme, login, hosts, path, options, known };
        if url.scheme.is_empty() {
            return Err(url.refusal("it is not a URL; write SCHEME://HOST:PORT"));
        }
        // Otherwise a part of a password could be taken for a host or an option, and shown.
        if query.contains('@') {
            return Err(url.refusal("an @ follows a ?; in passwords and options write %40 and %3F"));
        }
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or_else(|| {
                url.refusal("an option has no value; write NAME=VALUE, and an & in a value as %26")
            })?;
            url.add_option(name, url.decode(value)?)?;
        }
        Ok(url)
    }

    pub fn scheme(&self) -> &str {
        &self.scheme
    }

    /// What stands before the first colon of the login, and what follows if there is one.
    pub fn login(&self) -> Result<(String, Option<String>)> {
        Ok(match self.login.split_once(':') {
            Some((user, password)) => (self.decode(user)?, Some(self.decode(password)?)),
            None => (self.decode(&self.login)?, None),
        })
    }

    /// At least one. An IPv6 address keeps its brackets.
    pub fn hosts(&self, default_port: u16) -> Result<Vec<(String, u16)>> {
        let host = |text: &str| {
            let url = Url::parse(&format!("tcp://{}", text.trim())).ok()?;
            let host = url.host_str().filter(|it| !it.is_empty() && !it.contains('%'));
            let host = host.filter(|_| url.fragment().is_none())?;
            Some((host.to_owned(), url.port().unwrap_or(default_port)))
        };
        self.hosts.split(',').map(host).collect::<Option<_>>().ok_or_else(|| {
            self.refusal(format!("it has no valid host or port; write HOST:{default_port}"))
        })
    }

    /// The parts of the path that are not empty.
    pub fn segments(&self) -> Result<Vec<String>> {
        self.path.split('/').filter(|it| !it.is_empty()).map(|it| self.decode(it)).collect()
    }

    /// For a client that reads the URL itself. It holds the password.
    pub fn without_options(&self) -> String {
        let Self { scheme, login, hosts, path, .. } = self;
        format!("{scheme}://{login}{}{hosts}{path}", if login.is_empty() { "" } else { "@" })
    }

    pub fn add_option(&mut self, name: &str, value: String) -> Result<()> {
        match self.options.insert(name.to_owned(), value) {
            Some(_) => Err(self.refusal(format!("give {} exactly one value", excerpt(name)))),
            None => Ok(()),
        }
    }

    /// Takes an option's decoded text.
    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        self.options.remove(name)
    }

    /// Takes an option that `read` accepts. `expected` completes "the option must be ...".
    pub fn take_with<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.take(name) else { return Ok(None) };
        let refusal = || self.refusal(format!("the option `{name}` must be {expected}"));
        read(&text).map(Some).ok_or_else(refusal)
    }

    pub fn take_as<T: FromStr>(&mut self, name: &'static str, expected: &str) -> Result<Option<T>> {
        self.take_with(name, expected, |text| text.parse().ok())
    }

    pub fn take_number(
        &mut self,
        name: &'static str,
        range: RangeInclusive<usize>,
    ) -> Result<Option<usize>> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.take_with(name, &expected, |text| text.parse().ok().filter(|it| range.contains(it)))
    }

    /// Takes an option that is one of a few words, and gives that word's meaning.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        words: &[(&str, T)],
    ) -> Result<Option<T>> {
        let listed = Vec::from_iter(words.iter().map(|(word, _)| *word)).join(" or ");
        let find = |given: &str| words.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
        self.take_with(name, &listed, |given| Some(find(given)?.1))
    }

    /// Refuses any option that has not been taken.
    pub fn finish(&self) -> Result<()> {
        let Some(unknown) = self.options.keys().next() else { return Ok(()) };
        let (unknown, known) = (excerpt(unknown), self.known.join(", "));
        Err(self.refusal(format!("there is no option {unknown}; the options are {known}")))
    }

    pub fn refusal(&self, cause: impl Display) -> Error {
        Error::invalid(format!("{}: {cause}", self.setting))
    }

    fn decode(&self, text: &str) -> Result<String> {
        let decoded = percent_decode_str(text).decode_utf8();
        Ok(decoded.map_err(|_| self.refusal("a % escape is not UTF-8; write % as %25"))?.into())
    }
}

impl Display for ServerUrl {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}://{}{}", self.scheme, self.hosts, self.path)
    }
}

impl Debug for ServerUrl {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_decoded_and_unknown_ones_refused() {
        let text = "redis://a:1,b:2/0?name=x%26y+z&size=3&sise=4";
        let mut url = ServerUrl::parse("store", text).unwrap();
        assert_eq!((url.scheme(), &*url.without_options()), ("redis", "redis://a:1,b:2/0"));
        assert_eq!(url.take("name").as_deref(), Some("x&y+z"));
        assert_eq!(url.take_as("size", "a number"), Ok(Some(3)));
        let detail = url.finish().unwrap_err().detail;
        assert_eq!(detail, r#"store: there is no option "sise"; the options are name, size"#);
    }

    #[test]
    fn each_host_is_checked() {
        let hosts = |text| ServerUrl::parse("url", &format!("x://{text}")).unwrap().hosts(7).ok();
        let expected = [("my_db-1.example", 80), ("10.0.0.1", 7), ("[::1]", 2)];
        assert_eq!(
            hosts("my_db-1.example:80, 10.0.0.1,[::1]:2/path"),
            Some(expected.map(|(name, port)| (name.to_owned(), port)).to_vec())
        );
        assert_eq!(hosts("redis.1"), Some(vec![("redis.1".to_owned(), 7)]));
        for bad in ["", "a,", ":1", "a:65536", "a b", "a#b", "[::1", "::1:2"] {
            assert_eq!(hosts(bad), None, "{bad}");
        }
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
            let shown = format!("{:?}", ServerUrl::parse("store", text));
            assert!(!shown.contains("secret"), "{shown}");
        }
    }
}
