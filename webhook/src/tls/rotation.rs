//! Replaces our own certificate in two steps, so that the API server always trusts what any replica serves:
//! first a new CA joins the bundle, and only once that has been published does its certificate take over.
//!
//! A CA signs one certificate and its key is thrown away.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use nodepool::values::Span;

use super::{
    identity::certified,
    pki::{self, Authority, BACKDATED, Pair},
};
use crate::api::{self, secret_text};

/// The most time that API servers get to load a new bundle before its certificate is served.
const LONGEST_OVERLAP: u32 = 60;

/// How long a bundle must have been published before its newest certificate is served.
pub fn overlap(life: Span) -> Span {
    Span((life.0 / 10).min(LONGEST_OVERLAP))
}

/// What the replicas' Secret holds.
#[derive(Clone, Default)]
pub struct Certificates {
    pub bundle: String,
    pub serving: Pair,
    next: Pair,
}

impl Certificates {
    /// Reads the Secret. What is missing is empty.
    pub fn read(secret: &Secret) -> Self {
        let text = |key| secret_text(secret, key).unwrap_or_default();
        let pair = |certificate, key| Pair { certificate: text(certificate), key: text(key) };
        Self { bundle: text("ca.crt"), serving: pair("tls.crt", "tls.key"), next: pair("next.crt", "next.key") }
    }

    /// The Secret that holds them.
    pub fn secret(&self, metadata: ObjectMeta) -> Secret {
        let keys = ["ca.crt", "tls.crt", "tls.key", "next.crt", "next.key"];
        let texts =
            [&self.bundle, &self.serving.certificate, &self.serving.key, &self.next.certificate, &self.next.key];
        api::secret(metadata, keys.into_iter().zip(texts.map(String::as_str)))
    }

    /// The next state and what the step is, if one is due. Every webhook has had `self.bundle` for `published_for`.
    pub fn advance(
        &self,
        names: &[String],
        life: Span,
        published_for: Option<Span>,
        now: Timestamp,
    ) -> anyhow::Result<Option<(&'static str, Self)>> {
        // When a pair that we could serve was made, and how long it was made to last.
        let age = |pair: &Pair| {
            let facts = pki::inspect(&pair.certificate)
                .filter(|facts| now < facts.not_after && names.iter().all(|name| facts.names.contains(name)))?;
            let made = BACKDATED.after(facts.not_before);
            certified(pair).ok().map(|_| (Span::between(made, now), Span::between(made, facts.not_after).min(life)))
        };
        let issue = || -> anyhow::Result<(String, Pair)> {
            let authority = Authority::new(&format!("nodepool CA {}", now.as_second()), now, life)?;
            Ok((pki::bundle(&authority.pair().certificate, &self.bundle, now), authority.server(names)?))
        };
        let promoted = || Self { bundle: self.bundle.clone(), serving: self.next.clone(), next: Pair::default() };
        let promote = || ("serving the next one", promoted());
        Ok(match (age(&self.serving).filter(|_| !self.bundle.is_empty()), age(&self.next)) {
            // Its CA is in the bundle already, which a new one's would not be.
            (None, Some(_)) if !self.bundle.is_empty() => Some(promote()),
            (None, _) => {
                let (bundle, serving) = issue()?;
                Some(("issued a new one", Self { bundle, serving, next: Pair::default() }))
            }
            (Some((_, serving_life)), Some((_, next_life)))
                if published_for >= Some(overlap(next_life.min(serving_life))) =>
            {
                Some(promote())
            }
            (Some((served, life)), None) if served.0 >= life.0 / 3 * 2 => {
                let (bundle, next) = issue()?;
                Some(("added the next CA to the bundle", Self { bundle, serving: self.serving.clone(), next }))
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIFE: Span = Span(3000);

    fn step(stored: &Certificates, name: &str, published_for: Option<u32>, seconds: u32) -> Option<Certificates> {
        let now = Span(seconds).after("2030-01-01T00:00:00Z".parse().unwrap());
        stored.advance(&[name.into()], LIFE, published_for.map(Span), now).unwrap().map(|(_, next)| next)
    }

    #[test]
    fn a_new_certificate_is_served_only_after_its_ca_has_been_published_for_a_while() {
        let first = step(&Certificates::default(), "a", None, 0).unwrap();
        assert!(step(&first, "a", Some(600), 1999).is_none());

        let staged = step(&first, "a", Some(600), 2000).unwrap();
        assert!(
            staged.serving == first.serving && staged.bundle.ends_with(&first.bundle) && staged.bundle != first.bundle
        );
        assert!(step(&staged, "a", Some(59), 2500).is_none());
        assert!(step(&staged, "a", None, 2500).is_none());

        let promoted = step(&staged, "a", Some(60), 2060).unwrap();
        assert!(promoted.serving == staged.next && promoted.bundle == staged.bundle);
        assert!(step(&staged, "a", None, 3001).unwrap().serving == staged.next, "the old one has expired");
    }

    #[test]
    fn a_certificate_that_is_expired_or_for_another_name_is_replaced_at_once() {
        let first = step(&Certificates::default(), "a", None, 0).unwrap();
        assert!(step(&first, "127.0.0.1", Some(600), 1).unwrap().serving != first.serving);
        let renewed = step(&first, "a", Some(600), 3001).unwrap();
        assert!(renewed.serving != first.serving && !renewed.bundle.contains(&first.bundle));
    }
}
