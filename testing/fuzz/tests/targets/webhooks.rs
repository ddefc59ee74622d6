//! Webhook hosts, URLs and secrets. They are only parsed: no request is sent.

use laterq_engine::{Settings, WebhookHost, webhook_key};
use laterq_fuzz::fuzz;

use crate::{model_engine, runtime};

#[test]
fn a_url_that_is_allowed_has_the_listed_host_and_port() {
    let runtime = runtime();
    let webhook_hosts = vec!["shop.example:8443".parse().unwrap()];
    let engine = model_engine(
        &runtime,
        Settings { webhook_hosts: webhook_hosts.into(), ..Settings::default() },
    );
    let samples = [
        "https://shop.example:8443/hook?a=1#b",
        "http://shop.example:8443.other.example/",
        "https://other.example\\@shop.example:8443/",
        "https://user@shop.example:8443",
    ];
    fuzz(20_000, |mutator| {
        let sample = mutator.pick(&samples);
        let text = mutator.text(sample);
        if engine.check_webhook_url(&text).is_ok() {
            let called = reqwest::Url::parse(&text).unwrap();
            assert_eq!(called.authority(), "shop.example:8443", "{text:?}");
        }
    });
}

#[test]
fn hosts_and_secrets() {
    fuzz(20_000, |mutator| {
        let sample = mutator.pick(&["shop.example", "127.0.0.1:8080", "[::1]:9", "订单.example"]);
        _ = mutator.text(sample).parse::<WebhookHost>();

        match webhook_key(&mutator.text("whsec_c2VjcmV0c2VjcmV0c2VjcmV0IQ==")) {
            Ok(key) => assert!(!key.is_empty()),
            Err(error) => assert!(!error.detail.contains("c2VjcmV0"), "{error}"),
        }
    });
}
