//! import of workbooks that are built here, cell by cell.

use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::import::messages;
use crate::support::Broker;

const DRY_RUN: &str = "import t - --dry-run --json --time-zone UTC";
const RELATIONSHIP: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
/// 0 is general, 1 a date, 2 a date and time, 3 a duration, and 4 has leading zeros.
const STYLES: &str = r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="000000"/></numFmts>
    <cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="22"/><xf numFmtId="46"/>
    <xf numFmtId="164"/></cellXfs></styleSheet>"#;
const LONG_TEXT: &str = r#"<c t="s"><v>0</v></c>"#;

/// The sheets are named `S0`, `S1` and so on.
fn workbook(sheets: &[&str]) -> Vec<u8> {
    let link = |id: &str, kind, target: &str| {
        format!(r#"<Relationship Id="{id}" Type="{RELATIONSHIP}/{kind}" Target="{target}"/>"#)
    };
    let (mut parts, mut list, mut links) = (Vec::new(), String::new(), String::new());
    for (index, sheet) in sheets.iter().enumerate() {
        let (id, path) = (format!("S{index}"), format!("worksheets/{index}.xml"));
        list += &format!(r#"<sheet name="{id}" r:id="{id}"/>"#);
        links += &link(&id, "worksheet", &path);
        parts.push((format!("xl/{path}"), format!("<worksheet>{sheet}</worksheet>")));
    }
    let root = link("book", "officeDocument", "xl/workbook.xml");
    let book = format!(
        r#"<workbook xmlns:r="{RELATIONSHIP}"><sheets>{list}</sheets>
        <calcPr fullCalcOnLoad="1"/></workbook>"#
    );
    let fixed = [
        ("_rels/.rels", format!("<Relationships>{root}</Relationships>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/workbook.xml", book),
        ("xl/styles.xml", STYLES.to_owned()),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{}</t></si></sst>", "x".repeat(1 << 16))),
    ];
    parts.extend(fixed.map(|(name, xml)| (name.to_owned(), xml)));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in parts {
        archive.start_file(name, SimpleFileOptions::default().compression_level(Some(2))).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// A cell is text, unless it is XML.
fn sheet(rows: &[&[&str]]) -> String {
    let cell = |cell: &&str| match cell {
        xml if xml.starts_with('<') => (*xml).to_owned(),
        text => format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#),
    };
    let row = |row: &&[&str]| format!("<row>{}</row>", row.iter().map(cell).collect::<String>());
    format!("<sheetData>{}</sheetData>", rows.iter().map(row).collect::<String>())
}

fn merged(range: &str) -> String {
    format!(r#"<mergeCells><mergeCell ref="{range}"/></mergeCells>"#)
}

/// Overwrites the unpacked size of the first part, in its own header and in the directory.
fn declaring(size: u32, mut book: Vec<u8>) -> Vec<u8> {
    let directory = book.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    for offset in [22, directory + 24] {
        book[offset..offset + 4].copy_from_slice(&size.to_le_bytes());
    }
    book
}

#[test]
fn typed_cells_are_read_as_they_are_shown() {
    let broker = Broker::start();
    for (field, cell, value) in [
        ("key", "<c><v>2.02701011234567E+14</v></c>", json!("202701011234567")),
        ("key", r#"<c s="4"><v>123</v></c>"#, json!("000123")),
        ("key", r#"<c t="str"><f>"A-"&amp;7</f><v>A-7</v></c>"#, json!("A-7")),
        ("delay_ms", "<c><f>1.1*1500</f><v>1650.0000000000002</v></c>", json!(1650)),
        ("delay", r#"<c s="3"><v>1.5</v></c>"#, json!("36:00:00")),
        ("due_at", r#"<c s="2"><v>46447</v></c>"#, json!("2027-03-01T00:00:00.000Z")),
        ("due_at", r#"<c s="1"><v>46447.3749999999</v></c>"#, json!("2027-03-01T09:00:00.000Z")),
        ("due_at", r#"<c t="d"><v>2027-03-01T09:00:00</v></c>"#, json!("2027-03-01T09:00:00.000Z")),
        ("body", r#"<c t="b"><v>1</v></c>"#, json!("TRUE")),
    ] {
        let book = workbook(&[&sheet(&[&[field, "tag"], &[cell]])]);
        assert_eq!(messages(broker.pipe(book, DRY_RUN)), json!([{field: value}]), "{cell}");
    }
}

#[test]
fn a_doubtful_cell_is_refused_unless_its_column_is_left_out() {
    let broker = Broker::start();
    for (field, cell, problem) in [
        ("key", "<c><v>2.02701011234567E+17</v></c>", "key: cell B2 is a number of more than 15"),
        ("key", r#"<c s="1"><v>46447</v></c>"#, "is a date or a formatted number"),
        ("tag", r#"<c t="e"><f>1/0</f><v>#DIV/0!</v></c>"#, "cell B2 is a spreadsheet error"),
        ("key", "<c><f>A1</f><v/></c>", "never calculated"),
        ("key", "<c><f>A1</f><v>0</v></c>", "never calculated"),
        ("due_at", r#"<c s="1"><v>46447</v></c>"#, "has no time of day"),
        ("due_at", r#"<c s="2"><v>-1</v></c>"#, "its number is none"),
        ("due_at", "<c><v>46447.375</v></c>", "line 2: due_at: \"46447.375\""),
    ] {
        let book = workbook(&[&sheet(&[&["Note", "Other"], &["a", cell]])]);
        let command = format!("{DRY_RUN} --column body=Note");
        assert_eq!(messages(broker.pipe(&book, &command)), json!([{"body": "a"}]));
        broker.pipe(&book, &format!("{command} --column {field}=Other")).fails(2, problem);
    }
    let book = workbook(&[&sheet(&[&["No", "Payment"], &["a", "<c><v>1E+17</v></c>"]])]);
    broker.pipe(book, "import t - --column key=No").fails(2, "body: cell B2 is a number of more");
}

#[test]
fn a_cell_that_is_merged_into_another_is_ambiguous() {
    let broker = Broker::start();
    let rows = sheet(&[&["body", "tag"], &["a", "t"], &["b"]]);
    let book = workbook(&[&(rows + &merged("B2:B3"))]);
    broker.pipe(&book, DRY_RUN).fails(2, "line 3: tag: cell B3 is merged into another");
    let read = broker.pipe(&book, &format!("{DRY_RUN} --column tag="));
    assert_eq!(messages(read), json!([{"body": "a"}, {"body": "b"}]));
}

#[test]
fn one_of_several_sheets_must_be_chosen() {
    let broker = Broker::start();
    let book = workbook(&[&sheet(&[&["key"], &["a"]]), &sheet(&[&["key"], &["b"]])]);
    broker.pipe(&book, DRY_RUN).fails(2, "choose with --sheet from \"S0\", \"S1\"");
    broker.pipe(&book, "import t - --sheet S2").fails(2, "no sheet is named \"S2\"");
    let read = broker.pipe(&book, &format!("{DRY_RUN} --sheet s1"));
    assert_eq!(messages(read), json!([{"key": "b"}]));
}

#[test]
fn a_sheet_without_the_headings_is_skipped_with_a_note() {
    let book = workbook(&[&sheet(&[&["Read me"]]), &sheet(&[&["No"], &["a"]])]);
    let read = Broker::start().pipe(book, &format!("{DRY_RUN} --column key=no"));
    assert!(read.stderr.contains("Skipped a sheet without the headings: \"S0\""), "{read:?}");
    assert_eq!(messages(read), json!([{"key": "a"}]));
}

#[test]
fn a_false_range_around_a_small_table_does_no_harm() {
    let rows = r#"<dimension ref="A1:XFD1048576"/>"#.to_owned() + &sheet(&[&["key"], &["a"]]);
    assert_eq!(messages(Broker::start().pipe(workbook(&[&rows]), DRY_RUN)), json!([{"key": "a"}]));
}

#[test]
fn an_absurd_or_unreadable_workbook_is_refused() {
    let broker = Broker::start();
    let small = sheet(&[&["key"], &["a"]]);
    let far = sheet(&[&["key"], &[r#"<c r="XFD1048576"><v>1</v></c>"#]]);
    for (book, problem) in [
        (declaring(1 << 30, workbook(&[&small])), "unpacks to more than 512 MiB"),
        (declaring(100 << 20, workbook(&[&small])), "more than 200 times its size"),
        (declaring(20, workbook(&[&small])), "larger than its declared"),
        (workbook(&[&sheet(&[&["body"], &[LONG_TEXT; 9000]])]), "unpacks to more than 512 MiB"),
        (workbook(&[&far]), "values reach to XFD1048576"),
        (workbook(&[&(small.clone() + &merged("A2:XFD1048576"))]), "merged ranges cover more"),
        (workbook(&[&sheet(&[])]), "no visible sheet has values"),
        (workbook(&[&small])[..200].to_vec(), "not a readable .xlsx workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".to_vec(), "this is an .xls workbook"),
    ] {
        broker.pipe(book, "import t -").fails(2, problem);
    }
    assert_eq!(broker.ok("topic list"), "No topics\n");
}
