//! The first example of each manual, as a project of its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use laterq_services::{Laterq, tools};

/// One workspace for both, with the checkout's profile, so that few dependencies are built again.
const WORKSPACE: &str = r#"
[workspace]
resolver = "3"
members = ["client", "broker"]
exclude = ["laterq"]

[profile.dev]
debug = "line-tables-only"
incremental = false

[profile.dev.package."*"]
debug = false
"#;

#[test]
#[ignore = "needs the laterq binary, and builds both crates again with only their own features"]
fn the_manuals_projects_work_outside_the_checkout() {
    let server = Laterq::start(&[]).unwrap();
    let home = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(tools::root(), home.path().join("laterq")).unwrap();
    fs::write(home.path().join("Cargo.toml"), WORKSPACE).unwrap();
    fs::copy(tools::root().join("Cargo.lock"), home.path().join("Cargo.lock")).unwrap();
    for name in ["client", "broker"] {
        let manual =
            fs::read_to_string(tools::root().join(format!("docs/guides/rust-{name}.md"))).unwrap();
        let project = home.path().join(name);
        fs::create_dir_all(project.join("src")).unwrap();
        let package = format!("[package]\nname = \"outside-{name}\"\nedition = \"2024\"\n");
        fs::write(project.join("Cargo.toml"), package + block(&manual, "toml")).unwrap();
        let main = block(&manual, "rust,no_run").replace("http://127.0.0.1:7460", &server.url());
        fs::write(project.join("src/main.rs"), main).unwrap();
    }

    let tree = cargo(home.path(), "tree");
    assert!(tree.contains("laterq-embedded"), "{tree}");
    for unwanted in ["laterq-http", "laterq-relay", "laterq-remote", "laterq-server"] {
        assert!(!tree.contains(unwanted), "{tree}");
    }
    cargo(home.path(), "build");
    for (name, printed) in [("client", "cancelled 1\n"), ("broker", "close A-1001\n")] {
        let mut program = Command::new(tools::target().join(format!("debug/outside-{name}")));
        assert_eq!(tools::output(program.current_dir(home.path())).unwrap(), printed);
    }
}

fn block<'a>(manual: &'a str, kind: &str) -> &'a str {
    manual.split_once(&format!("```{kind}\n")).unwrap().1.split_once("```").unwrap().0
}

fn cargo(project: &Path, task: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([task, "--quiet", "--offline"]).current_dir(project);
    tools::output(cargo.env("CARGO_TARGET_DIR", tools::target())).unwrap()
}
