//! How the console's files are served. What they do is tested in a browser, in `console`.

use laterq_server::Token;

use crate::support::Broker;

#[tokio::test]
async fn the_page_and_its_files_need_no_token_and_come_with_the_policy() {
    let broker = Broker::with(|config| config.tokens.push(Token::admin("root").unwrap())).await;
    let page = broker.get("/").await;
    assert_eq!(page.headers["content-type"], "text/html; charset=utf-8");
    assert_eq!(page.headers["cache-control"], "no-cache");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    assert!(policy.contains("frame-ancestors 'none'"), "{policy}");

    let files: Vec<_> = page.text.split('"').filter(|part| part.starts_with("console/")).collect();
    assert_eq!(files.len(), 3, "{}", page.text);
    for file in files {
        let reply = broker.get(&format!("/{file}")).await;
        assert!(reply.status == 200 && !reply.text.is_empty(), "{file}");
        assert_eq!(reply.headers["cache-control"], "max-age=31536000, immutable");
        assert_eq!(reply.headers["x-content-type-options"], "nosniff");
        assert_eq!(reply.headers["content-security-policy"], policy);
    }
}

#[tokio::test]
async fn a_file_that_another_version_named_is_served_but_not_kept() {
    let broker = Broker::start().await;
    let reply = broker.get("/console/older/console.js").await;
    assert_eq!(reply.status, 200);
    assert_eq!(reply.headers["cache-control"], "no-store");
}

#[tokio::test]
async fn only_the_consoles_own_files_are_served() {
    let broker = Broker::start().await;
    broker.get("/console/v/absent.js").await.refused(404, "the console has no file");
    broker.get("/console/v/..%2Fpackage.json").await.refused(404, "the console has no file");
}
