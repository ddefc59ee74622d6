use super::*;
use crate::options::tests::settings;
use crate::stomp::Command;

const HEADERS: [(&str, &str); 5] = [
    ("message-id", "ID:host-1:1"),
    ("timestamp", "1798200000000"),
    ("expires", "0"),
    ("priority", "4"),
    ("destination", "/queue/in"),
];

fn setup(keys: &str) -> Setup {
    Setup::new(&settings(&format!("intake = 'in'\n{keys}"))).unwrap()
}

fn frame(properties: &[(&str, &str)]) -> Frame {
    let headers =
        properties.iter().chain(&HEADERS).map(|&(name, value)| (name.into(), value.into()));
    Frame { command: Command::Message, headers: headers.collect(), body: "hi".into(), cut: false }
}

fn arrival(properties: &[(&str, &str)]) -> Result<Arrival, String> {
    read(&frame(properties), &setup("target = 'out'\ntime_zone = 'Asia/Shanghai'"))
}

#[test]
fn the_period_is_also_the_first_wait_if_there_is_no_delay() {
    let repeating = arrival(&[(DELAY, "0"), (PERIOD, "500"), (REPEAT, "2"), (CRON, "")]).unwrap();
    assert_eq!(repeating.due, Some(Due::After { field: PERIOD, delay_ms: 500 }));
    assert_eq!(repeating.repeat, Some(Repeat { times: 2, period_ms: 500 }));
    assert_eq!(repeating.key.as_deref(), Some("ID:host-1:1"));
    assert_eq!(repeating.headers, [("original_timestamp".into(), "1798200000000".into())]);

    let once = arrival(&[(DELAY, "9"), (PERIOD, "500")]).unwrap();
    assert_eq!(once.due, Some(Due::After { field: DELAY, delay_ms: 9 }));
    assert_eq!((once.repeat, once.key), (None, None));
}

#[test]
fn what_recurs_without_end_is_a_schedule_named_after_its_key() {
    let cron = arrival(&[(CRON, "0 9 * * 1"), ("laterq_key", "A-1")]).unwrap().recurring.unwrap();
    assert_eq!(cron.name, "activemq.A-1");
    assert!(matches!(cron.rule, Rule::Cron { time_zone, .. } if time_zone == "Asia/Shanghai"));

    let earliest = Timestamp::now().as_millisecond() + 1_000;
    let endless = arrival(&[(DELAY, "1000"), (PERIOD, "60000"), (REPEAT, "-1")]);
    let Recurring { name, rule, start_at } = *endless.unwrap().recurring.unwrap();
    assert_eq!(name, "activemq-972bb3252c7e861d876306af4ad3467e");
    assert_eq!(rule, Rule::Every { interval_ms: 60_000 });
    assert!(start_at >= Some(earliest));
}

#[test]
fn a_refusal_names_the_property() {
    for (properties, named) in [
        (&[(DELAY, "5s")][..], DELAY),
        (&[(PERIOD, "-1")], PERIOD),
        (&[(REPEAT, "1001")], REPEAT),
        (&[(REPEAT, "-1"), (CRON, "* * * * *")], REPEAT),
        (&[("laterq_delay", "1s"), (CRON, "* * * * *")], "laterq_delay"),
        (&[(CRON, "0 9 1 * 1")], "AMQ_SCHEDULED_CRON: "),
        (&[("priority", "high")], "priority"),
        (&[("subscription", "clashes")], "a name that STOMP uses"),
        (&[("transaction", "T-1")], "transaction"),
    ] {
        let refusal = arrival(properties).unwrap_err();
        assert!(refusal.contains(named), "{refusal}");
    }
    let series = frame(&[(CRON, "* * * * *"), (REPEAT, "1")]);
    assert!(read(&series, &setup("")).unwrap_err().contains("target"));
}

#[test]
fn empty_text_is_taken_only_as_a_cancel_or_on_request() {
    let empty = |properties| Frame { body: Default::default(), ..frame(properties) };
    assert!(read(&empty(&[]), &setup("")).is_err());
    assert!(read(&empty(&[]), &setup("forward_empty_text = true")).is_ok());
    assert!(read(&empty(&[("laterq_cancel", "A-1")]), &setup("")).is_ok());
    assert!(read(&empty(&[("content-length", "0")]), &setup("")).is_ok());
}

#[test]
fn no_property_panics() {
    let setup = setup("target = 'out'");
    let properties = [(DELAY, "1000"), (PERIOD, "60000"), (REPEAT, "-1"), (CRON, "")];
    laterq_fuzz::fuzz(20_000, |mutator| {
        let mut frame = frame(&properties);
        for _ in 0..2 {
            let (_, value) = &mut frame.headers[mutator.below(7)];
            *value = mutator.text(value);
        }
        if let Ok(arrival) = read(&frame, &setup) {
            assert_ne!(arrival.due.is_some(), arrival.recurring.is_some());
        }
    });
}
