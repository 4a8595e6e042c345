//! What must hold of each of our parsers, whatever it is given. The fuzzer and the offline tests both run these.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a target fails by panicking")]

use std::sync::LazyLock;

use nodepool::{
    Quantity, Span,
    admission::{self, Review},
    api::Pool,
    catalog::{Catalog, validate_pool},
    documents,
    import::{self, File, Options, Surroundings},
    index::Index,
    names, template,
};
use serde_json::Value;

pub type Target = fn(&[u8]);

pub fn named(name: &str) -> Target {
    match name {
        "review" => review,
        "quantity" => |input| reads_what_it_writes::<Quantity>(input),
        "duration" => |input| reads_what_it_writes::<Span>(input),
        "template" => template,
        "import" => import,
        _ => panic!("{name:?} is no target; the folders of tests/fuzz/seeds name them"),
    }
}

static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let documents = documents::read("pools.yaml", include_bytes!("pools.yaml")).unwrap();
    let pools = documents.iter().map(|document| Pool::parse(&document.value).unwrap());
    Index::new(Catalog::new(pools.inspect(|pool| assert_eq!(validate_pool(pool).errors, [])).collect(), Vec::new()))
});

/// The patch applies, and gives what `mutate` meant; both answers are JSON.
fn review(input: &[u8]) {
    let Ok(mut review) = Review::parse(input) else { return };
    let mut patched = review.object.clone();
    let mutated = admission::mutate(&INDEX, &mut review);
    if mutated.denials.is_empty() {
        json_patch::patch(&mut patched, &mutated.patch).unwrap();
        assert_eq!(patched, review.object);
    }
    for verdict in [mutated, admission::validate(&INDEX, &review).verdict(&[])] {
        let answer: Value = serde_json::from_str(&verdict.response(&review.uid)).unwrap();
        assert_eq!(answer["response"]["uid"], review.uid);
    }
}

fn reads_what_it_writes<T: std::str::FromStr + std::fmt::Display + std::fmt::Debug + PartialEq>(input: &[u8]) {
    if let Ok(value) = String::from_utf8_lossy(input).parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().ok(), Some(value));
    }
}

/// The first line is the template, and the rest is what a user typed.
fn template(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (text, typed) = input.split_once('\n').unwrap_or((&input, ""));
    let tags = [("team".to_owned(), typed.to_owned()), ("event_id".to_owned(), typed.to_owned())].into();
    let request = template::Request { id: typed, label: "small", requestor: typed, tenant: None, priority: -1, tags };
    if let Ok(value) = template::render(text, &request) {
        assert!(names::is_label_value(&value), "{value:?}");
    }
}

/// Every pool that comes out can be read back, and would be admitted.
fn import(input: &[u8]) {
    struct Nothing;
    impl Surroundings for Nothing {
        fn variable(&self, name: &str) -> Option<String> {
            (name == "NODEPOOL_A").then(|| "a".to_owned())
        }

        fn file(&self, _: &str, _: &str) -> Result<File, String> {
            Err("there is no such file".into())
        }
    }
    let mut options = Options::default();
    options.senlin.images.insert("xenial".into(), "quay.io/disks/ubuntu:24.04".into());
    options.senlin.flavors.insert("big".into(), "2:4Gi".parse().unwrap());
    let files = [File { name: "nodepool.yaml".into(), bytes: input.to_vec() }];
    let Ok(import) = import::import(&files, &options, &Nothing) else { return };
    let written = documents::read("pools.yaml", import.to_yaml().as_bytes()).unwrap();
    let read = written.iter().filter(|it| it.value["kind"] == "Pool").map(|it| Pool::parse(&it.value).unwrap());
    let read: Vec<_> = read.inspect(|pool| assert_eq!(validate_pool(pool).errors, [])).collect();
    let manifests = |pools: Vec<&Pool>| pools.into_iter().map(Pool::manifest).collect::<Vec<_>>();
    assert_eq!(manifests(read.iter().collect()), manifests(import.all_pools().collect()));
}
