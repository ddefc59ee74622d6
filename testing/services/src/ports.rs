use std::fs::File;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::OwnedFd;

/// Below the system's own range, so that no outgoing connection takes a port during a restart.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback port that no other caller gets, in any process, while this process lives.
pub fn free_port() -> u16 {
    let claims = crate::tools::target().join("ports");
    std::fs::create_dir_all(&claims).expect("cannot write to the build folder");
    loop {
        let port = fastrand::u16(PORTS);
        let claim = File::create(claims.join(port.to_string())).expect("cannot claim a port");
        if claim.try_lock().is_ok()
            && let Ok(probe) = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        {
            // If it were only closed, a process that another test is starting could keep it listening.
            _ = TcpStream::from(OwnedFd::from(probe)).shutdown(Shutdown::Both);
            std::mem::forget(claim);
            return port;
        }
    }
}
