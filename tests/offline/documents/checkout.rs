//! Files that are built into the programs must keep their line ends in a checkout on Windows.

use std::{fs, process::Command};

#[test]
fn a_checkout_that_asks_for_crlf_gets_none() {
    let folder = tempfile::tempdir().unwrap();
    let (script, text) = (folder.path().join("member.sh"), "#!/bin/sh\ntrue\n");
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(&folder);
        assert!(git.args(["-c", "core.autocrlf=true"]).args(line.split(' ')).output().unwrap().status.success());
    };
    fs::write(folder.path().join(".gitattributes"), include_str!("../../../.gitattributes")).unwrap();
    fs::write(&script, text).unwrap();
    git("init");
    git("add .");
    fs::remove_file(&script).unwrap();
    git("checkout-index --all --force");
    assert_eq!(fs::read_to_string(&script).unwrap(), text);
}
