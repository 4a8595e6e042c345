use std::fmt::Write;

use nodepool::documents::{MAX_BYTES, MAX_DEPTH};

use super::{error, values};

fn nested(key: &str, depth: usize) -> String {
    format!("{{{key}: {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
}

#[test]
fn a_file_over_the_size_limit_is_refused() {
    assert_eq!(error(vec![b' '; MAX_BYTES + 1]), "f.yaml: the file is larger than the limit of 32 MiB; split it");
}

#[test]
fn nesting_is_read_up_to_the_limit_and_refused_past_it() {
    for key in ["a", "\"a\""] {
        assert_eq!(values(nested(key, MAX_DEPTH)).len(), 1);
        assert_eq!(error(nested(key, MAX_DEPTH + 1)), "f.yaml:1: lists and maps nest deeper than the limit of 100");
        assert!(error(nested(key, 100_000)).contains("limit"));
    }
    assert!(error("- ".repeat(100_000)).contains("nest deeper"));
}

#[test]
fn aliases_cannot_nest_past_the_limit() {
    let mut text = "a0: &a0 []\n".to_owned();
    for level in 1..=MAX_DEPTH {
        writeln!(text, "a{level}: &a{level} [*a{}]", level - 1).unwrap();
    }
    assert_eq!(error(text), "f.yaml:100: lists and maps nest deeper than the limit of 100");
}

#[test]
fn aliases_that_multiply_are_refused() {
    let mut text = "a0: &a0 x\n".to_owned();
    for level in 1..30 {
        writeln!(text, "a{level}: &a{level} [{}]", format!("*a{},", level - 1).repeat(10)).unwrap();
    }
    assert_eq!(error(text), "f.yaml:7: aliases expand to more than the limit of 16 MiB");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 16), "*a,".repeat(300));
    assert!(error(long).contains("aliases expand"));
}

#[test]
fn one_anchor_may_serve_thousands_of_labels_and_a_file_hold_thousands_of_objects() {
    let text = format!("base: &base {{image: x, cpu: 1}}\nlabels:\n{}", "- {<<: *base, name: a}\n".repeat(5000));
    assert_eq!(values(text)[0]["labels"][4999]["image"], "x");
    assert_eq!(values("---\na: 1\n".repeat(5000)).len(), 5000);
}

#[test]
fn a_file_of_nothing_but_small_maps_is_refused_before_it_fills_the_memory() {
    assert!(error(format!("items:\n{}", "- a: 1\n".repeat(130_000))).contains("too many small values"));
}
