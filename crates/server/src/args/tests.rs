use std::time::Duration;

use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;

use super::*;
use crate::{Capacity, Limits, Quotas, Role, TlsFiles, Token};

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    args: ServeArgs,
}

fn load(flags: &str, toml: &str) -> Result<(Config, LevelFilter), String> {
    load_with(None, flags, toml)
}

fn load_with(
    token: Option<&str>,
    flags: &str,
    toml: &str,
) -> Result<(Config, LevelFilter), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    let words = ["serve", "--config", file.path().to_str().unwrap()];
    let serve = Serve::try_parse_from(words.into_iter().chain(flags.split_whitespace())).unwrap();
    let loaded = serve.args.load(token.map(Into::into)).map_err(|error| format!("{error:#}"));
    loaded.map(|(config, logging)| (config, logging.level))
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
        rocketmq_listen = "127.0.0.1:2"
        rocketmq_advertise = "mq.example:3"
        tls_cert = "c.pem"
        tls_key = "k.pem"
        max_connections = 9
        max_waiting_polls = 10
        max_inflight_request_size = "11MiB"
        max_inflight_reply_size = "12MiB"
        max_topics = 13
        max_groups_per_topic = 14
        max_schedules = 15
        client_timeout = "16s"
        idle_timeout = "17s"
        max_memory = "180MiB"
        min_durability = "Buffered"
    "#;
    let flags = "--listen 127.0.0.1:1 --data here --test-clock --no-auth --auto-create=false \
        --webhook-hosts a.example,b.example:81 --delay-levels 1s,90m --log-level warn \
        --max-body-size 1024 --max-request-size 2KiB --max-entries 3 --max-key-size 4 \
        --max-tag-size 5 --max-headers 6 --max-headers-size 7 --max-delay 8d \
        --rocketmq-listen 127.0.0.1:2 --rocketmq-advertise mq.example:3 \
        --tls-cert c.pem --tls-key k.pem --max-connections 9 --max-waiting-polls 10 \
        --max-inflight-request-size 11MiB --max-inflight-reply-size 12MiB --max-topics 13 \
        --max-groups-per-topic 14 --max-schedules 15 --client-timeout 16s --idle-timeout 17s \
        --max-memory 180MiB --min-durability buffered";
    let config = Config {
        listen: "127.0.0.1:1".parse().unwrap(),
        rocketmq_listen: Some("127.0.0.1:2".parse().unwrap()),
        rocketmq_advertise: Some("mq.example:3".into()),
        data: "here".into(),
        test_clock: true,
        tokens: Vec::new(),
        tls: Some(TlsFiles { cert: "c.pem".into(), key: "k.pem".into() }),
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
        capacity: Capacity {
            connections: 9,
            waiting_polls: 10,
            request_bytes: 11 << 20,
            reply_bytes: 12 << 20,
            client_timeout: Duration::from_secs(16),
            idle_timeout: Duration::from_secs(17),
            ..Capacity::default()
        },
        max_memory: Some(180 << 20),
        min_durability: crate::Durability::Buffered,
        quotas: Quotas { topics: 13, groups_per_topic: 14, schedules: 15 },
        ..Config::default()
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
        ("log_format = 'xml'", "log_format: write text or json"),
        ("store = 'redis://127.0.0.1'\ndata = 'here'", "store and data: both are set"),
        ("alert_webhook = 'hooks.example/x'", "alert_webhook: is not a URL"),
        ("alert_lag = '1m'", "alert_lag: needs alert_webhook"),
        ("tls_key = 'k.pem'", "give both"),
        ("max_inflight_reply_size = 128", "max_inflight_reply_size: is too small"),
        ("client_timeout = '0s'", "client_timeout: \"0s\" is out of range"),
    ] {
        let error = load("", toml).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_variable_replaces_only_the_files_all_powerful_token() {
    let toml = "token = 'file'\n[[tokens]]\ntoken = 'shop'\nroles = ['read']\ntopics = ['o.*']";
    let shop = Token::new("shop", &[Role::Read], &["o.*"]).unwrap();
    for (variable, admin) in [(None, "file"), (Some(""), "file"), (Some("set\n"), "set")] {
        let (config, _) = load_with(variable, "", toml).unwrap();
        assert_eq!(config.tokens, [Token::admin(admin).unwrap(), shop.clone()]);
    }
}

#[test]
fn no_mistake_in_the_file_shows_a_secret() {
    let entry = |fields: &str| format!("[[tokens]]\n{}", fields.replace("; ", "\n"));
    for (toml, cause) in [
        ("token = s7357".into(), "line 1: "),
        ("token = 's7357".into(), "line 1: "),
        ("token = \"s7357\\q\"".into(), "line 1: "),
        ("token = 's7357' 's7357'".into(), "line 1: "),
        ("\ns7357".into(), "line 2: "),
        ("token = 's7357'\ntoken = 's7357'".into(), "line 2: "),
        ("tokn = 's7357'".into(), "unknown field `tokn`"),
        ("token = 7357".into(), "token: is not text"),
        (format!("token = {}", "7357".repeat(20)), "token: is not text"),
        ("token = ['s7357']".into(), "token: is not text"),
        ("token = 's7357 s7357'".into(), "token: must be visible ASCII"),
        ("token = ''".into(), "not empty"),
        ("tokens = 's7357'".into(), "tokens: is not a list"),
        ("[tokens]\ns7357 = ['read']".into(), "tokens: is not a list"),
        ("tokens = ['s7357']".into(), "tokens[0]: takes exactly"),
        (entry("s7357 = 'read'"), "tokens[0]: takes exactly"),
        (entry("token = 's7357'; roles = ['read']"), "tokens[0]: takes exactly"),
        (entry("token = 'a'; roles = ['s7357']; topics = ['*']"), "tokens[0].roles: "),
        (entry("token = 's7357'; roles = []; topics = ['*']"), "tokens[0].roles: "),
        (entry("token = 'a'; roles = ['read']; topics = ['s7357=']"), "tokens[0].topics: "),
        (entry("token = 's7357'; roles = ['read']; topics = []"), "tokens[0].topics: "),
        (
            entry("token = 'a'; name = 's7357='; roles = ['read']; topics = ['*']"),
            "tokens[0].name: ",
        ),
    ] {
        let error = load("", &toml).unwrap_err();
        let (_, error) =
            error.split_once(": ").filter(|_| error.starts_with("cannot")).unwrap_or(("", &error));
        assert!(error.contains(cause) && !error.contains("7357"), "{toml}: {error}");
    }
    assert!(!format!("{:?}", load("", "token = 's7357'").unwrap()).contains("7357"));
}

#[test]
fn only_a_near_miss_of_a_setting_is_refused() {
    let check = |name: &str, value: &str| {
        check_variables([(name.into(), value.into())].into_iter())
            .map_err(|error| error.to_string())
    };
    for (name, value) in [
        ("LATERQ_DATA", "x"),
        ("LATERQ_URL", "x"),
        ("LATERQ_CA_CERT", "x"),
        ("LATERQ_TOKEN", "x"),
        ("LATERQ_SERVICE_HOST", "x"),
        ("LATERQ_PORT", "tcp://x"),
        ("HOME", "x"),
    ] {
        assert_eq!(check(name, value), Ok(vec![]));
    }
    for name in ["LATERQ_VERSION", "LATERQ_HOME", "LATERQ_IMAGE_TAG", "LATERQ_PORT"] {
        assert_eq!(check(name, "1.2"), Ok(vec![name.to_owned()]));
    }
    for (name, meant) in [
        ("LATERQ_LISEN", "LATERQ_LISTEN"),
        ("LATERQ_data", "LATERQ_DATA"),
        ("LATERQ_DATA_DIR", "LATERQ_DATA"),
        ("LATERQ_STORE_URL", "LATERQ_STORE"),
        ("LATERQ_DURABILITY", "LATERQ_MIN_DURABILITY"),
        ("LATERQ_MAX_BODYSIZE", "LATERQ_MAX_BODY_SIZE"),
    ] {
        let expected = format!("\"{name}\" is not a setting; write {meant}, or unset it");
        assert_eq!(check(name, "x"), Err(expected));
    }
    let error = check("LATERQ_TOKENS", "hunter2").unwrap_err();
    assert!(error.contains("is not a setting") && !error.contains("hunter2"), "{error}");
}
