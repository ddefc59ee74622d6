//! Runs a command with a MySQL of its own, whose address is in `MYSQL_JDBC_URL`.

use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::{Mysql, tools};

fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let mut command = Command::new(words.next().context("usage: with-mysql PROGRAM [ARGS]")?);
    let server = Mysql::start()?;
    tools::run(command.args(words).env("MYSQL_JDBC_URL", server.jdbc_url()))
}
