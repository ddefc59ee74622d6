//! Puts the charts and the tables on a Markdown page.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::chart::Chart;
use super::{Results, Row, TrialResults};

const BEGIN: &str = "<!-- Written by `cargo xtask bench --page`. -->";
const END: &str = "<!-- End of the written part. -->";
const CHARTS: &str = "charts";
const CHARTED_FIGURES: [&str; 7] = [
    "rate, k/s",
    "send p99, ms",
    "cancel p99, ms",
    "lateness p50, ms",
    "lateness p99, ms",
    "resting memory, MiB",
    "serving after kill -9, ms",
];
const METHOD: &str = "One generator drives every system on loopback, each on a new server with a \
    sync before every confirmation, except as marked with †. A bar is a median, and the line on \
    it is the range. A number after a name is the smaller size that a slow peer got.";

impl Results {
    /// Replaces the part of the page that an earlier call wrote, or else adds one at its end.
    pub fn write_page(&self, page: &Path) -> Result<()> {
        let folder = page.with_file_name(CHARTS);
        fs::create_dir_all(&folder)?;
        let mut part = format!("{BEGIN}\n\n{METHOD}\n\n");
        for trial in &self.trials {
            part += &format!("### {}\n\n", trial.name);
            for chart in charts(trial) {
                fs::write(folder.join(chart.file_name()), chart.to_string())?;
                part += &format!("![{}]({CHARTS}/{})\n\n", chart.title(), chart.file_name());
            }
            part += &self.tables(trial).to_string();
        }
        part += &self.notes().to_string();
        let old = if page.exists() { fs::read_to_string(page)? } else { String::new() };
        let (before, after) = match old.split_once(BEGIN) {
            Some((before, rest)) => {
                (before, rest.split_once(END).with_context(|| format!("it lacks {END}"))?.1)
            }
            None => (old.as_str(), "\n"),
        };
        Ok(fs::write(page, format!("{before}{part}\n\n{END}{after}"))?)
    }
}

fn charts(trial: &TrialResults) -> impl Iterator<Item = Chart<'_>> {
    let is_charted =
        |row: &&Row| row.peers.len() > 1 && CHARTED_FIGURES.contains(&row.name.as_str());
    trial.figures.iter().filter(is_charted).map(|row| Chart { trial: &trial.name, row })
}
