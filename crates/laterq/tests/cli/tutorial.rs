//! The tutorial's commands, as they stand on its page.

use std::path::Path;
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex_lite::Regex;

use crate::support::{Process, finish};

const PAGE: &str = include_str!("../../../../docs/guides/tutorial.md");

#[test]
fn the_tutorial_prints_what_it_shows() {
    let steps = steps();
    let [install, serve, rest @ ..] = &steps[..] else { panic!("{steps:#?}") };
    // Cargo has built what this step would install.
    assert_eq!(install.script, "cargo install --locked --path crates/laterq\n");
    assert!(!rest.is_empty());

    let folder = tempfile::tempdir().unwrap();
    let mut command = shell(&format!("exec {}", serve.script), folder.path());
    let mut server = Process::start(command.env("LATERQ_LISTEN", "127.0.0.1:0"));
    let url = server.url();
    assert_eq!(mask(&format!("laterq listening on {url}\n")), mask(&serve.output));

    for step in rest {
        let mut command = shell(&format!("exec 2>&1\n{}", step.script), folder.path());
        let printed = finish(command.env("LATERQ_URL", &url), b"").ok();
        assert_eq!(mask(&printed), mask(&step.output), "{}", step.script);
    }
}

/// A shell block, and the text block that follows it.
#[derive(Debug)]
struct Step {
    script: String,
    output: String,
}

fn steps() -> Vec<Step> {
    let mut steps = Vec::new();
    let mut events = Parser::new(PAGE);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        let Some(Event::Text(text)) = events.next() else { panic!("an empty block") };
        match &*language {
            "sh" => steps.push(Step { script: text.into_string(), output: String::new() }),
            "text" => steps.last_mut().unwrap().output.push_str(&text),
            other => panic!("nothing checks a block of {other:?}"),
        }
    }
    steps
}

/// A shell that finds this build's `laterq` first, and has none of the caller's other variables.
fn shell(script: &str, folder: &Path) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_laterq")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", path);
    command
}

/// Hides what differs between runs: ids, times and the port.
fn mask(text: &str) -> String {
    let varying = Regex::new(r"\b[0-9a-z]{21}\b|\b\d{4}-\d\d-\d\dT[\d:.]{12}Z|127\.0\.0\.1:\d+");
    varying.unwrap().replace_all(text, "*").into_owned()
}
