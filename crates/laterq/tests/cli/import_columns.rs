//! import of a shop's own file: its headings and its encoding.

use serde_json::{Value, json};

use crate::import::{fixture, messages};
use crate::support::Broker;

const SHOP: &str = "--column key=订单号 --column due_at=到期时间 --time-zone Asia/Shanghai";

#[test]
fn a_shops_file_reads_alike_in_gbk_and_in_both_calendars_of_a_workbook() {
    let broker = Broker::start();
    let expected = |[first, second]: [Value; 2]| {
        json!([
            {"key": "202701011234567", "due_at": "2027-03-01T01:00:00.000Z", "body": first},
            {"key": "2027010112345678901", "due_at": "2027-03-01T16:00:00.000Z", "body": second},
        ])
    };
    for (name, flags) in
        [("shop-gbk.csv", "--encoding GBK"), ("shop.xlsx", ""), ("shop-1904.xlsx", "")]
    {
        let command = format!("import t --dry-run --json {SHOP} {flags}");
        let with_body = broker.run_with(&command, &[&fixture(name), "--column", "body=remarks"]);
        assert!(with_body.stderr.contains("Left out: \"金额\""), "{with_body:?}");
        assert_eq!(messages(with_body), expected([json!("关闭订单, 未付款"), json!("café")]));

        let piped = broker.pipe(std::fs::read(fixture(name)).unwrap(), &format!("{command} -"));
        let bodies = [
            json!({"Remarks": "关闭订单, 未付款", "金额": "12.5"}),
            json!({"Remarks": "café", "金额": "7"}),
        ];
        assert_eq!(messages(piped), expected(bodies), "{name}");
    }
    let without_zone = "import t --column key=订单号 --column due_at=到期时间";
    broker.run_with(without_zone, &[&fixture("shop.xlsx")]).fails(2, "pass --time-zone");
}

#[test]
fn headings_are_found_in_any_layout() {
    let broker = Broker::start();
    let command = "import t - --dry-run --json --column key=réf --column Delay=wait-for";
    for rows in [
        "Réf,Wait for,\"Note, short\"\n007,1m,\"a \"\"b\"\"\"\n",
        "Réf,all\n\nRÉF;WAIT_FOR;Note, short;\n;;;\n007;1m;a \"b\";\nRÉF;WAIT_FOR;Note, short;\n",
        "Orders\nNote, short\tréf\twaitFor\na \"b\"\t=\"007\"\t1m\n",
        "Réf, \"Note, short\", Wait for\n007, \"a \"\"b\"\"\", 1m\n",
    ] {
        let expected = json!([{"key": "007", "delay": "1m", "body": {"Note, short": "a \"b\""}}]);
        assert_eq!(messages(broker.pipe(rows, command)), expected, "{rows}");
    }
}

#[test]
fn a_column_with_a_fields_name_holds_it_unless_column_says_otherwise() {
    let broker = Broker::start();
    let rows = "No,Key,Delay,Tag,Empty\nA-1,k,1m,t,\n";
    let flags = "--column key=No --column dedup_id=No --column tag=";
    assert_eq!(
        messages(broker.pipe(rows, &format!("import t - --dry-run --json {flags}"))),
        json!([{"key": "A-1", "dedup_id": "A-1", "delay": "1m", "body": {"Key": "k", "Tag": "t"}}])
    );
}

#[test]
fn text_is_read_in_the_named_encoding() {
    let broker = Broker::start();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (file, name, body) in [
        (b"body\ncaf\xe9\n".to_vec(), "windows-1252", "café"),
        // The second byte of this character is `|` in ASCII.
        (b"body|key\n\x83\x7c|\n".to_vec(), "shift_jis", "ポ"),
        (utf16("\u{feff}body\tkey\r\n订单\t\r\n"), "utf-16le", "订单"),
        (b"{\"body\":\"\xb6\xa9\"}".to_vec(), "gbk", "订"),
        ("body\n\u{fffd}\n".into(), "UTF-8", "\u{fffd}"),
    ] {
        let read = broker.pipe(file, &format!("import t - --dry-run --json --encoding {name}"));
        assert_eq!(messages(read), json!([{"body": body}]), "{name}");
    }
}

#[test]
fn a_refusal_names_the_flag_that_fixes_it() {
    let broker = Broker::start();
    let cases: &[(&[u8], &str, &str)] = &[
        (b"Order,Remarks\na,b\n", "", "--column FIELD=HEADING"),
        (b"Orders\n\xb6\xa9\xb5\xa5\na\n", "--column key=订单", "line 2: not UTF-8 text; name the"),
        (b"{\"body\":\"\xb6\xa9\"}\n", "", "with --encoding"),
        (b"body\na\n\xb6\n", "--encoding gbk", "line 3: not GBK text"),
        (b"body\na\n\xb6", "--encoding gbk", "line 3: not GBK text"),
        (b"{\"body\":\"\xff\"}\n", "--encoding gbk", "line 1: not GBK text"),
        (b"", "--encoding klingon", "such as gbk"),
        (b"Order,Remarks\na,b\n", "--column key=No", "header, has \"Order\", \"Remarks\""),
        (b"No,No\na,b\n", "--column key=No", "two columns are headed \"No\""),
        (b"No,a,a\na,b,c\n", "--column key=No", "two columns are headed \"a\""),
        (b"No,a\na,b,c\n", "--column body=No", "line 2: \"c\" stands in column 3"),
        (b"No,Payment\na,2.02701E+15\n", "--column key=No", "is in scientific notation"),
        (b"", "--column key=a --column key=b", "key is given twice"),
        (b"", "--column No=key", "\"No\" is not a field"),
        (b"", "--column key", "write FIELD=HEADING"),
        (b"{}\n", "--column key=No", "JSON Lines has no columns"),
    ];
    for (file, flags, problem) in cases {
        broker.pipe(file, &format!("import t - {flags}")).fails(2, problem);
    }
    assert_eq!(broker.ok("topic list"), "No topics\n");
}
