//! Everything that reaches the terminal passes through here: results on stdout, notes and progress
//! on stderr. Unlike `println!`, nothing here panics on a closed pipe.

pub mod chart;
pub mod listing;
pub mod text;

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::exit::Exit;
use text::harmless;

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` for a program, or lets `for_people` print it.
    pub fn report<T: Serialize>(
        self,
        value: &T,
        for_people: impl FnOnce(&T) -> Result<()>,
    ) -> Result<()> {
        if self.json { write(&json_line(value)?) } else { for_people(value) }
    }

    /// Prints `value` for a program, or `sentence` for a person.
    pub fn confirm(self, value: &impl Serialize, sentence: &str) -> Result<()> {
        self.report(value, |_| line(sentence))
    }
}

/// Writes to stdout and flushes: after `Ok`, the bytes have left this process.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| {
        let closed = error.kind() == io::ErrorKind::BrokenPipe;
        let exit = if closed { Exit::OutputClosed } else { Exit::Failed };
        exit.because(format!("cannot write the output: {error}"))
    })
}

pub fn line(text: &str) -> Result<()> {
    write(format!("{}\n", harmless(text)).as_bytes())
}

/// A line on stderr, which is not worth failing for.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", harmless(text));
}

/// `value` on one line. A line break in a JSON body can only be layout, so a space stands for it.
pub fn json_line(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec(value)?;
    json.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b' ');
    json.push(b'\n');
    Ok(json)
}

/// Aligned columns under `header`.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
    table.set_header(header.to_vec());
    for row in rows {
        table.add_row(row.iter().map(|cell| harmless(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    write(format!("{}\n", table.trim_fmt()).as_bytes())
}

/// One name and value a line.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let fields: Vec<_> = fields.into_iter().collect();
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    fields.iter().try_for_each(|(name, value)| line(format!("{name:width$}  {value}").trim_end()))
}

pub enum Progress {
    Bytes(Option<u64>),
    Messages(u64),
}

/// A bar on stderr, if that is a terminal. It clears itself when dropped.
pub fn progress(doing: &'static str, total: Progress) -> ProgressBar {
    let (total, template) = match total {
        Progress::Bytes(None) => (0, "{msg} {spinner} {bytes}"),
        Progress::Bytes(Some(total)) => (total, "{msg} {bar:30} {bytes}/{total_bytes}, {eta} left"),
        Progress::Messages(total) => (total, "{msg} {bar:30} {human_pos}/{human_len}, {eta} left"),
    };
    let style = ProgressStyle::with_template(template);
    ProgressBar::new(total)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}

/// Like [`progress`], for work whose length is unknown.
pub fn spinner(doing: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(doing);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    spinner.with_finish(ProgressFinish::AndClear)
}
