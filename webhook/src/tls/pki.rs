//! Making and reading certificates, for the webhook and for cluster nodes.

use std::net::IpAddr;

use jiff::Timestamp;
use nodepool::values::Span;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

/// Certificates are dated back this far, for machines whose clocks are behind.
pub const BACKDATED: Span = Span::hours(1);
/// How many earlier CAs a bundle keeps beside new ones: the one that serves, and the one that was to follow it.
const MAX_KEPT: usize = 2;

/// A certificate and its key, in PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

/// A new CA. What it signs lasts as long as it does.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    validity: [OffsetDateTime; 2],
}

impl Authority {
    /// A CA that lasts for `life`.
    pub fn new(name: &str, now: Timestamp, life: Span) -> anyhow::Result<Self> {
        let at = |seconds| OffsetDateTime::from_unix_timestamp(seconds);
        let validity = [at(now.as_second() - i64::from(BACKDATED.0))?, at(life.after(now).as_second())?];
        let mut params = params(name, Vec::new(), validity)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages.extend([KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign]);
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, new_key()?)?, validity })
    }

    /// Its own certificate and key.
    pub fn pair(&self) -> Pair {
        Pair { certificate: self.issuer.pem(), key: self.issuer.key().serialize_pem() }
    }

    /// SHA-256 of the public key, as `kubeadm join` pins it.
    pub fn key_hash(&self) -> String {
        nodepool::values::names::hex(&Sha256::digest(self.issuer.key().subject_public_key_info()))
    }

    /// Signs a pair for a server with these names.
    pub fn server(&self, names: &[String]) -> anyhow::Result<Pair> {
        self.sign(params("nodepool-webhook", names.to_vec(), self.validity)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// Signs a pair for a user of Kubernetes.
    pub fn client(&self, user: &str, group: &str) -> anyhow::Result<Pair> {
        let mut params = params(user, Vec::new(), self.validity)?;
        params.distinguished_name.push(DnType::OrganizationName, group);
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn sign(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> anyhow::Result<Pair> {
        params.extended_key_usages.push(purpose);
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Pair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

/// The API server opens a connection for nearly every review of a burst, and rcgen's own choice, P-384, takes several
/// times as long to sign with and to verify.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(name: &str, hosts: Vec<String>, [from, until]: [OffsetDateTime; 2]) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.key_usages.push(KeyUsagePurpose::DigitalSignature);
    (params.not_before, params.not_after) = (from, until);
    Ok(params)
}

/// When a certificate is valid, and for which names.
pub struct Facts {
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    pub names: Vec<String>,
}

/// Reads the first certificate of `pem`.
pub fn inspect(pem: &str) -> Option<Facts> {
    let (_, block) = parse_x509_pem(pem.as_bytes()).ok()?;
    let certificate = block.parse_x509().ok()?;
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let names =
        alternatives.iter().flat_map(|extension| &extension.value.general_names).filter_map(|name| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                address.ok().map(|address| address.to_string())
            }
            _ => None,
        });
    let validity = certificate.validity();
    Some(Facts {
        not_before: Timestamp::from_second(validity.not_before.timestamp()).ok()?,
        not_after: Timestamp::from_second(validity.not_after.timestamp()).ok()?,
        names: names.collect(),
    })
}

/// Each certificate of a bundle, without whatever stands between them.
pub fn certificates(bundle: &str) -> impl Iterator<Item = &str> {
    const END: &str = "-----END CERTIFICATE-----";
    let blocks = bundle.split_inclusive(END).filter(|block| block.ends_with(END));
    blocks.filter_map(|block| Some(&block[block.rfind("-----BEGIN CERTIFICATE-----")?..]))
}

/// Whether `bundle` has each certificate of `needed`.
pub fn has_all(bundle: &str, needed: &str) -> bool {
    certificates(needed).all(|certificate| bundle.contains(certificate))
}

/// `newest`, followed by the latest other CAs of `old` that have not expired.
pub fn bundle(newest: &str, old: &str, now: Timestamp) -> String {
    let lives = |pem: &&str| !newest.contains(pem) && inspect(pem).is_some_and(|facts| now < facts.not_after);
    let kept = certificates(old).filter(lives).take(MAX_KEPT);
    certificates(newest).chain(kept).flat_map(|pem| [pem, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_that_need_different_cas_settle_on_one_bundle() {
        let now = Timestamp::now();
        let ca = || Authority::new("test", now, Span(600)).unwrap().pair().certificate;
        let (own, mounted) = (ca() + &ca(), format!("# a chain\n{}\n{}{}", ca(), ca(), ca()));
        let both = bundle(&mounted, &bundle(&own, &mounted, now), now);
        assert!(has_all(&both, &own) && has_all(&both, &mounted));
        assert_eq!(certificates(&both).count(), 5);
    }
}
