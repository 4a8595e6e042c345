//! What a real build needs: somewhere to write, the right files each way, its own image and size, rsync and git.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;
use tempfile::TempDir;

use super::lean_pool;
use crate::harness::{Call, IMAGE, Lab, Neighbour, container, pod_label, unique};

/// Calls the lab's own functions for making images. `$1` is a scratch folder.
fn with_image_tools(script: &str, folder: &Path) -> Call {
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lib/images.sh");
    Call::new("bash -e -o pipefail -c").arg(format!(r#". "$0"; {script}"#)).arg(tools).arg(folder)
}

/// BusyBox, with a file of its own in `/workspace`.
fn furnished_image() -> String {
    let (name, scratch) = (format!("localhost/{}:1", unique("furnished")), TempDir::new().unwrap());
    let script = format!(
        r#"add_busybox "$1/root"; mkdir "$1/root/workspace"; echo seeded >"$1/root/workspace/own"
        pack_image "$1/root" {name} '{{"Env": ["PATH=/bin"]}}' | ctr images import -"#
    );
    with_image_tools(&script, scratch.path()).ok();
    name
}

fn write(path: PathBuf, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[needs(containers)]
#[test]
fn a_restricted_pod_can_write_its_workspace_and_home_and_keeps_its_images_files() {
    let lab = Lab::shared();
    let labels = json!([{"name": "small", "pod": {"image": furnished_image()}}]);
    let pool = lab.pool_beside(Neighbour::WITHOUT_INJECTORS, json!({"podSecurity": "restricted", "labels": labels}));
    let home = TempDir::new().unwrap();
    write(home.path().join("in/frozen/deep/file"), "cold\n");
    for folder in ["in/frozen/deep", "in/frozen"] {
        fs::set_permissions(home.path().join(folder), fs::Permissions::from_mode(0o555)).unwrap();
    }
    let script = "id -u; cat own frozen/deep/file; touch ~/.rc; echo built >out";
    let job = pool.user("ci").nodepool("run small --copy-in in:/workspace --copy-out out:. -- sh -ec").arg(script);
    assert_eq!(job.dir(&home).ok(), "65534\nseeded\ncold");
    assert_eq!(fs::read_to_string(home.path().join("out")).unwrap(), "built\n");

    let open = lean_pool(&lab, &labels);
    let id = open.user("ci").request("small --no-wait");
    assert!(!open.user("ci").get(format!("pod {id}")).unwrap()["spec"].to_string().contains("workspace"));
}

#[needs(containers)]
#[test]
fn a_job_takes_and_gives_only_the_files_that_are_asked_for() {
    let lab = Lab::shared();
    let pool = lean_pool(&lab, &json!([pod_label("small")]));
    let (ci, home) = (pool.user("ci"), TempDir::new().unwrap());
    for (name, text) in
        [(".gitignore", ".env\ntarget/\n"), (".env", ""), ("target/big", ""), ("a/x.tmp", ""), ("a/b.rs", "")]
    {
        write(home.path().join("repo").join(name), text);
    }
    let script = "find . -type f | sort; mkdir -p r/deep bin; touch bin/own 'r/a b.xml' r/deep/c.xml r/d.txt; \
                  seq 500000 >grows; (while usleep 1000; do echo y; done >>grows &) 2>/dev/null";
    let copies = "--copy-out 'r/**/*.xml:reports' --copy-out grows:. --copy-out 'bin/*:programs' --copy-out-optional none:x --copy-out-optional '*.none:x'";
    let job = ci.nodepool(format!("run small --gitignore --exclude *.tmp --copy-in repo:/src {copies} -- sh -c"));
    assert_eq!(job.arg(script).dir(&home).ok(), "./.gitignore\n./a/b.rs");
    let files = |folder: &str| Call::new("find -type f").in_script(r#""$@" | sort"#).dir(home.path().join(folder)).ok();
    assert_eq!(files("programs"), "./own");
    assert_eq!(files("reports"), "./a b.xml\n./deep/c.xml");
    assert!(
        fs::read_to_string(home.path().join("grows")).unwrap().contains("\n500000\n")
            && !home.path().join("x").exists()
    );

    let id = ci.request("small");
    ci.nodepool(format!("cp repo {id}:/src")).dir(&home).ok();
    ci.nodepool(format!("cp {id}:/src back --exclude target/ --exclude .* --exclude *.tmp")).dir(&home).ok();
    assert_eq!(files("back"), "./a/b.rs");
    ci.nodepool(format!("cp {id}:/src/*.none back")).dir(&home).fails("no such file");
    ci.nodepool(format!("cp {id}:/src back --gitignore")).dir(&home).fails("is for copying to a node");
    let on_terminal = r#"script --quiet --return /dev/null --command "stty cols 80 rows 24; ${*@Q}""#;
    let shown = ci.nodepool(format!("cp repo {id}:/src")).in_script(on_terminal).dir(&home);
    assert!(shown.env("SHELL", "/bin/bash").env("TERM", "xterm").ok().contains("B/s"));
}

#[test]
fn another_image_or_size_is_judged_as_a_pod_written_by_hand() {
    let lab = Lab::shared();
    let small =
        json!({"name": "small", "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}}, "pod": {"image": IMAGE}});
    // A LimitRange would add defaults of its own.
    let pool = lab.pool_beside(
        &[Neighbour::Istio, Neighbour::Linkerd],
        json!({
            "allowedImages": ["localhost/team", IMAGE],
            "maxNode": {"cpu": 2},
            "labels": [small, {"name": "scratch", "namespace": {}}],
        }),
    );
    let ci = pool.user("ci");
    let id = ci.request("small --no-wait --image localhost/team/tools:1 --cpu 20m");
    let pod = ci.get(format!("pod {id}")).unwrap();
    let (main, size) = (container(&pod, "small"), json!({"cpu": "20m", "memory": "32Mi"}));
    assert_eq!((&main["image"], &main["command"][0]), (&json!("localhost/team/tools:1"), &json!("/bin/sh")));
    assert_eq!(main["resources"], json!({"requests": size, "limits": size}));

    for (arguments, reason, code) in [
        ("small --image localhost/other:1", "is not allowed; use one from localhost/team", 123),
        ("small --cpu 3", "is more than one node of pool", 123),
        ("small --memory 512", "write it with a unit", 2),
        ("scratch --cpu 1", "is not a plain pod", 1),
    ] {
        assert_eq!(ci.nodepool(format!("request {arguments}")).fails(reason).code, Some(code), "{arguments}");
    }
}

#[needs(containers, rsync)]
#[test]
fn exec_is_a_remote_shell_for_rsync_and_git() {
    let lab = Lab::shared();
    let pool = lean_pool(&lab, &json!([pod_label("small")]));
    let (ci, home) = (pool.user("ci"), TempDir::new().unwrap());
    let id = ci.request("small");
    let tools = r#"for it in git rsync; do install -D "$(command -v $it)" "$1/bin/$it"; add_libraries "$1" "$1/bin/$it"; done
        ln -s git "$1/bin/git-upload-pack"; ln -s git "$1/bin/git-receive-pack""#;
    with_image_tools(tools, &home.path().join("tools")).ok();
    ci.nodepool(format!("cp tools {id}:/")).dir(&home).ok();
    write(home.path().join("work/a b"), &"text\n".repeat(100_000));

    let script = format!(
        r#"export GIT_SSH_COMMAND="$*"; set -e
        rsync -a -e "$*" work/ '{id}:/tmp/my work'; rsync -a -e "$*" '{id}:/tmp/my work/' synced
        "$@" {id} git init --quiet --bare --template= --initial-branch main /tmp/repo; cd work
        git init --quiet; git add .; git -c user.name=ci -c user.email=ci@example.com commit --quiet -m first
        git push --quiet {id}:/tmp/repo HEAD:refs/heads/main; git clone --quiet {id}:/tmp/repo ../cloned
        cmp 'a b' '../synced/a b'; cmp 'a b' '../cloned/a b'"#
    );
    ci.nodepool("exec").in_script(&script).dir(&home).ok();
}
