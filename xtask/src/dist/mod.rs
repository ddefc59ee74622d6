//! `cargo xtask dist`: the packages for this machine's processor, each tried as it is installed.

mod deb;
mod image;
mod licences;

use std::env::consts::ARCH;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use laterq_services::free_port;
use laterq_services::tools::{debian, output, root, run, target};

use crate::cargo::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As Debian and OCI name it.
const PROCESSOR: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// What every package holds.
struct Contents {
    binary: PathBuf,
    licences: String,
}

pub fn build() -> Result<()> {
    let triple = format!("{ARCH}-unknown-linux-musl");
    let contents = Contents { binary: static_binary(&triple)?, licences: licences::of(&triple)? };
    let folder = target().join("packages");
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    let names = [
        tarball(&contents, &folder)?,
        deb::build(&contents, &folder)?,
        image::build(&contents, &folder)?,
    ];
    let sums = output(Command::new("sha256sum").args(names).current_dir(&folder))?;
    fs::write(folder.join(format!("SHA256SUMS-{PROCESSOR}")), &sums)?;
    print!("In {}:\n{sums}", folder.display());
    Ok(())
}

/// It holds its C library and OpenSSL, so it runs on any Linux and in an otherwise empty image.
fn static_binary(triple: &str) -> Result<PathBuf> {
    debian(&["musl-tools", "perl"])?;
    run(Command::new("rustup").args(["target", "add", triple]))?;
    let mut build =
        cargo("build --profile dist --locked --package laterq --features vendored-openssl");
    run(build.args(["--target", triple]).envs([("CC", "musl-gcc"), ("HOST_CC", "cc")]))?;
    Ok(target().join(triple).join("dist/laterq"))
}

fn tarball(contents: &Contents, folder: &Path) -> Result<String> {
    let stem = format!("laterq-{VERSION}-linux-{PROCESSOR}");
    let (name, staged) = (format!("{stem}.tar.gz"), tempfile::tempdir()?);
    let top = staged.path().join(&stem);
    contents.stage(&top, &top)?;
    for file in ["laterq.service", "laterq.env"] {
        fs::copy(root().join("packaging").join(file), top.join(file))?;
    }
    run(tar(staged.path()).arg("-czf").arg(folder.join(&name)).arg(&stem))?;

    let installed = tempfile::tempdir()?;
    run(tar(installed.path()).arg("-xf").arg(folder.join(&name)))?;
    try_out(&installed.path().join(stem).join("laterq"))?;
    Ok(name)
}

impl Contents {
    fn stage(&self, programs: &Path, documents: &Path) -> Result<()> {
        fs::create_dir_all(programs)?;
        fs::create_dir_all(documents)?;
        fs::copy(&self.binary, programs.join("laterq"))?;
        fs::copy(root().join("LICENSE"), documents.join("LICENSE"))?;
        Ok(fs::write(documents.join("THIRD-PARTY-LICENSES"), &self.licences)?)
    }
}

/// What it packs belongs to root, whoever builds it.
fn tar(folder: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-C"]).arg(folder);
    tar
}

/// Runs the main job on an unpacked binary.
fn try_out(laterq: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    run(main_job(Command::new("env"), folder.path()).arg(laterq).arg("--").arg(laterq).arg("serve"))
}

/// `launcher` is `env` or `sudo`. The job then takes the client's command, `--`, and the server's.
fn main_job(mut launcher: Command, folder: &Path) -> Command {
    let address = format!("127.0.0.1:{}", free_port());
    launcher.args([format!("LATERQ_URL=http://{address}"), format!("LATERQ_LISTEN={address}")]);
    launcher.arg("bash").arg(root().join("packaging/main-job.sh")).current_dir(folder);
    launcher
}
