use std::process::Command;

use anyhow::Result;
use laterq_services::tools::{conda, root, run};

use super::python::venv;

/// The Compose file by Compose, and the manifests by Kubernetes' schemas. Neither needs an engine.
pub fn lint() -> Result<()> {
    let folder = root().join("packaging");
    let compose = conda("docker-compose", &["docker-compose=5"])?.join("bin/docker-compose");
    let mut compose = Command::new(compose);
    compose.envs([("LATERQ_TOKEN", "token"), ("POSTGRES_PASSWORD", "password")]);
    run(compose.args(["--file=compose.yaml", "config", "--quiet"]).current_dir(&folder))?;

    // kubectl would ask a cluster for the schemas, which this package brings along.
    let tools = venv("kubernetes-validate", &folder.join("requirements-dev.txt"))?;
    let mut validate = Command::new(tools.join("bin/kubernetes-validate"));
    run(validate.args(["--strict", "kubernetes.yaml"]).current_dir(folder))
}
