//! The decisions, on their own and beside recordings of what Zuul 14.3.0 and Nodepool 11.0.0 wrote.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use nodepool::api::{Pool, User};
use nodepool::node::{Hold, Node, Ticket};
use nodepool::raw::Json;
use nodepool::values::Span;
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use zookeeper_client::{EventType, SessionState, WatchedEvent};

use super::decide::{self, Answer, Fate, NotDelegated, Offer, View};
use super::records::{self, Fields, PROVIDER, Record, Registration, Request, Stage};
use super::store::{Key, changed_paths, hosts};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn pool(provider: &str, labels: &[&str], priority: i64) -> Registration {
    let labels = labels.iter().map(|it| (*it).to_owned()).collect();
    Registration { id: provider.into(), provider: provider.into(), labels, priority, ..Registration::default() }
}

fn asking(labels: &[&str]) -> Request {
    Request { id: "200-0000000001".into(), labels: pool("", labels, 0).labels, ..Request::default() }
}

fn answer(request: &Request, ours: &Registration, others: &[&Registration]) -> Option<Answer> {
    decide::answer(request, &[Offer { registration: ours, admits: true, is_open: true }], &[&[ours], others].concat())
}

/// A recording's writes, each with what was in ZooKeeper before it. Nodepool's nodes are read as ours.
fn replay(recording: &str) -> Vec<(Value, Fields, View)> {
    let mut tree: BTreeMap<String, (String, String)> = BTreeMap::new();
    let step = |line: &str| {
        let (write, raw): (Value, Fields) = (serde_json::from_str(line).unwrap(), serde_json::from_str(line).unwrap());
        let mut view = View::default();
        for (path, (_, data)) in &tree {
            let key = Key::at(path).filter(|_| !data.is_empty());
            let is_locked = tree.keys().any(|other| other.contains("__lock__") && Key::at(other) == key);
            match key {
                Some(Key::Request(id)) => {
                    view.requests.insert(id.clone(), Request::read(&id, data.as_bytes(), 0, is_locked).unwrap());
                }
                Some(Key::Record(id)) => {
                    let data = data.replace(r#""provider": "real""#, &format!(r#""provider": "{PROVIDER}real""#));
                    view.records.insert(id, Record { is_locked, ..Record::read(data.as_bytes(), 0).unwrap() });
                }
                Some(Key::Registration(name)) => {
                    view.registry.insert(name, Registration::read(data.as_bytes()).unwrap());
                }
                None => {}
            }
        }
        let (path, by, data) = (write["path"].text(), write["by"].text(), raw.get("data").map_or("", |it| it.get()));
        match write["op"].text() {
            "delete" => drop(tree.remove(path)),
            "session-ended" => tree.retain(|path, (owner, _)| !(path.contains("__lock__") && owner == by)),
            _ => drop(tree.insert(path.into(), (by.into(), data.into()))),
        }
        (write, serde_json::from_str(data).unwrap_or_default(), view)
    };
    recording.lines().map(step).collect()
}

const AUTOHOLD: &str = include_str!("../../../tests/zuul/autohold.jsonl");
const PAUSED: &str = include_str!("../../../tests/zuul/paused-parent.jsonl");
const CANCELLED: &str = include_str!("../../../tests/zuul/cancelled-and-executor-killed.jsonl");
const DECLINED: &str = include_str!("../../../tests/zuul/declined.jsonl");

#[test]
fn recorded_nodes_end_when_zuul_is_done_with_them_and_no_sooner() {
    let fates = |recording| {
        let mut seen = Vec::new();
        for (write, _, view) in replay(recording) {
            let now = Timestamp::from_second(write["time"].to_string()[..10].parse().unwrap()).unwrap();
            for (id, record) in view.records.iter().filter(|(_, it)| it.state != "deleted") {
                let request = record.request.as_ref().and_then(|id| view.requests.get(id));
                let fate = decide::fate(record, request, now).map(|it| format!("{} {} {it:?}", &id[9..], record.state));
                seen.extend(fate.filter(|it| !seen.contains(it)));
            }
        }
        seen
    };
    assert_eq!(fates(AUTOHOLD), ["4 hold Hold", "4 used End"]);
    assert_eq!(fates(PAUSED), ["6 used End", "5 used End"]);
    assert_eq!(fates(CANCELLED), ["7 ready End", "7 in-use End"]);
}

#[test]
fn a_request_is_rewritten_as_nodepool_did_with_every_digit_of_its_trace() {
    let mut compared = 0;
    for (write, fields, view) in [AUTOHOLD, PAUSED, DECLINED].into_iter().flat_map(replay) {
        let (Some(Key::Request(id)), "set") = (Key::at(write["path"].text()), write["op"].text()) else { continue };
        let list = |field| serde_json::from_value::<Vec<String>>(write["data"][field].clone()).unwrap();
        let request = Request { declined_by: list("declined_by"), ..view.requests[&id].clone() };
        let ours = request.rewritten(write["data"]["state"].text(), &list("nodes"), NOW);
        let ours: Fields = serde_json::from_str(&ours).unwrap();
        // `reuse` is true where it is left out.
        for (name, theirs) in fields.iter().filter(|(name, _)| !["state_time", "reuse"].contains(&name.as_str())) {
            assert_eq!(ours[name].get().replace(' ', ""), theirs.get().replace(' ', ""), "{name}");
        }
        compared += 1;
    }
    assert_eq!(compared, 10);
}

#[test]
fn what_no_one_pool_has_fails_once_all_have_declined_as_recorded() {
    let mut states = Vec::new();
    for (write, _, view) in replay(DECLINED) {
        let (Some(Key::Request(id)), "set") = (Key::at(write["path"].text()), write["op"].text()) else { continue };
        let (mut request, registry) =
            (Request { is_locked: false, ..view.requests[&id].clone() }, view.registry.values().collect::<Vec<_>>());
        let decliner =
            registry.iter().find(|it| write["data"]["declined_by"].items().last().unwrap() == &it.id).unwrap();
        assert_eq!(answer(&request, decliner, &registry), Some(Answer::Decline(vec![decliner.id.clone()])));
        request.declined_by.push(decliner.id.clone());
        states.push((decide::has_failed(&request, &registry), write["data"]["state"] == "failed"));
    }
    assert_eq!(states, [(false, false), (false, false), (true, true), (true, true)]);
}

#[test]
fn a_recorded_autohold_becomes_a_hold_within_the_pools_limit() {
    let steps = replay(AUTOHOLD);
    let record = steps.iter().flat_map(|(.., view)| view.records.values()).find(|it| it.state == "hold").unwrap();
    let (record, end) = (Record { is_locked: false, ..record.clone() }, record.hold_end.unwrap());
    let began = end - jiff::SignedDuration::from_hours(1);
    let hold = record.hold(Vec::new(), Span::hours(72), began);
    assert_eq!(hold.reason, "Zuul's autohold of lab localhost/config failing .*: look at it");
    assert_eq!((hold.ttl, record.hold(Vec::new(), Span(60), began).ttl), (Some(Span::hours(1)), Some(Span(60))));
    assert_eq!(decide::fate(&record, None, end), Some(Fate::End));
    assert!(!records::is_held_by_hand(&Node { hold: Some(hold.into()), ..Node::default() }));
}

#[test]
fn a_request_goes_to_the_preferred_provider_and_else_to_the_best_with_room() {
    let (ours, request) = (pool("ours", &["a"], 100), asking(&["a", "a"]));
    let (better, worse) = (pool("better", &["a"], 50), pool("worse", &["a", "b"], 200));
    let (served, declined) = (Some(Answer::Serve("ours".into())), Some(Answer::Decline(vec!["ours".into()])));
    let paused = |it: &Registration| Registration { paused: true, ..it.clone() };
    let preferring = |name: &str| Request { preferred: Some(name.into()), ..request.clone() };
    assert_eq!(answer(&request, &ours, &[&worse]), served);
    assert_eq!(answer(&request, &ours, &[&better]), None);
    assert_eq!(answer(&request, &ours, &[&paused(&better)]), served);
    assert_eq!(answer(&request, &paused(&ours), &[&worse]), None);
    assert_eq!(answer(&request, &paused(&ours), &[&paused(&better)]), served);
    assert_eq!(answer(&preferring("ours"), &ours, &[&better]), served);
    assert_eq!(answer(&preferring("gone"), &ours, &[]), served);
    assert_eq!(answer(&preferring("better"), &ours, &[&paused(&better)]), None);
    assert_eq!(answer(&preferring("worse"), &ours, &[&worse]), declined);
    assert_eq!(answer(&asking(&["b"]), &ours, &[&worse]), None);
    assert_eq!(answer(&Request { requestor: "NodePool:min-ready".into(), ..request.clone() }, &ours, &[]), declined);
    assert_eq!(answer(&Request { is_locked: true, ..request.clone() }, &ours, &[]), None);
    assert_eq!(answer(&Request { stage: Stage::Pending, ..request }, &ours, &[]), Some(Answer::Reopen));
}

#[test]
fn among_any_launchers_a_request_is_served_or_fails() {
    for seed in 0..2000 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut labels = || ["a", "b"].into_iter().filter(|_| random.random_bool(0.7)).collect::<Vec<_>>();
        let (mut request, offered) = (asking(&labels()), [labels(), labels(), labels()]);
        request.preferred = Some(format!("{PROVIDER}{}", random.random_range(0..6)));
        let pools = offered.iter().enumerate().map(|(number, labels)| {
            let it = pool(&format!("{PROVIDER}{number}"), labels, random.random_range(0..3));
            (Registration { paused: random.random(), ..it }, random.random_bool(0.7))
        });
        let pools: Vec<_> = pools.collect();
        let registry: Vec<_> = pools.iter().map(|(it, _)| it).collect();
        let can_serve = |(it, admits): &&(Registration, bool)| {
            *admits && request.labels.iter().all(|label| it.labels.contains(label))
        };
        let able: Vec<_> = pools.iter().filter(can_serve).map(|(it, _)| it.id.clone()).collect();
        while !decide::has_failed(&request, &registry) {
            let mut answers = pools.iter().filter_map(|(registration, admits)| {
                decide::answer(&request, &[Offer { registration, admits: *admits, is_open: true }], &registry)
            });
            match answers.next() {
                Some(Answer::Serve(id)) if able.contains(&id) => break,
                Some(Answer::Decline(ids)) if !ids.is_empty() => request.declined_by.extend(ids),
                other => panic!("seed {seed}: {other:?}"),
            }
        }
        assert_eq!(decide::has_failed(&request, &registry), able.is_empty(), "seed {seed}");
    }
}

#[test]
fn zuuls_order_is_the_order_of_the_queue() {
    let ranks = [("099", 0), ("100", 0), ("100", 99), ("199", 0), ("200", 0), ("200", 1), ("299", 0), ("300", 0)];
    let requests = ranks.map(|(precedence, relative_priority)| Request {
        id: format!("{precedence}-0000000001"),
        relative_priority,
        ..Request::default()
    });
    assert!(requests.iter().map(decide::turn).is_sorted());
    assert_eq!(requests.each_ref().map(decide::priority), [60, 40, 21, 20, 0, -1, -20, -40]);
}

#[test]
fn a_pool_is_registered_with_what_the_launcher_may_use_and_gives_tenants_only_to_a_delegate() {
    let user = User { username: "zuul".into(), ..User::default() };
    let pool = |delegate: &str| {
        let labels = json!([
            {"name": "pod", "pod": {}}, {"name": "k8s", "cluster": {}},
            {"name": "theirs", "pod": {}, "users": [{"kind": "User", "name": "ann"}]},
        ]);
        let delegates = json!([{"users": [{"kind": "User", "name": delegate}], "tenants": ["team-*"]}]);
        let spec = json!({"users": [{"kind": "User", "name": "zuul"}], "labels": labels, "delegates": delegates});
        Pool::read(&json!({"metadata": {"name": "ci"}, "spec": spec})).unwrap()
    };
    let registration = decide::registration(&pool("zuul"), &user).unwrap();
    assert_eq!(registration.labels, ["pod"]);
    assert_eq!(Registration::read(registration.to_json().to_string().as_bytes()), Some(registration));
    assert_eq!(decide::registration(&pool("zuul"), &User::default()), None);

    let tenant = |name: &str, delegate| {
        decide::tenant(&Request { tenant: Some(name.into()), ..Request::default() }, &pool(delegate), &user)
    };
    assert_eq!(tenant("team-a", "zuul"), Ok(Some("team-a".into())));
    assert_eq!(tenant("other", "zuul"), Err(NotDelegated));
    assert_eq!(tenant("team-a", "jenkins"), Ok(None));
}

#[test]
fn a_node_is_a_stray_only_if_it_is_this_sites_and_nothing_has_it() {
    let request = Request { stage: Stage::Pending, version: 1, ..asking(&["a"]) };
    let ticket = Ticket { id: decide::try_id("zuul-1-", &request), ..Ticket::default() };
    let node = Node { id: "a-1".into(), ticket: Some(ticket.into()), ..Node::default() };
    let with = |request: Request| View { requests: [(request.id.clone(), request)].into(), ..View::default() };
    let ready = records::ready(records::blank(&request, "a", &pool(PROVIDER, &[], 0), NOW), &node, &json!({}));
    let record = Record::read(ready.to_string().as_bytes(), 0).unwrap();
    assert!(decide::is_stray(&node, "zuul-1-", &View::default()));
    assert!(decide::is_stray(&node, "zuul-1-", &with(Request { version: 3, ..request.clone() })));
    assert!(!decide::is_stray(&node, "zuul-1-", &with(request)));
    assert!(!decide::is_stray(&node, "zuul-1-", &View { records: [("1".into(), record)].into(), ..View::default() }));
    assert!(!decide::is_stray(&node, "zuul-2-", &View::default()));
    let held = Node { hold: Some(Hold { reason: "mine".into(), ..Hold::default() }.into()), ..node };
    assert!(!decide::is_stray(&held, "zuul-1-", &View::default()));
}

#[test]
fn others_records_and_broken_ones_are_left_alone() {
    for text in [r#"{"provider": "real", "state": "used"}"#, "[1]", "{", r#"{"provider": 7}"#] {
        assert_eq!(Record::read(text.as_bytes(), 0), None, "{text}");
    }
    assert!(["", "[1]", "{"].iter().all(|text| Request::read("x", text.as_bytes(), 0, false).is_none()));
    assert_eq!(decide::fate(&Record::read(b"", 0).unwrap(), None, NOW), Some(Fate::End));
}

#[test]
fn servers_are_hosts_with_ports_and_never_plain_text() {
    for good in ["zk:2281", "a.example.com:1,10.0.0.1:2,[::1]:3/zuul/prod"] {
        assert_eq!(hosts(good).as_deref(), Ok(good));
    }
    for bad in ["", "zk", "zk:0", "zk:2281,", "tcp://zk:2181", "a:1/x,tcp://b:2", "a b:1", "zk:99999"] {
        assert!(hosts(bad).unwrap_err().contains("HOST:PORT"), "{bad}");
    }
}

#[tokio::test]
async fn a_watch_is_not_read_past_the_end_of_its_session() {
    let events = [WatchedEvent::new(EventType::NodeCreated, "/a"), WatchedEvent::new_session(SessionState::Expired)];
    let events = stream::iter(events).chain(stream::poll_fn(|_| panic!("read past the end")));
    assert_eq!(changed_paths(events).ready_chunks(10).collect::<Vec<_>>().await, [["/a"]]);
}
