//! Durations and times: what is accepted must read back the same from how it is written.

use laterq_core::{
    DAY_MS, format_duration, format_time, parse_duration, parse_time, parse_time_zone,
};
use laterq_fuzz::fuzz;

#[test]
fn durations() {
    let samples =
        ["1500ms", "1h 30m", "7d", "2 hours", "PT30M", "-P1DT0.5S", "1.5h", "3 weeks ago"];
    fuzz(20_000, |mutator| {
        let sample = mutator.pick(&samples);
        let text = mutator.text(sample);
        // Every field's own limit is far below what can be written in days.
        if let Ok(millis) = parse_duration("field", &text)
            && (millis / DAY_MS).abs() < 1_000_000
        {
            assert_eq!(parse_duration("field", &format_duration(millis)), Ok(millis), "{text:?}");
        }
    });
}

#[test]
fn times() {
    let samples = [
        "2027-01-05T10:30:00.000Z",
        "2027-03-14 02:30",
        "9999-12-30T23:59:59.9999+14:00",
        "0000-01-01T00:00:60-00:30",
        "2027-11-07T01:30:00-05:00[America/New_York]",
    ];
    fuzz(20_000, |mutator| {
        let sample = mutator.pick(&samples);
        let text = mutator.text(sample);
        let zone = match mutator.flip() {
            true => parse_time_zone("field", "America/New_York"),
            false => parse_time_zone("field", &mutator.text("Etc/GMT+5")),
        };
        if let Ok(at) = parse_time("field", &text, zone.ok().as_ref()) {
            assert_eq!(parse_time("field", &format_time(at), None), Ok(at), "{text:?}");
        }
    });
}
