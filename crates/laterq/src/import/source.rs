//! Opens the file, and picks its reader.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueEnum};
use indicatif::ProgressBar;

use super::csv;
use super::encoding::Encoding;
use super::fields::Mapping;
use super::json_lines::JsonRows;
use super::row::{ReadError, Rows};
use super::xlsx::Workbook;
use crate::exit::Exit;
use crate::output::{self, Progress};

/// The format and the header are looked for in this much of the file.
const START_BYTES: u64 = 256 << 10;
const ZIP_START: [u8; 4] = *b"PK\x03\x04";
/// Of `.xls`, and of a workbook with a password.
const COMPOUND_FILE_START: [u8; 4] = *b"\xd0\xcf\x11\xe0";

#[derive(Args)]
pub struct SourceArgs {
    /// CSV, an .xlsx workbook or JSON Lines, with fields named as in a publish; `-` is stdin
    file: PathBuf,
    /// Take a field from the column with this heading, as in key="Order ID"; can be repeated.
    /// Other columns are left out, or make up a JSON body if no column is the body
    #[arg(long = "column", value_name = "FIELD=HEADING")]
    mappings: Vec<Mapping>,
    /// A text file's encoding, such as gbk, big5, shift_jis, windows-1252 or utf-16le
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    encoding: Encoding,
    /// The workbook's sheet to read [default: the only one that has the headings]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// The file's format [default: by its extension, or else by how it starts]
    #[arg(long)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Jsonl,
    Csv,
    Xlsx,
}

pub struct Source {
    pub name: String,
    /// It is cleared when its last copy is dropped.
    _bar: ProgressBar,
    args: SourceArgs,
    input: Box<dyn Read>,
    /// What a workbook's rows borrow from.
    workbook: Option<Workbook>,
}

impl SourceArgs {
    pub fn open(self) -> Result<Source> {
        for (index, Mapping { field, .. }) in self.mappings.iter().enumerate() {
            if self.mappings[..index].iter().any(|earlier| earlier.field == *field) {
                return Err(Exit::BadInput.because(format!("--column: {field} is given twice")));
            }
        }
        let (name, size, input): (_, _, Box<dyn Read>) = if self.file == Path::new("-") {
            ("stdin".to_owned(), None, Box::new(io::stdin()))
        } else {
            let name = self.file.display().to_string();
            let file = File::open(&self.file)
                .map_err(|error| Exit::BadInput.because(format!("cannot open {name}: {error}")))?;
            let size = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (name, size, Box::new(file))
        };
        let bar = output::progress("Checking", Progress::Bytes(size));
        let input = Box::new(bar.wrap_read(input));
        Ok(Source { name, _bar: bar, args: self, input, workbook: None })
    }
}

impl Source {
    pub fn rows(&mut self) -> Result<Box<dyn Rows + '_>, ReadError> {
        let Self { args, input, workbook, .. } = self;
        let first = read_start(input, ZIP_START.len() as u64)?;
        if first == COMPOUND_FILE_START {
            let problem = "this is an .xls workbook, or one with a password; \
                           save it as .xlsx without a password";
            return Err(ReadError::Whole(problem.to_owned()));
        }
        let format = args.format.or_else(|| by_extension(&args.file));
        let is_workbook = first == ZIP_START || format == Some(Format::Xlsx);
        let input = Cursor::new(first).chain(input);
        if !is_workbook {
            return text_rows(input, format, args);
        }
        let workbook = workbook.insert(Workbook::open(input)?);
        Ok(Box::new(workbook.rows(args.sheet.as_deref(), &args.mappings)?))
    }
}

fn text_rows<'a>(
    input: impl Read + 'a,
    format: Option<Format>,
    SourceArgs { encoding, mappings, .. }: &SourceArgs,
) -> Result<Box<dyn Rows + 'a>, ReadError> {
    let mut input = encoding.decode(input);
    let start = read_start(&mut input, START_BYTES)?;
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let input = BufReader::new(Cursor::new(start.to_vec()).chain(input));
    let looks_like_json = match start.trim_ascii_start() {
        [] => mappings.is_empty(),
        [first, ..] => matches!(first, b'{' | b'['),
    };
    if !format.map_or(looks_like_json, |format| format == Format::Jsonl) {
        return Ok(Box::new(csv::rows(input, start, *encoding, mappings)?));
    }
    if !mappings.is_empty() {
        let problem = "--column: JSON Lines has no columns; name each line's fields as in a \
                       publish, or give --format csv if this is CSV";
        return Err(ReadError::Whole(problem.to_owned()));
    }
    Ok(Box::new(JsonRows::new(input, *encoding)))
}

fn read_start(input: &mut impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    input.take(bytes).read_to_end(&mut start)?;
    Ok(start)
}

fn by_extension(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
        "jsonl" | "ndjson" | "json" => Some(Format::Jsonl),
        "csv" | "tsv" => Some(Format::Csv),
        "xlsx" => Some(Format::Xlsx),
        _ => None,
    }
}
