//! What Kubernetes accepts as a name, and how to make any text into one.

use std::fmt::Write;

use sha2::{Digest, Sha256};

/// The longest label value, and the longest DNS label.
pub const MAX_LABEL: usize = 63;
/// The longest node ID. It leaves room for what a Service's or a namespace's name adds to it.
pub const MAX_ID: usize = 48;
/// No vowels, so that no word is spelt by chance.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// Sixteen hex digits that stand for `text`, the same in every release.
pub fn digest(text: &str) -> String {
    hex(&Sha256::digest(text)[..8])
}

/// Bytes as lower-case hex digits.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Whether `text` could name a namespace.
pub fn is_dns_label(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// Whether `text` could name a pod, a Secret or a ServiceAccount.
pub fn is_dns_subdomain(text: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '-');
        !part.is_empty() && part.trim_matches('-') == part && part.chars().all(is_allowed)
    };
    text.len() <= 253 && text.split('.').all(is_part)
}

/// Whether `text` could be the value of a Kubernetes label.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, is_label_char)
}

/// Whether `text` could name a tenant: as a PoolQuota is named, or as a label's value.
pub fn is_tenant(text: &str) -> bool {
    is_word(text, is_label_char) || is_dns_subdomain(text)
}

/// A label key, an annotation key or a resource name: `name` or `dns.prefix/name`.
pub fn is_qualified(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_word(name, is_label_char)
        }
        None => is_word(text, is_label_char),
    }
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_word(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= MAX_LABEL && text.starts_with(edge) && text.ends_with(edge) && text.chars().all(allowed)
}

/// `text` as a label value: unchanged if it is one, else with dashes for what is not allowed, and cut to length.
pub fn label_safe(text: &str) -> String {
    clean(text, MAX_LABEL, is_label_char)
}

/// Like [`label_safe`], but different texts stay different.
pub fn label_unique(text: &str) -> String {
    if is_label_value(text) {
        return text.to_owned();
    }
    label_safe(&format!("{}-{}", clean(text, MAX_LABEL - 17, is_label_char), digest(text)))
}

/// `text` as a DNS label of at most `length` characters; `node` if nothing of it is usable.
pub fn dns_safe(text: &str, length: usize) -> String {
    let name = clean(&text.to_ascii_lowercase(), length, |c| c.is_ascii_alphanumeric());
    if name.is_empty() { "node".into() } else { name }
}

fn clean(text: &str, length: usize, allowed: impl Fn(char) -> bool) -> String {
    let filler = |c: char| !c.is_ascii_alphanumeric();
    let kept: String =
        text.trim_start_matches(filler).chars().map(|c| if allowed(c) { c } else { '-' }).take(length).collect();
    kept.trim_end_matches(filler).to_owned()
}

/// A node ID: `stem` and eight characters drawn from `random`.
pub fn node_id(stem: &str, random: u64) -> String {
    with_suffix(dns_safe(stem, MAX_ID - 9) + "-", 8, random)
}

/// A name such as the API server makes from a `generateName`.
pub fn generated(prefix: &str, random: u64) -> String {
    with_suffix(prefix.chars().take(MAX_LABEL - 5).collect(), 5, random)
}

fn with_suffix(mut id: String, length: usize, mut random: u64) -> String {
    for _ in 0..length {
        let base = ALPHABET.len() as u64;
        id.push(ALPHABET[usize::try_from(random % base).unwrap_or_default()].into());
        random /= base;
    }
    id
}

/// Whether [`node_id`] could have made `id` from `stem`.
pub fn is_id_of(id: &str, stem: &str) -> bool {
    id.rsplit_once('-').is_some_and(|(start, _)| start == dns_safe(stem, MAX_ID - 9))
}

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(MAX_LABEL).flat_map(char::to_lowercase).collect();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// `; did you mean "x"?`, or nothing if no candidate is close.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|near| format!("; did you mean {near:?}?")).unwrap_or_default()
}

/// `did you mean "x"?`, or `otherwise` if no candidate is close.
pub fn way_out<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    nearest(typed, candidates).map_or_else(|| otherwise.to_owned(), |near| format!("did you mean {near:?}?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_legal_name() {
        for text in ["system:serviceaccount:ci:runner", "['a', 'b']", "é", "", "a,b=c", &"x.".repeat(90)] {
            assert!(is_label_value(&label_safe(text)) && is_label_value(&label_unique(text)), "{text}");
            let id = node_id(text, u64::MAX);
            assert!(is_dns_label(&id) && id.len() <= MAX_ID, "{id}");
        }
    }

    #[test]
    fn unique_values_keep_texts_apart() {
        assert_eq!(label_unique("job-1"), "job-1");
        assert_ne!(label_unique("job/1"), label_unique("job:1"));
    }

    #[test]
    fn suggests_only_what_is_close() {
        assert_eq!(nearest("smal", ["dind", "small"]), Some("small"));
        assert_eq!(nearest("gpu", ["dind", "small"]), None);
    }
}
