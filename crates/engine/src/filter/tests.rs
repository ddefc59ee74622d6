use super::*;

const PROPERTIES: [(&str, &str); 7] = [
    ("n", "5"),
    ("m", "10"),
    ("price", "2.5"),
    ("big", "4000000000"),
    ("city", "O'Hare 北"),
    ("on", "True"),
    ("TAGS", "paid"),
];

fn holds(text: &str) -> bool {
    let find = |name: &str| PROPERTIES.iter().find(|it| it.0 == name).map(|it| it.1);
    Filter::parse("f", text).unwrap().matches(find)
}

#[test]
fn conditions_that_hold() {
    for text in [
        "n = 5 and n <> 6 AND n = '5' AND 5 = n AND n = 5.0 AND n = +5L",
        "n < m AND n > -1 AND n >= 5 AND n <= .5e1 AND price > 2.0",
        "n BETWEEN 5 AND 6 AND n NOT BETWEEN 6 AND 7",
        "big > 3000000000",
        "TAGS IS NOT NULL AND tags IS NULL",
        "TAGS IN ('new', 'paid') AND TAGS NOT IN ('new')",
        "city = 'O''Hare 北' AND city CONTAINS 'Hare' AND city NOT STARTSWITH 'H' AND city ENDSWITH '北'",
        "on = TRUE AND n = FALSE",
        "n = 1 AND n = 2 OR n = 5",
        "absent = 1 OR n = 5",
        "n = 5 OR city > 1",
        "NOT (absent = 1 AND n = 6)",
        "TRUE /* always */ -- and nothing else",
    ] {
        assert!(holds(text), "{text}");
    }
}

#[test]
fn what_is_unknown_or_unreadable_does_not_hold_and_nor_does_its_opposite() {
    for text in [
        "absent = 1",
        "absent <> 'x'",
        "absent IN ('x')",
        "absent BETWEEN 1 AND 2",
        "absent",
        "-n < 0",
        "price > 2",
        "big > 1",
        "city > 1 OR n = 5",
        "TRUE = on",
    ] {
        assert!(!holds(text) && !holds(&format!("NOT ({text})")), "{text}");
    }
    for text in ["absent NOT CONTAINS 'x'", "city CONTAINS ''", "on", "NOT n = 6"] {
        assert!(!holds(text), "{text}");
    }
}

#[test]
fn a_refusal_names_the_cause() {
    for (text, cause) in [
        ("", "ends where it needs a property"),
        ("n = 5 m = 6", "has \"m\" where it needs"),
        ("city LIKE 'O%'", "has \"LIKE\" where it needs"),
        ("n != 5", "write != as <>"),
        ("n = NULL", "write IS NULL"),
        ("n > 'a'", "orders what is not a number"),
        ("n IN (1)", "needs a text in single quotes"),
        ("n BETWEEN 2 AND 1", "begins above its end"),
        ("n = 99999999999999999999", "no number of 64 bits"),
        ("city = 'open", "close its quote"),
        ("5", "needs a condition"),
        (&"(".repeat(8_000), "nested more than 32 deep"),
        (&"NOT ".repeat(2_000), "nested more than 32 deep"),
        (&["n"; 2_000].join("="), "nested more than 32 deep"),
        (&" ".repeat(8_193), "longer than 8192 bytes"),
    ] {
        let detail = Filter::parse("f", text).unwrap_err().detail;
        assert!(detail.starts_with("f: the filter ") && detail.contains(cause), "{detail}");
    }
    assert!(holds(&["n=5"; 1_000].join(" AND ")));
}
