//! A bridge's configuration, taken from the manual so that what it shows is known to work.

use std::fmt::{self, Display, Formatter};

use laterq_relay::BridgeSettings;
use laterq_services::Certificates;
use toml::{Table, Value};

use crate::Fixture;

/// One `[[bridge]]` table. It displays as a configuration file.
#[derive(Debug, Clone)]
pub struct Config(Table);

impl Config {
    /// The bridge in the page's `toml` block number `index`, from 0.
    pub fn from_page(page: &str, index: usize) -> Self {
        let block = page.split("```toml\n").nth(index + 1).expect("the page has no such block");
        let file: Table = block.split("```").next().unwrap().parse().unwrap();
        Self(file["bridge"][0].as_table().unwrap().clone())
    }

    pub fn get(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap()
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    pub fn with_lines(mut self, toml: &str) -> Self {
        self.0.extend(toml.parse::<Table>().unwrap());
        self
    }

    /// Trusts their authority, and shows their certificate.
    pub fn trusting(self, certificates: &Certificates) -> Self {
        let Certificates { ca, cert, key, .. } = certificates;
        let files = [("ca_file", ca), ("cert_file", cert), ("key_file", key)];
        files.into_iter().fold(self, |config, (key, file)| config.with(key, file.to_str().unwrap()))
    }

    /// Takes lines of settings, each with the start of its refusal. None may show `s3cret`.
    pub fn assert_refusals<F: Fixture>(&self, refusals: &[(&str, &str)]) {
        for (lines, start) in refusals {
            let detail =
                F::bridge(self.clone().with_lines(lines).settings()).err().expect(lines).detail;
            assert!(detail.starts_with(start) && !detail.contains("s3cret"), "{lines}: {detail}");
        }
    }

    pub fn without(mut self, key: &str) -> Self {
        self.0.remove(key);
        self
    }

    pub fn settings(&self) -> BridgeSettings {
        BridgeSettings::from_table(self.0.clone()).unwrap()
    }
}

impl Display for Config {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "[[bridge]]")?;
        // Text, numbers, flags and lists of them are spelled as in JSON.
        let json = |value| serde_json::to_string(value).unwrap();
        self.0.iter().try_for_each(|(key, value)| writeln!(formatter, "{key} = {}", json(value)))
    }
}
