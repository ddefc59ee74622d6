//! The daemon as a process of its own, with secrets in its variables and its file.

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::daemon::Daemon;
use crate::support::{Reply, client};
use crate::{GROUP, MESSAGES};

const SECRET: &str = "s3cret";
const WEBHOOK_SECRET: &str = "whsec_s3crets3crets3crets3crets3crets3";

#[tokio::test]
async fn no_secret_is_in_the_help_the_log_or_a_reply() {
    Daemon::serve_if_asked().await;
    let folder = TempDir::new().unwrap();
    let daemon = |flags: &str| {
        let mut command = Daemon::command("secrets::", folder.path(), flags);
        command.env("LATERQ_TOKEN", "s3cret-root");
        command
    };
    let help = daemon("serve --help").env("LATERQ_TLS_KEY", SECRET).output().await.unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(help.contains("LATERQ_TOKEN") && !help.contains(SECRET), "{help}");

    let toml = "webhook_hosts = ['127.0.0.1']\nlog_level = 'trace'\n\
        [[tokens]]\ntoken = 's3cret-shop'\nroles = ['publish']\ntopics = ['other']";
    std::fs::write(folder.path().join("config"), toml).unwrap();
    let running = Daemon::start(&mut daemon("serve --config config --listen 127.0.0.1:0")).await;
    call_with_secrets(&client(), &running.url).await;
    let log = running.kill().await;
    assert!(log.contains("tokens=2") && !log.contains(SECRET), "{log}");
}

async fn call_with_secrets(client: &Client, url: &str) {
    let publish = || client.post(format!("{url}{MESSAGES}")).body("{}");
    let put_webhook = |secret: &str| {
        let headers = json!({"X-Key": "s3cret-key"});
        let settings = json!({"webhook": {"url": format!("{url}/hook"), "secret": secret, "headers": headers}});
        client.put(format!("{url}{GROUP}")).body(settings.to_string())
    };
    let misplaced = |method, webhook: Value| {
        client
            .request(method, format!("{url}{GROUP}"))
            .body(json!({"webhook": webhook}).to_string())
    };
    for (token, request, status) in [
        ("s3cret-wrong", publish(), 401),
        ("s3cret-shop", publish(), 403),
        ("s3cret-root", publish(), 201),
        ("s3cret-root", client.get(format!("{url}/v1/clock?token=s3cret-root")), 400),
        ("s3cret-root", put_webhook("s3cret!"), 400),
        ("s3cret-root", put_webhook(WEBHOOK_SECRET), 200),
        ("s3cret-root", misplaced(Method::PUT, json!({"headers": "Bearer s3cret"})), 400),
        ("s3cret-root", misplaced(Method::PATCH, json!({"headers": "Bearer s3cret"})), 400),
        ("s3cret-root", misplaced(Method::PATCH, json!({"concurrency": "s3cret"})), 400),
        ("s3cret-root", misplaced(Method::PUT, json!("https://a:s3cret@b")), 400),
        ("s3cret-root", client.get(format!("{url}/v1/topics")), 200),
    ] {
        let reply = Reply::to(request.bearer_auth(token)).await;
        assert!(reply.status == status && !format!("{reply:?}").contains(SECRET), "{reply:?}");
    }
}
