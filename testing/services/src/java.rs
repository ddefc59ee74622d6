//! Libraries from Maven Central, and small Java programs on top of them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::tools::{debian, once, output};

/// `java`, set for a quick start. A benchmark runs plain `java` instead.
pub fn java() -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
    java
}

/// Fetches each `group:artifact:version` with what it needs at run time, and gives a class path.
pub fn maven(name: &str, artifacts: &[&str]) -> Result<String> {
    let folder = once(name, &artifacts.join(" "), |folder| {
        if output(Command::new("mvn").arg("--version")).is_err() {
            debian(&["default-jdk-headless", "maven"])?;
        }
        fs::create_dir_all(folder)?;
        fs::write(folder.join("pom.xml"), pom(artifacts)?)?;
        let mut copy = Command::new("mvn");
        copy.args(["-B", "-q", "dependency:copy-dependencies", "-DincludeScope=runtime"]);
        copy.arg("-DoutputDirectory=lib").env("MAVEN_OPTS", "-XX:TieredStopAtLevel=1");
        output(copy.current_dir(folder)).map(drop)
    })?;
    Ok(format!("{}/lib/*", folder.display()))
}

/// Compiles the `.java` files in `sources` against `artifacts`, with warnings denied.
pub fn java_program(name: &str, sources: &Path, artifacts: &[&str]) -> Result<JavaProgram> {
    let libraries = maven(name, artifacts)?;
    let entries = fs::read_dir(sources).with_context(|| sources.display().to_string())?;
    let mut files: Vec<PathBuf> = entries.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == "java"));
    files.sort();
    let mut digest = DefaultHasher::new();
    (artifacts, files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?).hash(&mut digest);

    let classes = once(&format!("{name}-classes"), &digest.finish().to_string(), |classes| {
        let mut javac = Command::new("javac");
        // The lints left out concern other people's jars.
        javac.args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all,-path,-classfile", "-Werror"]);
        javac.args(["-proc:none", "-encoding", "UTF-8", "-cp", &libraries, "-d"]).arg(classes);
        output(javac.args(&files)).map(drop)
    })?;
    Ok(JavaProgram { class_path: format!("{}:{libraries}", classes.display()) })
}

#[derive(Debug, Clone)]
pub struct JavaProgram {
    pub class_path: String,
}

impl JavaProgram {
    pub fn command(&self, main_class: &str) -> Command {
        let mut java = java();
        java.args(["-Dfile.encoding=UTF-8", "-cp", &self.class_path, main_class]);
        java
    }
}

fn pom(artifacts: &[&str]) -> Result<String> {
    let mut dependencies = String::new();
    for artifact in artifacts {
        let parts: Vec<_> = artifact.split(':').collect();
        ensure!(parts.len() == 3, "`{artifact}` is not group:artifact:version");
        dependencies += &format!("<dependency>{}</dependency>", coordinates(&parts));
    }
    let own = coordinates(&["laterq", "tools", "1"]);
    Ok(format!(
        "<project><modelVersion>4.0.0</modelVersion>{own}\
         <dependencies>{dependencies}</dependencies></project>"
    ))
}

fn coordinates(parts: &[&str]) -> String {
    let elements = ["groupId", "artifactId", "version"].iter().zip(parts);
    elements.map(|(name, text)| format!("<{name}>{text}</{name}>")).collect()
}
