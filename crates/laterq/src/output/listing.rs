//! Lists of any length, in bounded memory.

use anyhow::Result;
use clap::Args;
use laterq_client::Pages;
use laterq_core::MAX_PAGE;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Output, json_line, line, note, table, write};

/// Something that a list command shows.
pub trait Listed: Serialize + DeserializeOwned {
    /// The field of the API's reply that holds the list.
    const FIELD: &str;
    const EMPTY: &str;
    const HEADER: &[&str];

    fn row(&self) -> Vec<String>;
}

#[derive(Args)]
pub struct PageArgs {
    /// The most entries to show
    #[arg(long, default_value_t = 100, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// Show every entry
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on from where an earlier list ended
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
}

impl PageArgs {
    pub async fn print<T: Listed>(self, mut pages: Pages<T>, out: Output) -> Result<()> {
        if let Some(cursor) = self.cursor {
            pages = pages.resume(cursor);
        }
        let mut left = if self.all { u64::MAX } else { self.limit };
        let mut printer = Printer { json: out.json, any: false, rows: Vec::new() };
        while left > 0 {
            pages = pages.page_size(left.min(MAX_PAGE as u64) as usize);
            let Some(page) = pages.next_page().await? else { break };
            left = left.saturating_sub(page.len() as u64);
            printer.add(&page)?;
        }
        printer.finish::<T>(pages.cursor())
    }
}

struct Printer {
    json: bool,
    any: bool,
    /// Held back so that their columns line up.
    rows: Vec<Vec<String>>,
}

impl Printer {
    fn add<T: Listed>(&mut self, page: &[T]) -> Result<()> {
        if self.json {
            let items = json_line(&page)?;
            let lead = if self.any { ",".to_owned() } else { format!("{{\"{}\":[", T::FIELD) };
            write(&[lead.as_bytes(), &items[1..items.len() - "]\n".len()]].concat())?;
        } else {
            if self.rows.len() >= MAX_PAGE {
                table(T::HEADER, self.rows.drain(..))?;
            }
            self.rows.extend(page.iter().map(T::row));
        }
        self.any = true;
        Ok(())
    }

    fn finish<T: Listed>(self, next: Option<&str>) -> Result<()> {
        if self.json {
            let lead = if self.any { String::new() } else { format!("{{\"{}\":[", T::FIELD) };
            let next = serde_json::to_string(&next)?;
            return write(format!("{lead}],\"next\":{next}}}\n").as_bytes());
        }
        if !self.any {
            return line(T::EMPTY);
        }
        table(T::HEADER, self.rows)?;
        if let Some(cursor) = next {
            note(&format!("There may be more: pass --all, or --cursor {cursor}"));
        }
        Ok(())
    }
}
