//! Which proxy leads to a server, by kubectl's rules. `kube` and curl each read `NO_PROXY` in another way.

use std::{env, net::IpAddr};

use anyhow::{Context, Result};
use http::Uri;
use ipnet::IpNet;

/// The kubeconfig's `proxy-url`, whatever `NO_PROXY` says; else the environment's proxy, unless the server is exempt.
pub fn choose(server: &Uri, configured: Option<String>) -> Result<Option<Uri>> {
    let variable =
        |name: &str| [name, &name.to_lowercase()].iter().find_map(|it| env::var(it).ok().filter(|it| !it.is_empty()));
    let (name, port) = if server.scheme_str() == Some("https") { ("HTTPS_PROXY", 443) } else { ("HTTP_PROXY", 80) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let list = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_exempt = host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
        || list.split(',').any(|entry| covers(entry.trim(), &host, server.port_u16().unwrap_or(port)));
    let proxy = configured.filter(|url| !url.is_empty()).or(variable(name).filter(|_| !is_exempt));
    let url = proxy.map(|url| if url.contains("://") { url } else { format!("http://{url}") });
    // The address is not shown, since it may hold a password.
    url.map(|url| url.parse()).transpose().with_context(|| format!("proxy-url or {name} is not a URL"))
}

/// Whether an entry of `NO_PROXY` names this host and port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let name = entry.strip_suffix(&format!(":{port}")).filter(|_| entry.parse::<IpAddr>().is_err()).unwrap_or(entry);
    let domain = name.strip_prefix("*.").or(name.strip_prefix('.')).unwrap_or(name);
    entry == "*"
        || match host.parse::<IpAddr>() {
            Ok(ip) => {
                name.trim_matches(['[', ']']).parse() == Ok(ip)
                    || entry.parse().is_ok_and(|net: IpNet| net.contains(&ip))
            }
            Err(_) => name == host || (!domain.is_empty() && host.ends_with(&format!(".{domain}"))),
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_entry_covers_what_it_does_for_kubectl() {
        for (host, covering, others) in [
            (
                "api.corp.test",
                "api.corp.test corp.test .corp.test *.corp.test corp.test:6443",
                "rp.test .api.corp.test corp.test:443 . ",
            ),
            ("10.1.2.3", "10.1.2.3 10.1.2.3:6443 10.0.0.0/8", "10.1.2.3:443 10.1.2.4 10.2.0.0/16"),
            ("fd00::6443", "fd00::6443 fd00:0::6443 [fd00::6443]:6443 fd00::/8", "[fd00::6443]:443 fd00::6443:6443"),
        ] {
            assert!(covering.split(' ').all(|entry| super::covers(entry, host, 6443)), "{host}");
            assert!(!others.split(' ').any(|entry| super::covers(entry, host, 6443)), "{host}");
        }
    }
}
