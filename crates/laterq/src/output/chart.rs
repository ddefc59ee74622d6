//! A bar chart with one line per bar.

use super::text::number;

const BAR_CELLS: u128 = 40;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

pub fn bar_chart(bars: &[(String, u64)]) -> Vec<String> {
    let highest = bars.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let width = number(highest).len();
    let line = |(label, count): &(String, u64)| {
        let line = format!("{label}  {:>width$} │{}", number(*count), bar(*count, highest));
        line.trim_end().to_owned()
    };
    bars.iter().map(line).collect()
}

/// Rounded up, so that one message beside a million still shows.
fn bar(count: u64, highest: u64) -> String {
    let eighths = (u128::from(count) * BAR_CELLS * 8).div_ceil(u128::from(highest.max(1))) as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_scaled_to_the_highest_and_only_zero_is_blank() {
        let bars = [0, 1, 500_000, 1_000_000].map(|count| ("t".to_owned(), count));
        let expected = [
            "t          0 │".to_owned(),
            "t          1 │▏".to_owned(),
            format!("t    500,000 │{}", "█".repeat(20)),
            format!("t  1,000,000 │{}", "█".repeat(40)),
        ];
        assert_eq!(bar_chart(&bars), expected);
    }
}
