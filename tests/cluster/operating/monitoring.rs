use std::{collections::BTreeSet, fs};

use serde_json::json;

use super::{CHECKOUT, plain_pod, scrapes};
use crate::harness::{Lab, eventually, pod_label};

fn metrics_named_in(file: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(format!("{CHECKOUT}/{file}")).unwrap();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names: BTreeSet<_> = words.filter(|word| word.starts_with("nodepool_")).map(str::to_owned).collect();
    assert!(names.len() > 5, "{file} names only {names:?}");
    names
}

#[needs(containers)]
#[test]
fn each_metric_of_the_alerts_the_dashboard_and_the_manual_is_in_a_real_scrape() {
    let lab = Lab::shared();
    let pool = lab.pool(json!({"sharing": "Fair", "limits": {"nodes": 1}, "labels": [pod_label("small")]}));
    let alice = pool.user("alice");
    alice.request("small");
    alice.create(&plain_pod("one-too-many")).fails("no room");

    let name = &pool.name;
    let expected = [
        format!("nodepool_nodes{{pool=\"{name}\",state=\"in-use\"}} 1"),
        format!("nodepool_usage{{scope=\"pool\",name=\"{name}\",resource=\"nodes\"}} 1"),
        format!("nodepool_launches_total{{pool=\"{name}\",result=\"ready\"}} 1"),
        format!("nodepool_launches_total{{pool=\"{name}\",result=\"failed\"}} 0"),
        format!("nodepool_tenant_borrowed{{pool=\"{name}\",tenant=\"(other)\",resource=\"nodes\"}} 1"),
        format!("nodepool_tenant_wait_seconds_count{{pool=\"{name}\",tenant=\"(other)\"}} 1"),
    ];
    let mut scrape = String::new();
    eventually("the keeper reports the node", || {
        scrape = scrapes(&lab.admin()).join("\n");
        expected.iter().all(|line| scrape.contains(line))
    });
    assert!(!scrape.contains(&alice.name), "a user is named in {scrape}");
    let series: BTreeSet<_> = scrape.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
    for file in ["manifests/monitoring/alerts.yaml", "manifests/monitoring/grafana.json"] {
        for metric in metrics_named_in(file) {
            assert!(series.contains(metric.as_str()), "{file} names {metric}, which no replica reports");
        }
    }
    for metric in metrics_named_in("docs/operating.md") {
        assert!(series.contains(metric.as_str()) || series.contains(&*format!("{metric}_bucket")), "{metric}");
    }
}
