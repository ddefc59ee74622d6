use clap::{CommandFactory, Parser};
use laterq_core::Limits;

use super::*;

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    args: ServeArgs,
}

fn load(flags: &str, toml: &str) -> Result<(Config, LevelFilter), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    let words = ["serve", "--config", file.path().to_str().unwrap()];
    let serve = Serve::try_parse_from(words.into_iter().chain(flags.split_whitespace())).unwrap();
    serve.args.load().map_err(|error| format!("{error:#}"))
}

#[test]
fn the_file_and_the_flags_say_the_same() {
    let toml = r#"
        listen = "127.0.0.1:1"
        data = "here"
        test_clock = true
        no_auth = true
        auto_create = false
        webhook_hosts = ["a.example", "b.example:81"]
        delay_levels = ["1s", "1h 30m"]
        log_level = "warn"
        max_body_size = "1KiB"
        max_request_size = 2048
        max_entries = 3
        max_key_size = 4
        max_tag_size = 5
        max_headers = 6
        max_headers_size = 7
        max_delay = "8d"
    "#;
    let flags = "--listen 127.0.0.1:1 --data here --test-clock --no-auth --auto-create=false \
        --webhook-hosts a.example,b.example:81 --delay-levels 1s,90m --log-level warn \
        --max-body-size 1024 --max-request-size 2KiB --max-entries 3 --max-key-size 4 \
        --max-tag-size 5 --max-headers 6 --max-headers-size 7 --max-delay 8d";
    let config = Config {
        listen: "127.0.0.1:1".parse().unwrap(),
        data: "here".into(),
        test_clock: true,
        no_auth: true,
        auto_create: false,
        webhook_hosts: vec!["a.example".into(), "b.example:81".into()],
        limits: Limits {
            body_bytes: 1024,
            request_bytes: 2048,
            array_entries: 3,
            key_bytes: 4,
            tag_bytes: 5,
            headers: 6,
            header_bytes: 7,
            delay_ms: 8 * laterq_core::DAY_MS,
            delay_levels_ms: vec![1_000, 5_400_000],
        },
    };
    assert_eq!(load("", toml), Ok((config.clone(), LevelFilter::WARN)));
    assert_eq!(load(flags, ""), Ok((config, LevelFilter::WARN)));
    assert_eq!(load("", ""), Ok((Config::default(), LevelFilter::INFO)));
}

#[test]
fn a_flag_beats_the_file() {
    let toml = "data = 'file'\ntest_clock = true\nauto_create = false";
    let (config, _) = load("--data flag --test-clock=false", toml).unwrap();
    assert_eq!((config.data, config.test_clock, config.auto_create), ("flag".into(), false, false));
}

#[test]
fn every_flag_has_its_variable() {
    for arg in Serve::command().get_arguments() {
        let variable =
            format!("LATERQ_{}", arg.get_long().unwrap().replace('-', "_").to_uppercase());
        assert_eq!(arg.get_env(), Some(variable.as_ref()));
    }
}

#[test]
fn a_bad_setting_is_named() {
    for (toml, cause) in [
        ("\nlisen = '127.0.0.1:1'", "line 2: unknown field `lisen`"),
        ("test_clock = 'maybe'", "line 1: invalid type"),
        ("listen = '7460'", "listen: \"7460\" is not an address"),
        ("max_entries = 0", "max_entries: 0 is out of range"),
        ("max_body_size = '32MiB'", "raise max_request_size"),
        ("delay_levels = ['5']", "delay_levels: \"5\" has no unit"),
        ("log_level = 'loud'", "log_level: write"),
    ] {
        let error = load("", toml).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(!load("", "token = 'hunter2'").unwrap_err().contains("hunter2"));
}

#[test]
fn variables_that_would_be_ignored_are_refused() {
    let check = |name: &str, value: &str| {
        check_variables([(name.into(), value.into())].into_iter())
            .map_err(|error| error.to_string())
    };
    for (name, value) in [
        ("LATERQ_DATA", "x"),
        ("LATERQ_URL", "x"),
        ("LATERQ_TOKEN", ""),
        ("LATERQ_SERVICE_HOST", "x"),
        ("LATERQ_PORT", "tcp://x"),
        ("HOME", "x"),
    ] {
        assert_eq!(check(name, value), Ok(()));
    }
    assert!(check("LATERQ_PORT", "80").unwrap_err().contains("\"LATERQ_PORT\" is not a setting"));
    let error = check("LATERQ_TOKEN", "hunter2").unwrap_err();
    assert!(error.contains("does not check tokens") && !error.contains("hunter2"), "{error}");
}
