use laterq_relay::BridgeSettings;

const BASE: &str = "kind = 'redis'\nurl = 'redis://:s3cret@host'\ntopic = 't'\n";

#[test]
fn a_bad_setting_is_named_and_no_password_shown() {
    for (lines, start) in [
        ("", "intake, target: neither is set"),
        ("intake = ''", "intake: is empty"),
        ("intake = 'a'\ndead_letter = 'a'", "dead_letter: is the intake"),
        ("target = 'a'\nname = 'a b'", "name: "),
        ("target = 'a'\npassword = ['s3cret']", "password: has the wrong type"),
        ("target = 'a'\npassword_file = 'absent'", "password_file: cannot read absent"),
        ("target = 'a'\ncert_file = 'a'", "cert_file, key_file: "),
        ("allowed_targets = ['a*b']", "allowed_targets: \"a*b\" has a * inside"),
    ] {
        let detail = format!("{BASE}{lines}").parse::<BridgeSettings>().unwrap_err().detail;
        assert!(detail.starts_with(start) && !detail.contains("s3cret"), "{detail}");
    }
}

#[test]
fn a_password_file_loses_its_line_break_and_is_never_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "s3cret \n").unwrap();
    let text = format!("{BASE}target = 'a'\npassword_file = {:?}", file.path());
    let settings: BridgeSettings = text.parse().unwrap();
    assert_eq!((settings.password.as_deref(), &*settings.name), (Some("s3cret "), "redis-t"));
    assert!(!format!("{settings:?}").contains("s3cret"));
}
