//! Puts the charts and the table on a Markdown page.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::Results;
use super::chart::Chart;

const BEGIN: &str = "<!-- Written by `cargo xtask bench --page`. -->";
const END: &str = "<!-- End of the written part. -->";
const CHARTS: &str = "charts";
const CHARTED_FIGURES: [&str; 5] = [
    "rate, k/s",
    "lateness p50, ms",
    "lateness p99, ms",
    "resting memory, MiB",
    "serving after kill -9, ms",
];
const METHOD: &str = "One generator drives every system on loopback, each on a new server with a \
    sync before every confirmation, except as marked with †. A bar is a median, and the line on \
    it is the range. The table says where a slow peer got fewer messages. \
    `bench/README.md` has the method.";

impl Results {
    /// Replaces the part of the page that an earlier call wrote, or else adds one at its end.
    pub fn write_page(&self, page: &Path) -> Result<()> {
        let folder = page.with_file_name(CHARTS);
        fs::create_dir_all(&folder)?;
        let mut part = format!("{BEGIN}\n\n{METHOD}\n\n");
        for chart in self.charts() {
            fs::write(folder.join(chart.file_name()), chart.to_string())?;
            part += &format!("![{}]({CHARTS}/{})\n\n", chart.title(), chart.file_name());
        }
        let old = if page.exists() { fs::read_to_string(page)? } else { String::new() };
        let (before, after) = match old.split_once(BEGIN) {
            Some((before, rest)) => {
                (before, rest.split_once(END).with_context(|| format!("it lacks {END}"))?.1)
            }
            None => (old.as_str(), "\n"),
        };
        Ok(fs::write(page, format!("{before}{part}{self}\n\n{END}{after}"))?)
    }

    fn charts(&self) -> impl Iterator<Item = Chart<'_>> {
        let all = self
            .trials
            .iter()
            .flat_map(|trial| trial.figures.iter().map(|row| Chart { trial: &trial.name, row }));
        all.filter(|Chart { row, .. }| {
            row.peers.len() > 1 && CHARTED_FIGURES.contains(&row.name.as_str())
        })
    }
}
