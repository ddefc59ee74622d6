//! The OCI image. It is written here, as the tools that need no container engine cannot give an OCI
//! image a health check.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use laterq_services::tools::{as_root, debian, output, run};
use serde_json::{Value, json};

use super::{Contents, PROCESSOR, VERSION, main_job, tar};

const USER: u32 = 65532;
const CERTIFICATES: &str = "etc/ssl/certs/ca-certificates.crt";
const SECOND_NS: u64 = 1_000_000_000;

pub fn build(contents: &Contents, folder: &Path) -> Result<String> {
    debian(&["ca-certificates", "umoci"])?;
    let (name, layout) = (format!("laterq-{VERSION}-{PROCESSOR}.oci.tar"), tempfile::tempdir()?);
    let layout = layout.path();
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    let layer = add_blob(layout, "layer.v1.tar", &layer(contents)?)?;
    let config = add_blob(layout, "config.v1+json", config(&layer).to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": config,
        "layers": [layer],
    });
    let mut manifest = add_blob(layout, "manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] = json!({
        "org.opencontainers.image.ref.name": VERSION,
        "io.containerd.image.name": format!("docker.io/library/laterq:{VERSION}"),
    });
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    fs::write(layout.join("index.json"), index.to_string())?;
    fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    run(tar(layout).arg("-cf").arg(folder.join(&name)).args([
        "oci-layout",
        "index.json",
        "blobs",
    ]))?;
    try_out(&folder.join(&name))?;
    Ok(name)
}

fn config(layer: &Value) -> Value {
    json!({
        "architecture": PROCESSOR,
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        "config": {
            "Entrypoint": ["/usr/bin/laterq"],
            "Cmd": ["serve"],
            "Env": ["PATH=/usr/bin", "LATERQ_LISTEN=0.0.0.0:7460"],
            "User": format!("{USER}:{USER}"),
            // The default folder is used only by the embedded store, where LATERQ_DATA would clash
            // with a LATERQ_STORE.
            "WorkingDir": "/data",
            "Volumes": {"/data": {}},
            "ExposedPorts": {"7460/tcp": {}},
            "Healthcheck": {
                "Test": ["CMD", "/usr/bin/laterq", "health"],
                "Interval": 10 * SECOND_NS,
                "Timeout": 5 * SECOND_NS,
                "StartPeriod": 30 * SECOND_NS,
                "Retries": 3,
            },
        },
    })
}

fn layer(contents: &Contents) -> Result<Vec<u8>> {
    let staged = tempfile::tempdir()?;
    let (top, archive) = (staged.path(), staged.path().join("layer.tar"));
    contents.stage(&top.join("usr/bin"), &top.join("usr/share/doc/laterq"))?;
    let mut install = Command::new("install");
    run(install
        .args(["-D", "-m", "644", &format!("/{CERTIFICATES}"), CERTIFICATES])
        .current_dir(top))?;
    run(Command::new("mkdir").args(["-m", "1777", "tmp"]).current_dir(top))?;
    fs::create_dir(top.join("proc"))?;
    run(Command::new("mkdir").args(["-m", "700", "data"]).current_dir(top))?;
    run(tar(top).arg("-cf").arg(&archive).args(["etc", "proc", "tmp", "usr"]))?;
    let owner = [format!("--owner={USER}"), format!("--group={USER}")];
    run(tar(top).args(owner).arg("-rf").arg(&archive).arg("data"))?;
    Ok(fs::read(archive)?)
}

/// Gives its descriptor.
fn add_blob(layout: &Path, kind: &str, bytes: &[u8]) -> Result<Value> {
    let unnamed = layout.join("blob");
    fs::write(&unnamed, bytes)?;
    let sum = &output(Command::new("sha256sum").arg(&unnamed))?[..64];
    fs::rename(unnamed, layout.join("blobs/sha256").join(sum))?;
    Ok(json!({
        "mediaType": format!("application/vnd.oci.image.{kind}"),
        "digest": format!("sha256:{sum}"),
        "size": bytes.len(),
    }))
}

/// Has umoci unpack it, and runs the process that it asks for, as its user and inside its files.
fn try_out(archive: &Path) -> Result<()> {
    let installed = tempfile::tempdir()?;
    let folder = installed.path();
    run(tar(folder).arg("-xf").arg(archive))?;
    let image = format!(".:{VERSION}");
    run(as_root().args(["umoci", "unpack", "--image", &image, "bundle"]).current_dir(folder))?;
    let bundle = output(as_root().args(["cat", "bundle/config.json"]).current_dir(folder))?;
    let process = &serde_json::from_str::<Value>(&bundle)?["process"];
    let command: Vec<String> = serde_json::from_value(process["args"].clone())?;
    let inside = [
        "unshare".to_owned(),
        "--mount-proc".to_owned(),
        "--root=bundle/rootfs".to_owned(),
        format!("--wd={}", process["cwd"].as_str().context("the image has no working folder")?),
        format!("--setuid={}", process["user"]["uid"]),
        format!("--setgid={}", process["user"]["gid"]),
    ];
    let mut job = main_job(as_root(), folder);
    let outcome = run(job.args(&inside).args([&command[0], "--"]).args(&inside).args(&command));
    run(as_root().args(["rm", "-r", "bundle"]).current_dir(folder)).and(outcome)
}
