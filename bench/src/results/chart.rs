//! A bar for each peer's median, with a line over its range, as SVG.

use std::fmt;

use super::Row;
use crate::figures::round;

const WIDTH: f64 = 680.0;
const BARS_LEFT: f64 = 230.0;
const LONGEST_BAR: f64 = 440.0;
const HEAD_HEIGHT: usize = 40;
const ROW_HEIGHT: usize = 26;
/// A page's theme does not reach into an image, so each colour stands out on white and on black.
const INK: &str = "#747c87";
const OURS: &str = "#2f81f7";
const THEIRS: &str = "#8c959f";

pub struct Chart<'a> {
    pub trial: &'a str,
    pub row: &'a Row,
}

impl Chart<'_> {
    pub fn title(&self) -> String {
        let better = if self.row.is_rate() { "more" } else { "less" };
        format!("{}: {} ({better} is better)", self.trial, self.row.name)
    }

    pub fn file_name(&self) -> String {
        let figure = self.row.name.split(',').next().unwrap_or_default();
        let words = [self.trial, figure].into_iter().flat_map(|it| it.split([' ', ',', '-']));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        words.join("-").to_lowercase() + ".svg"
    }
}

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bars = self.row.ranking();
        let height = HEAD_HEIGHT + bars.len() * ROW_HEIGHT;
        let largest = bars.iter().map(|(_, it)| it.max).fold(f64::MIN_POSITIVE, f64::max);
        let length = |value: f64| value.max(0.0) / largest * LONGEST_BAR;
        writeln!(
            f,
            "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' \
             viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='14' fill='{INK}'>\n\
             <text y='20' font-size='16' font-weight='bold'>{}</text>",
            self.title()
        )?;
        for (place, (peer, spread)) in bars.into_iter().enumerate() {
            let [bar, min, max] = [spread.median, spread.min, spread.max].map(length);
            let (fill, opacity) = if peer.is_laterq() { (OURS, 0.9) } else { (THEIRS, 0.55) };
            writeln!(
                f,
                "<g transform='translate({BARS_LEFT} {top})'>\
                 <text x='-66' y='14' text-anchor='end'>{name}</text>\
                 <text x='-8' y='14' text-anchor='end' font-weight='bold'>{median}</text>\
                 <rect width='{bar:.1}' height='18' fill='{fill}' opacity='{opacity}'/>\
                 <path d='M{min:.1} 9H{max:.1}' stroke='{INK}' stroke-width='2'/></g>",
                top = HEAD_HEIGHT + place * ROW_HEIGHT,
                name = peer.heading(),
                bar = bar.max(1.0),
                median = round(spread.median),
            )?;
        }
        writeln!(f, "</svg>")
    }
}
