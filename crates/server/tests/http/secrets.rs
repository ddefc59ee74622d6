//! The daemon as a process of its own, with secrets in its variables and its file.

use std::process::Stdio;

use clap::Parser;
use laterq_server::ServeArgs;
use reqwest::Client;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::{PATIENCE, Reply, client};
use crate::{GROUP, MESSAGES};

/// When this holds flags, the test's program runs as the daemon.
const FLAGS: &str = "TEST_SERVE_FLAGS";
const SECRET: &str = "s3cret";
const WEBHOOK_SECRET: &str = "whsec_s3crets3crets3crets3crets3crets3";

#[derive(Parser)]
struct Serve {
    #[command(flatten)]
    args: ServeArgs,
}

#[tokio::test]
async fn no_secret_is_in_the_help_the_log_or_a_reply() {
    if let Ok(flags) = std::env::var(FLAGS) {
        return laterq_server::serve(Serve::parse_from(flags.split(' ')).args).await.unwrap();
    }
    let folder = TempDir::new().unwrap();
    let daemon = |flags: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["secrets::", "--nocapture"]).current_dir(&folder).kill_on_drop(true);
        command.env(FLAGS, flags).env("LATERQ_TOKEN", "s3cret-root");
        command
    };
    let help = daemon("serve --help").env("LATERQ_TLS_KEY", SECRET).output().await.unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    assert!(help.contains("LATERQ_TOKEN") && !help.contains(SECRET), "{help}");

    let toml = "webhook_hosts = ['127.0.0.1']\nlog_level = 'trace'\n\
        [[tokens]]\ntoken = 's3cret-shop'\nroles = ['publish']\ntopics = ['other']";
    std::fs::write(folder.path().join("config"), toml).unwrap();
    let mut child = daemon("serve --config config --listen 127.0.0.1:0");
    let mut child = child.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let url = loop {
        let line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        if let Some((_, url)) = line.split_once("laterq listening on ") {
            break url.to_owned();
        }
    };
    call_with_secrets(&client(), &url).await;
    child.start_kill().unwrap();
    let log = String::from_utf8(child.wait_with_output().await.unwrap().stderr).unwrap();
    assert!(log.contains("tokens=2") && !log.contains(SECRET), "{log}");
}

async fn call_with_secrets(client: &Client, url: &str) {
    let publish = || client.post(format!("{url}{MESSAGES}")).body("{}");
    let put_webhook = |secret: &str| {
        let settings = json!({"webhook": {"url": format!("{url}/hook"), "secret": secret}});
        client.put(format!("{url}{GROUP}")).body(settings.to_string())
    };
    for (token, request, status) in [
        ("s3cret-wrong", publish(), 401),
        ("s3cret-shop", publish(), 403),
        ("s3cret-root", publish(), 201),
        ("s3cret-root", client.get(format!("{url}/v1/clock?token=s3cret-root")), 400),
        ("s3cret-root", put_webhook("s3cret!"), 400),
        ("s3cret-root", put_webhook(WEBHOOK_SECRET), 200),
        ("s3cret-root", client.get(format!("{url}/v1/topics")), 200),
    ] {
        let reply = Reply::to(request.bearer_auth(token)).await;
        assert!(reply.status == status && !format!("{reply:?}").contains(SECRET), "{reply:?}");
    }
}
