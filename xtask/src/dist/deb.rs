//! The Debian package, with the systemd unit.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{root, run};

use super::{Contents, PROCESSOR, VERSION, try_out};

/// The file in `packaging`, its path in the package, and its mode.
const FILES: [[&str; 3]; 4] = [
    ["laterq.service", "lib/systemd/system/laterq.service", "644"],
    // It will hold the token.
    ["laterq.env", "etc/laterq.env", "600"],
    ["deb/postinst.sh", "DEBIAN/postinst", "755"],
    ["deb/prerm.sh", "DEBIAN/prerm", "755"],
];

pub fn build(contents: &Contents, folder: &Path) -> Result<String> {
    let (name, staged) = (format!("laterq_{VERSION}_{PROCESSOR}.deb"), tempfile::tempdir()?);
    let top = staged.path().join("laterq");
    contents.stage(&top.join("usr/bin"), &top.join("usr/share/doc/laterq"))?;
    for [file, path, mode] in FILES {
        let source = root().join("packaging").join(file);
        run(Command::new("install").args(["-D", "-m", mode]).arg(source).arg(top.join(path)))?;
    }
    fs::write(top.join("DEBIAN/conffiles"), "/etc/laterq.env\n")?;
    let control = format!(
        "Package: laterq\nVersion: {VERSION}\nArchitecture: {PROCESSOR}\nSection: net\n\
         Priority: optional\nMaintainer: The laterq project\nRecommends: ca-certificates\n\
         Description: durable delayed message broker\n"
    );
    fs::write(top.join("DEBIAN/control"), control)?;
    let package = folder.join(&name);
    run(Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "--build"])
        .arg(top)
        .arg(&package))?;

    let installed = tempfile::tempdir()?;
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(installed.path()))?;
    try_out(&installed.path().join("usr/bin/laterq"))?;
    Ok(name)
}
