//! Listening sockets, for a cluster with either address family or both.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use anyhow::Context;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

const BACKLOG: i32 = 1024;

/// Listens on `address`. `[::]` takes IPv4 too, and IPv4 alone on a kernel with no IPv6.
pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    with_fallback(address, bind).with_context(|| format!("listening on {address}"))
}

fn with_fallback<T>(address: SocketAddr, bind: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    match bind(address) {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        outcome => outcome,
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        // Otherwise a sysctl decides.
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, TcpStream};

    use clap::Parser;

    use super::*;
    use crate::options::Options;

    #[tokio::test]
    async fn by_default_every_family_that_the_machine_has_is_served() {
        let options = Options::parse_from(["nodepool-webhook"]);
        for default in [options.listen, options.health_listen] {
            let listener = listen((default.ip(), 0).into()).unwrap();
            let loopbacks = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
            for ip in loopbacks.into_iter().filter(|ip| std::net::TcpListener::bind((*ip, 0)).is_ok()) {
                TcpStream::connect((ip, listener.local_addr().unwrap().port())).unwrap();
            }
        }
    }

    #[test]
    fn only_a_missing_family_is_passed_over() {
        let tried = |address: &str, error: io::ErrorKind| {
            let bind = |it: SocketAddr| if it.is_ipv6() { Err(error.into()) } else { Ok(it.to_string()) };
            with_fallback(address.parse().unwrap(), bind).map_err(|error| error.kind())
        };
        assert_eq!(tried("[::]:8443", io::ErrorKind::Unsupported), Ok("0.0.0.0:8443".into()));
        assert_eq!(tried("[::]:8443", io::ErrorKind::AddrInUse), Err(io::ErrorKind::AddrInUse));
        assert_eq!(tried("[::1]:8443", io::ErrorKind::Unsupported), Err(io::ErrorKind::Unsupported));
    }
}
