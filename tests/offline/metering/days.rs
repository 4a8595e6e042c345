#![allow(clippy::float_cmp, reason = "whole seconds add up exactly")]

use std::collections::BTreeMap;

use nodepool::metering::{Account, Day, MAX_BYTES, MAX_ROWS, OTHER, Totals, date_of};
use serde_json::json;

use super::{at, sum, with};

fn totals(seconds: u32) -> Totals {
    Totals { seconds: [("nodes".into(), seconds.into())].into(), jobs: 1, ..Totals::default() }
}

fn day_of(count: u32, account: impl Fn(u32) -> [String; 4]) -> Day {
    let row = |number| {
        let [pool, tenant, user, label] = account(number);
        (Account { pool, tenant, user, label }, totals(number))
    };
    let mut day = Day::new(date_of(at(0)));
    // In several writes, as the keeper would.
    for part in 0..4 {
        day.add(&(1..=count).filter(|number| number % 4 == part).map(row).collect::<BTreeMap<_, _>>());
    }
    assert!(day.rows.len() <= MAX_ROWS && day.manifest()["rows"].to_string().len() <= MAX_BYTES + 1);
    assert_eq!((sum(&day.rows).of("nodes"), sum(&day.rows).jobs), (f64::from(count * (count + 1) / 2), count));
    day
}

#[test]
fn past_its_bounds_a_day_forgets_its_smallest_users_and_keeps_each_teams_sum() {
    let day =
        day_of(3000, |number| ["ci".into(), format!("team-{}", number % 3), format!("user-{number}"), "small".into()]);
    let has = |user: &str| day.rows.keys().any(|account| account.user == user);
    assert!(has("user-3000") && has("user-2100") && has(OTHER) && !has("user-1"));
    assert_eq!(sum(day.rows.iter().filter(|(account, _)| account.tenant == "team-0")).jobs, 1000);
}

#[test]
fn a_day_is_bounded_whichever_names_are_many_or_long() {
    let long = |number: u32| format!("{number:\u{1}<250}");
    let lone = day_of(1500, |number| ["ci".into(), long(number), long(number), "small".into()]);
    assert!(lone.rows.len() > 50 && lone.rows.keys().all(|account| account.label == "small"));
    for many in 0..4 {
        day_of(1500, |number| std::array::from_fn(|at| if at == many { number.to_string() } else { at.to_string() }));
    }
}

#[test]
fn a_stored_day_of_format_1_still_opens_and_a_later_format_is_refused() {
    let stored = json!({
        "apiVersion": "nodepool.dev/v1alpha1", "kind": "UsageDay",
        "metadata": {"name": "2026-01-31", "resourceVersion": "7", "labels": {"nodepool.dev/day": "20260131"}},
        "format": 1, "through": "2026-01-31T23:50:00Z",
        "rows": [{
            "pool": "ci", "tenant": "web", "user": "ann", "label": "small", "seconds": {"nodes": 70.5},
            "jobs": 2, "warmHits": 1, "waitSeconds": 3.5, "longestWaitSeconds": 3.25,
        }],
    });
    assert_eq!(Day::read(&stored).unwrap().manifest(), stored);
    let read = |patch| Day::read(&with(&stored, &patch));
    assert_eq!(sum(&read(json!({"rows": [{"seconds": {"nodes": 5}, "later": true}]})).unwrap().rows).of("nodes"), 5.0);
    assert!(read(json!({"format": 2})).unwrap_err().contains("it has format 2"));
    assert!(read(json!({"rows": [{"jobs": "many"}]})).unwrap_err().contains("a row is malformed"));
}
