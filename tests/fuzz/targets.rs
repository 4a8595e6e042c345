//! What must hold of each of our parsers, whatever it is given. The fuzzer and the offline tests both run these.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a target fails by panicking")]

// The plugin is no library, so its two parsers come by their paths.
#[allow(dead_code, reason = "only the reading half is used")]
#[path = "../../plugin/src/commands/zuul/records.rs"]
mod records;
#[path = "../../plugin/src/access/job/wire.rs"]
mod wire;

use std::sync::LazyLock;

use jiff::Timestamp;
use nodepool::{
    Quantity, Span,
    admission::{self, Review},
    api::Pool,
    catalog::{Catalog, validate_pool},
    documents,
    import::{self, File, Options, Surroundings},
    index::Index,
    metering::Day,
    names,
    policy::schedule::Floor,
    provision::{runner_roles, user_roles::Roles},
    template,
    values::Heartbeat,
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
        "job" => job,
        "stored" => stored,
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

/// What a node says reads alike however the link cuts it up.
fn job(input: &[u8]) {
    let read = |chunk: usize| {
        let (mut decoder, mut buffer, mut messages) = (wire::Decoder::default(), bytes::BytesMut::new(), Vec::new());
        for bytes in input.chunks(chunk) {
            buffer.extend(bytes);
            while let Some(mut message) = decoder.next(&mut buffer).ok()? {
                if let wire::Message::Piece(piece) = &mut message {
                    piece.took = std::time::Duration::ZERO;
                }
                messages.push(message);
            }
        }
        Some(messages)
    };
    assert_eq!(read(3), read(usize::MAX));
}

/// What others can write where we read: a heartbeat, a record of Zuul's, a day of usage, a user's Role, or a Pool with its
/// schedules, selector and runners. Each reader gets every input.
fn stored(input: &[u8]) {
    let now = Timestamp::constant(1_800_000_000, 0);
    if let Ok(beat) = String::from_utf8_lossy(input).parse::<Heartbeat>() {
        assert!(
            beat.to_string()
                .parse()
                .is_ok_and(|it: Heartbeat| (it.sender, it.patience) == (beat.sender, beat.patience))
        );
    }
    if let Some(request) = records::Request::read("200-1", input, 0, false) {
        let written = request.rewritten("pending", &[], now);
        let again = records::Request::read("200-1", written.as_bytes(), 0, false).unwrap();
        assert!(again.fields.len() >= request.fields.len() && again.fields["state"].get() == r#""pending""#);
    }
    if let Some(record) = records::Record::read(input, 0) {
        assert!(record.hold(Vec::new(), Span(60), now).ttl.is_none_or(|ttl| (Span(1)..=Span(60)).contains(&ttl)));
    }
    if let Some(registration) = records::Registration::read(input) {
        assert_eq!(records::Registration::read(registration.to_json().to_string().as_bytes()), Some(registration));
    }
    let Ok(object) = serde_json::from_slice::<Value>(input) else { return };
    if let Ok(mut day) = Day::read(&object) {
        day.add(&day.rows.clone());
        assert_eq!(day.manifest()["metadata"]["name"], day.date.to_string());
    }
    if let Ok(role) = serde_json::from_value(object.clone()) {
        let (mut roles, pool) = (Roles::default(), &INDEX.catalog().pools().next().unwrap().pool);
        roles.record(pool, role);
        for fence in roles.fences("term") {
            let nodepool::provision::user_roles::Write::Replace(role) = fence else { continue };
            let mut names = role.rules.iter().flatten().map(|rule| rule.resource_names.as_deref().unwrap_or_default());
            assert!(names.all(|names| !names.is_empty()), "a rule with no names opens everything");
        }
    }
    if let Ok(pool) = Pool::parse(&object)
        && validate_pool(&pool).errors.is_empty()
    {
        assert!(pool.spec.labels.iter().all(|label| Floor::new(label).at(now) <= label.most_ready()));
        assert!(runner_roles::wanted(&pool, "uid").len() <= pool.spec.runners.len());
    }
}
