use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use laterq_services::tools::{debian, java, maven, output, root, run, sources};
use laterq_services::{Launch, Mysql, Postgres, accepts, free_port};

use super::rust::binary;

/// The newest that runs on Java 17.
const CHECKSTYLE: &str = "com.puppycrawl.tools:checkstyle:12.3.1";
const SPRING_BOOT_3: &str = "3.5.16";
const QUICK_JVM: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";
const PATIENCE: Duration = Duration::from_secs(120);

pub fn lint() -> Result<()> {
    let class_path = maven("checkstyle", &[CHECKSTYLE])?;
    let mut checkstyle = java();
    checkstyle.args(["-cp", &class_path, "com.puppycrawl.tools.checkstyle.Main", "-c"]);
    run(checkstyle.arg(root().join("checkstyle.xml")).args(sources("*.java")?))
}

/// The client with the shared scenarios, and the starter on every database. Then the installed jars
/// on Spring Boot 3.
pub fn test() -> Result<()> {
    let binary = binary()?;
    install_maven()?;
    let (mysql, mariadb, postgres) = (Mysql::start()?, Mysql::mariadb()?, Postgres::start(&[])?);
    let mut all = mvn(&root().join("clients/java"), &binary);
    all.env("MYSQL_JDBC_URL", mysql.jdbc_url()).env("MARIADB_JDBC_URL", mariadb.jdbc_url());
    run(all.env("POSTGRES_JDBC_URL", jdbc_url(&postgres)?).args(["install", "-DexcludedGroups="]))?;

    let copy = copy_out("clients/java/usage")?;
    let mut on_boot_3 = mvn(copy.folder(), &binary);
    on_boot_3.args(["test", &format!("-Dspring-boot.version={SPRING_BOOT_3}")]);
    run(on_boot_3.arg(format!("-Ddocs.folder={}", root().join("docs/guides").display())))
}

/// The example's start script, which installs the jars, then its tests on every database.
pub fn order_service() -> Result<()> {
    let binary = binary()?;
    install_maven()?;
    order_through_the_script(&binary)?;
    let copy = copy_out("examples/order-service")?;
    let (mysql, postgres) = (Mysql::start()?, Postgres::start(&[])?);
    let mut tests = mvn(copy.folder(), &binary);
    tests.env("MYSQL_JDBC_URL", mysql.jdbc_url()).env("POSTGRES_JDBC_URL", jdbc_url(&postgres)?);
    run(tests.args(["test", "-DexcludedGroups="]))
}

/// JDBC takes the login in the query.
fn jdbc_url(postgres: &Postgres) -> Result<String> {
    let url = postgres.url();
    let (login, address) = url.split_once('@').context("the URL has a login")?;
    let password = login.rsplit(':').next().unwrap_or_default();
    Ok(format!("jdbc:postgresql://{address}?user=laterq&password={password}"))
}

fn order_through_the_script(binary: &Path) -> Result<()> {
    debian(&["curl"])?;
    let (shop, broker) = (free_port(), format!("127.0.0.1:{}", free_port()));
    let mut script = Command::new(root().join("examples/order-service/run.sh"));
    script.env("LATERQ_BINARY", binary).env("LATERQ_LISTEN", &broker);
    script.env("SERVER_PORT", shop.to_string()).env("MAVEN_OPTS", QUICK_JVM);
    script.env_remove("SPRING_DATASOURCE_URL").env_remove("LATERQ_STORE");
    let service = Launch::new("order-service")?.start(script, move || accepts(shop))?;

    let curl = |args: &[&str]| {
        let mut curl = Command::new("curl");
        curl.args(["-fsS", "--noproxy", "*", "-m", "60", "-H", "Content-Type: application/json"]);
        output(curl.args(args)).with_context(|| service.log())
    };
    let create = format!("http://127.0.0.1:{shop}/api/order/create");
    let order = curl(&[&create, "-d", r#"{"productId": 1, "quantity": 2}"#])?;
    ensure!(order.contains("PENDING"), "the order is not pending: {order}");
    // The outbox forwards the timers after the answer.
    let (topic, began) = (format!("http://{broker}/v1/topics/orders"), Instant::now());
    while !curl(&[&topic]).is_ok_and(|topic| topic.contains(r#""scheduled":2,"#)) {
        ensure!(began.elapsed() < PATIENCE, "the order lacks its two timers:\n{}", service.log());
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn install_maven() -> Result<()> {
    if output(Command::new("mvn").arg("--version")).is_err() {
        debian(&["default-jdk-headless", "maven"])?;
    }
    Ok(())
}

fn mvn(project: &Path, binary: &Path) -> Command {
    let mut mvn = Command::new("mvn");
    mvn.current_dir(project).args(["--batch-mode", "--no-transfer-progress"]);
    mvn.env("MAVEN_OPTS", QUICK_JVM).env("LATERQ_BINARY", binary);
    mvn
}

/// Copies a project to a temporary folder, where only the installed jars can serve it.
fn copy_out(project: &str) -> Result<Launch> {
    let copy = Launch::new("java")?;
    for file in sources(project)? {
        let to = copy.folder().join(file.strip_prefix(root().join(project))?);
        fs::create_dir_all(to.parent().context("a file has a folder")?)?;
        fs::copy(file, to)?;
    }
    Ok(copy)
}
