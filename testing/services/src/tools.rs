//! Installing programs, and running them to their end.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use crate::java::{java, java_program, maven};
pub use crate::toolchains::{go, npm};

/// The checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in testing/")
}

/// The build folder.
pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn is_root() -> bool {
    output(Command::new("id").arg("-u")).is_ok_and(|id| id.trim() == "0")
}

/// Takes variables as `NAME=VALUE`, and then a command.
pub fn as_root() -> Command {
    Command::new(if is_root() { "env" } else { "sudo" })
}

/// Installs those of these Debian packages that are missing.
pub fn debian(packages: &[&str]) -> Result<()> {
    let is_installed = |package: &&str| {
        let mut query = Command::new("dpkg-query");
        output(query.args(["-W", "-f=${db:Status-Status}", package]))
            .is_ok_and(|it| it == "installed")
    };
    if packages.iter().all(is_installed) {
        return Ok(());
    }
    eprintln!("Installing {}", packages.join(", "));
    let _turn = update_debian_index()?;
    output(apt_as_root().args(["install", "-y", "--no-install-recommends"]).args(packages))
        .map(drop)
}

/// Unpacks a Debian package alone, and gives the folder that holds `usr`. Unlike installing it,
/// this starts no system service.
pub fn debian_unpacked(package: &str) -> Result<PathBuf> {
    once(package, "debian", |folder| {
        let _turn = update_debian_index()?;
        fs::create_dir_all(folder)?;
        output(Command::new("apt-get").args(["download", package]).current_dir(folder))?;
        let archive = fs::read_dir(folder)?.next().context("apt-get fetched nothing")??.path();
        output(Command::new("dpkg").arg("-x").arg(archive).arg(folder)).map(drop)
    })
}

/// Installs conda-forge packages, such as `redis-server=8`, and gives the folder that holds `bin`.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    once(name, &packages.join(" "), |prefix| {
        // Its package cache takes one writer at a time.
        let _turn = take_turn("conda")?;
        let mut create = Command::new("micromamba");
        create.args(["create", "-y", "-c", "conda-forge", "-p"]).arg(prefix).args(packages);
        output(&mut create).map(drop).context("this needs micromamba: https://mamba.readthedocs.io")
    })
}

/// Has `install` create the folder `tools/NAME` in the build folder, unless it has done so for the
/// same `version`. Other processes wait for it.
pub fn once(
    name: &str,
    version: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let _turn = take_turn(name)?;
    let folder = target().join("tools").join(name);
    let stamp = folder.join(".installed");
    if fs::read_to_string(&stamp).ok().as_deref() != Some(version) {
        eprintln!("Installing {name}");
        _ = fs::remove_dir_all(&folder);
        install(&folder).with_context(|| format!("cannot install {name}"))?;
        fs::write(stamp, version)?;
    }
    Ok(folder)
}

/// Runs a command in view of the user.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run `{}`", shown(command)))?;
    ensure!(status.success(), "`{}` failed ({status})", shown(command));
    Ok(())
}

/// Runs a command quietly, and gives its standard output. A failure carries all that it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let ended = command.stdin(Stdio::null()).output();
    let ended = ended.with_context(|| format!("cannot run `{}`", shown(command)))?;
    let [out, err] = [&ended.stdout, &ended.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(ended.status.success(), "`{}` failed ({}):\n{out}{err}", shown(command), ended.status);
    Ok(out.into_owned())
}

/// The files of the checkout that match a pattern such as `*.lua`, leaving out ignored ones.
pub fn sources(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut git = Command::new("git");
    git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", pattern]);
    let names = output(git.current_dir(root()))?;
    let paths = names.split_terminator('\0').map(|name| root().join(name));
    Ok(paths.filter(|path| path.exists()).collect())
}

/// A lock across processes, held until it is dropped.
pub(crate) fn take_turn(name: &str) -> Result<File> {
    let folder = target().join("tools");
    fs::create_dir_all(&folder)?;
    let file = File::create(folder.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}

/// Gives the turn to use the index.
fn update_debian_index() -> Result<File> {
    let turn = take_turn("debian")?;
    // One unreachable source must not stop an install from the others.
    _ = output(apt_as_root().arg("update"));
    Ok(turn)
}

fn apt_as_root() -> Command {
    let mut apt = as_root();
    apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-o", "DPkg::Lock::Timeout=600"]);
    apt
}

fn shown(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
