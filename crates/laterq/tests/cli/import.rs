//! How import reads files as people save them.

use serde_json::{Value, json};

use crate::support::{Broker, Finished};

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// What a dry run printed, as a JSON array.
#[track_caller]
pub fn messages(dry_run: Finished) -> Value {
    dry_run.ok().lines().map(|line| line.parse::<Value>().unwrap()).collect()
}

#[test]
fn files_as_people_save_them_read_like_a_clean_one() {
    let broker = Broker::start();
    let expected = json!([
        {"key": "A-1001", "due_at": "2027-03-01T09:00:00.000Z", "body": "close order, unpaid"},
        {"key": "007", "delay_ms": 1500000, "body": "café 订单"},
    ]);
    for name in ["clean.csv", "excel.csv", "titled.tsv", "typed.csv", "windows.jsonl"] {
        let by_name = broker.run_with("import t --dry-run --json", &[&fixture(name)]).ok();
        let messages: Value = by_name.lines().map(|line| line.parse::<Value>().unwrap()).collect();
        assert_eq!(messages, expected, "{name}");
        let bytes = std::fs::read(fixture(name)).unwrap();
        assert_eq!(broker.pipe(bytes, "import t - --dry-run --json").ok(), by_name, "{name}");
    }
    assert_eq!(broker.ok("topic list"), "No topics\n");
}

#[test]
fn every_column_is_read() {
    let broker = Broker::start();
    let rows = "body,body_base64,body_json,delay,delay_ms,delay_level,due_at,due_at_ms,time_zone,\
                spread,expires_after,key,tag,if_exists,dedup_id,headers\n\
                \x20a ,,,1m,,,,,,1s,2s,k,t,Keep,d,\"{\"\"h\"\":\"\"v\"\"}\"\n\
                ,AP8=,,,,3,,,,,,,,,,\n\
                ,,[1],,,,2027/3/1 9:00,,UTC,,,,,,,\n\
                ,,,,,,,1800000000000.0,,,,,,,,\n";
    let read = messages(broker.pipe(rows, "import t - --dry-run --json"));
    let expected = json!([
        {"body": " a ", "delay": "1m", "spread": "1s", "expires_after": "2s", "key": "k",
         "tag": "t", "if_exists": "keep", "dedup_id": "d", "headers": {"h": "v"}},
        {"body_base64": "AP8=", "delay_level": 3},
        {"body": [1], "due_at": "2027-03-01T09:00:00.000Z"},
        {"due_at_ms": 1800000000000_i64},
    ]);
    assert_eq!(read, expected);
}

#[test]
fn a_spreadsheets_guard_is_no_part_of_a_value() {
    let broker = Broker::start();
    for (cell, value) in [
        (r#"="000123""#, "000123"),
        (r#""=""000123""""#, "000123"),
        ("'000123", "000123"),
        ("`000123", "000123"),
        ("\u{200c}000123\t", "000123"),
        (r#"="1001.0""#, "1001.0"),
        ("'=a", "=a"),
    ] {
        let rows = format!("key,tag,dedup_id,delay_ms\n{cell},{cell},{cell},=\"5\"\n");
        let message: Value = broker.pipe(rows, "import t - --dry-run --json").ok().parse().unwrap();
        assert_eq!(message, json!({"key": value, "tag": value, "dedup_id": value, "delay_ms": 5}));
    }
}

#[test]
fn a_row_is_due_at_once_if_it_says_so_or_the_file_has_no_times() {
    let broker = Broker::start();
    for rows in [
        "key,due_at,time_zone\na,Now,UTC\nb,now,\n",
        "key\na\nb\n",
        "{\"key\":\"a\"}\n{\"due_at\":null,\"delay\":\"0s\"}\n",
    ] {
        let imported = broker.pipe(rows, "import t - --again").ok();
        assert_eq!(imported, "Imported 2 messages into t, 2 due at once\n");
    }
}

#[test]
fn a_local_time_is_one_instant_if_it_has_its_offset_or_the_clocks_do_not_change() {
    let rows = "due_at,time_zone\n2027-10-31 02:30+01,Europe/Berlin\n\
                2027-01-15 09:00,America/Vancouver\n";
    let printed = Broker::start().pipe(rows, "import t - --dry-run --json").ok();
    let expected = ["2027-10-31T01:30:00.000Z", "2027-01-15T16:00:00.000Z"];
    assert_eq!(printed, expected.map(|it| format!("{}\n", json!({"due_at": it}))).concat());
}

#[test]
fn a_bad_row_is_named_and_nothing_is_sent() {
    let broker = Broker::start();
    let cases: &[(&[u8], &str)] = &[
        (b"key,due_at\na,2027-03-01T09:00Z\nb,\n", "line 3: due_at: is blank, which is ambiguous"),
        (b"key,delay,due_at\na, ,=\"\"\n", "write now in the cell"),
        (b"key,delay,due_at\na,1m,now\n", "both now and another time"),
        (b"{\"key\":\"a\",\"due_at\":null}\n", "line 1: due_at: is null"),
        (b"key,due_at\na,1899-12-30 00:00Z\n", "before March 1973"),
        (b"due_at,time_zone\n2027/3/1,UTC\n", "has no time of day"),
        (b"due_at,time_zone\n2027-03-28 02:30,Europe/Berlin\n", "does not occur"),
        (b"due_at,time_zone\n2027-10-31 02:30,Europe/Berlin\n", "+02 for the first"),
        (b"key\n=A1\n", "line 2: key: \"=A1\" starts like a spreadsheet's formula"),
        (b"dedup_id\n=\"a\"&\"b\"\n", "starts like a spreadsheet's formula"),
        (b"tag\n'90s\n", "import JSON Lines to keep it"),
        (b"key,due_at\na,now\nb,01/02/2027\n", "line 3: due_at: \"01/02/2027\" is ambiguous"),
        (b"key,due_at\na,2027-03-01 09:00\n", "pass --time-zone"),
        (b"key;due_at_ms\na;1,7982E+12\n", "line 2: due_at_ms: \"1,7982E+12\" is in scientific"),
        (b"key,delay\n2.02701E+15,1m\n", "line 2: key: \"2.02701E+15\" is in scientific"),
        (b"key,delay\n1001.0,1m\n", "saved as a decimal"),
        (b"key,delay\n#N/A,1m\n", "spreadsheet error"),
        (b"key;delay_ms\na;1.500\n", "line 2: delay_ms: \"1.500\" is not a whole number"),
        (b"key,delay\r\n\r\n\"a\r\nb\",1m\r\nc,5000\r\n", "line 5: delay: \"5000\" has no unit"),
        (b"key,dealy,body\na,1m,x\n", "line 1: unknown column \"dealy\""),
        (b"Timers\n\norder,when\na,1m\n", "line 3: unknown column \"order\", \"when\""),
        (b"key,Key\na,b\n", "two columns are named `key`"),
        (b"key,body\na,one, two\n", "line 2: \"two\" stands in column 3"),
        (b"key,body,delay\na,x\n", "line 2: \"a\" has 2 of the header's 3 cells"),
        (b"key,body\na,\"open\nb,x\n", "line 2: a cell opens a quote"),
        (b"a,1m\nkey,delay\nb,1m\n", "line 1: this row stands above the header"),
        (b"key,delay_ms\na,5\nTotal,5\n", "line 3: the last row looks like totals"),
        (b"key,body\na,caf\xe9\n", "line 2: not UTF-8"),
        (b"\xff\xfek\0e\0y\0\n\0", "line 1: not UTF-8"),
        (b"{\"key\":\"a\"}\n\n{\"dealy\":\"1m\"}\n", "line 3: dealy: unknown field"),
        (b"{\"key\":7}\n", "line 1: key: invalid type"),
        (b"{\"key\":\"a\"},\n", "remove the comma"),
        (b"[{\"key\":\"a\"}]\n", "line 1: this is a JSON array"),
        (b"{\"due_at_ms\":1798200000}\n", "seconds"),
        (b"{\"body\":1,\"body_json\":\"2\"}\n", "only one of"),
    ];
    for (file, problem) in cases {
        broker.pipe(file, "import t -").fails(2, problem);
    }
    let late = "{\"delay\":\"1h\"}\n".repeat(1500) + "{\"if_exists\":\"keep\"}\n{\n";
    broker
        .pipe(late, "import t -")
        .fails(2, "line 1501: if_exists")
        .fails(2, "line 1502: not JSON");
    broker.run("import t missing.csv").fails(2, "cannot open missing.csv");
    assert_eq!(broker.ok("topic list"), "No topics\n");
}

#[test]
fn the_time_zone_flag_fills_in_only_where_a_row_has_none() {
    let broker = Broker::start();
    let rows = "due_at,time_zone,delay\n2027-03-01 09:00,,\n2027-03-02 09:00,UTC,\n\
                2027-03-03T09:00:00Z,,\n,,0s\n";
    let imported = broker.pipe(rows, "import t - --time-zone Asia/Shanghai").ok();
    assert_eq!(imported, "Imported 4 messages into t, 1 due at once\n");
    let listed = broker.json("list t --state scheduled");
    let expected = ["01T01", "02T09", "03T09"].map(|hour| format!("2027-03-{hour}:00:00.000Z"));
    assert_eq!(crate::support::column(&listed["messages"], "due_at"), json!(expected));
}
