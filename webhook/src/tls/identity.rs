//! The pair that new connections are served with. A bad one never replaces a good one.

use std::sync::Arc;

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::pki::{self, Pair};

/// The pair in use, and when it expires.
#[derive(Debug, Default)]
pub struct Identity {
    current: RwLock<Option<(Arc<CertifiedKey>, Timestamp)>>,
}

impl Identity {
    /// Serves `pair` from now on, if it is usable.
    pub fn load(&self, pair: &Pair) -> anyhow::Result<()> {
        let (key, expires) = usable(pair)?;
        *self.current.write() = Some((Arc::new(key), expires));
        Ok(())
    }

    /// When the pair in use expires.
    pub fn expires(&self) -> Option<Timestamp> {
        self.current.read().as_ref().map(|(_, expires)| *expires)
    }

    /// Why nothing can be served, if so.
    pub fn problem(&self) -> Option<&'static str> {
        match self.expires() {
            Some(expires) if expires <= Timestamp::now() => Some("the certificate has expired"),
            Some(_) => None,
            None => Some("there is no certificate yet"),
        }
    }
}

/// The pair and when it expires, if it could be served now.
pub fn usable(pair: &Pair) -> anyhow::Result<(CertifiedKey, Timestamp)> {
    let (key, now) = (certified(pair)?, Timestamp::now());
    let facts = pki::inspect(&pair.certificate).context("the certificate cannot be read")?;
    anyhow::ensure!(facts.not_before <= now, "the certificate is not valid before {}", facts.not_before);
    anyhow::ensure!(now < facts.not_after, "the certificate expired at {}", facts.not_after);
    Ok((key, facts.not_after))
}

/// The pair as rustls serves it. Fails unless the key belongs to the certificate.
pub fn certified(pair: &Pair) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .context("the certificate is not PEM")?;
    // The cause is dropped: it could quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).ok().context("the key is not PEM")?;
    CertifiedKey::from_der(chain, key, &super::crypto()).context("the key does not match the certificate")
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current.read().as_ref().map(|(key, _)| Arc::clone(key))
    }
}

#[cfg(test)]
mod tests {
    use nodepool::values::Span;

    use super::*;

    fn pair(life: Span) -> Pair {
        pki::Authority::new("test", Timestamp::now(), life).unwrap().server(&["a".into()]).unwrap()
    }

    #[test]
    fn the_last_good_pair_survives_a_mismatched_one() {
        let (identity, first, second) = (Identity::default(), pair(Span(600)), pair(Span(900)));
        identity.load(&first).unwrap();
        let expires = identity.expires();

        let error = identity.load(&Pair { key: first.key, ..second.clone() }).unwrap_err();
        assert_eq!(error.to_string(), "the key does not match the certificate");
        assert_eq!(identity.expires(), expires);

        identity.load(&second).unwrap();
        assert!(identity.expires() > expires);
    }
}
