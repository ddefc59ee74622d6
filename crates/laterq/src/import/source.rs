//! Opens the file, and picks its reader.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use indicatif::ProgressBar;

use super::csv::CsvRows;
use super::json_lines::JsonRows;
use super::row::{ReadError, Rows};
use crate::exit::Exit;
use crate::output::{self, Progress};

/// The format and the header are looked for in this much of the file.
const START_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
}

pub struct Source {
    pub name: String,
    pub bar: ProgressBar,
    format: Option<Format>,
    input: Box<dyn Read>,
}

impl Source {
    pub fn open(path: &Path, format: Option<Format>) -> Result<Self> {
        let (name, size, input): (_, _, Box<dyn Read>) = if path == Path::new("-") {
            ("stdin".to_owned(), None, Box::new(io::stdin()))
        } else {
            let name = path.display().to_string();
            let file = File::open(path)
                .map_err(|error| Exit::BadInput.because(format!("cannot open {name}: {error}")))?;
            let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (name, size, Box::new(file))
        };
        let bar = output::progress("Checking", Progress::Bytes(size));
        let input = Box::new(bar.wrap_read(input));
        Ok(Self { name, bar, format: format.or_else(|| by_extension(path)), input })
    }

    pub fn rows(mut self) -> Result<Box<dyn Rows>, ReadError> {
        let mut start = Vec::new();
        self.input.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
        let input = BufReader::new(Cursor::new(start.to_vec()).chain(self.input));
        let looks_like_json = matches!(start.trim_ascii_start(), [] | [b'{' | b'[', ..]);
        Ok(match self.format {
            Some(Format::Jsonl) => Box::new(JsonRows::new(input)),
            None if looks_like_json => Box::new(JsonRows::new(input)),
            _ => Box::new(CsvRows::new(input, start)?),
        })
    }
}

fn by_extension(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        "csv" | "tsv" => Some(Format::Csv),
        _ => None,
    }
}
