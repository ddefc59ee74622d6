use std::env;
use std::process::Command;

/// `cargo WORDS`.
pub fn cargo(words: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split(' '));
    // `cargo run` describes this package in the environment. Build scripts that watch those
    // variables would run again, and rebuild their crates, after each plain `cargo` command.
    for (name, _) in env::vars_os() {
        let name_text = name.to_string_lossy();
        if name_text.starts_with("CARGO_PKG_") || name_text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}
