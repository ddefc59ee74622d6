//! MySQL from conda-forge and MariaDB from Debian, for applications that keep an outbox there.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{Daemon, Launch, accepts, free_port, tools};

/// A server with one superuser, `laterq`, and no database. It syncs every commit.
pub struct Mysql {
    _daemon: Daemon,
    url: String,
}

impl Mysql {
    pub fn start() -> Result<Self> {
        let program = tools::conda("mysql", &["mysql-server=9"])?.join("bin/mysqld");
        let launch = Launch::new("mysql")?;
        tools::output(on_data(&program, &launch).arg("--initialize"))?;
        let mut server = on_data(&program, &launch);
        server.arg("--mysqlx=OFF");
        Self::serve("mysql", launch, server)
    }

    pub fn mariadb() -> Result<Self> {
        // Unlike `mariadb-server`, these start no system service.
        tools::debian(&["mariadb-server-core", "mariadb-client-core"])?;
        let launch = Launch::new("mariadb")?;
        let mut install = on_data(Path::new("mariadb-install-db"), &launch);
        tools::output(install.args(["--skip-test-db", "--force"]))?;
        let server = on_data(Path::new("/usr/sbin/mariadbd"), &launch);
        Self::serve("mariadb", launch, server)
    }

    /// With the login, as in `jdbc:mysql://127.0.0.1:PORT/?user=laterq&password=SECRET`.
    pub fn jdbc_url(&self) -> &str {
        &self.url
    }

    fn serve(driver: &str, launch: Launch, mut server: Command) -> Result<Self> {
        let (port, password) = (free_port(), format!("{:032x}", fastrand::u128(..)));
        let login = launch.folder().join("login.sql");
        let user = "laterq@'127.0.0.1'";
        let sql = format!(
            "CREATE USER {user} IDENTIFIED BY '{password}';\nGRANT ALL ON *.* TO {user};\n"
        );
        fs::write(&login, sql)?;
        server.args(["--bind-address=127.0.0.1", "--skip-name-resolve", "--socket=socket"]);
        server.arg(format!("--port={port}")).arg(format!("--init-file={}", login.display()));
        Ok(Self {
            _daemon: launch.start(server, move || accepts(port))?,
            url: format!("jdbc:{driver}://127.0.0.1:{port}/?user=laterq&password={password}"),
        })
    }
}

fn on_data(program: &Path, launch: &Launch) -> Command {
    let mut command = Command::new(program);
    command.arg("--no-defaults").arg(format!("--datadir={}/data", launch.folder().display()));
    command.args(tools::is_root().then_some("--user=root"));
    command
}
