//! `--contexts`. The lab is one cluster, so each context is a user who sees a pool of their own in it.

use serde_json::json;

use super::{column, hangs_up, kubeconfig::Kubeconfigs, small_pool};
use crate::harness::Lab;

#[test]
fn a_request_goes_where_there_is_room_and_is_found_again_by_its_id() {
    let lab = Lab::shared();
    let (a, b, files) = (small_pool(&lab, 1), small_pool(&lab, 1), Kubeconfigs::new(&lab));

    let dead = json!({"server": format!("http://{}", hangs_up())});

    let (in_a, in_b) = (files.user_of(&a), files.user_of(&b));
    let file =
        files.write("all", &[("a", &files.cluster, &in_a), ("b", &files.cluster, &in_b), ("dead", &dead, &json!({}))]);
    let plugin =
        |line: &str| lab.admin().nodepool(line).env("KUBECONFIG", &file).env("KUBECACHEDIR", files.folder.path());

    let outcome = plugin("request small --contexts dead,a,b -o 'jsonpath={.items[0].context}'").outcome();
    assert!(outcome.stderr.contains("Warning: skipping context \"dead\""), "{outcome:?}");
    assert_eq!(outcome.ok(), "a");
    let id = plugin("request small --contexts a,b -o name").ok();
    plugin("request small --contexts a,b --no-queue").fails(&format!("pool {:?} of context \"b\"", b.name));
    plugin("list --contexts dead").fails("none of the contexts");

    assert_eq!(
        column(&plugin("list --mine --sort-by .context -o json").env("NODEPOOL_CONTEXTS", "a,b").items(), "pool"),
        [a.name.as_str(), &b.name]
    );
    assert!(plugin("labels --contexts a,b").ok().lines().next().unwrap().contains("CONTEXT"));
    assert_eq!(column(&plugin(&format!("quota {} --contexts b,dead -o json", b.name)).items(), "context")[0], "b");

    assert_eq!(plugin(&format!("describe {id} -o json")).json()["context"], "b");
    plugin(&format!("describe {id} --context a")).fails("there is no node");
    assert_eq!(plugin(&format!("release {id}")).ok(), format!("{id} released"));
}
