//! Replays the fuzzer's seeds, among which are the inputs that once broke something.

#[path = "../fuzz/targets.rs"]
mod targets;

use std::fs;

#[test]
fn every_seed_and_finding_holds() {
    let mut replayed = 0;
    for folder in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/seeds")).unwrap().map(Result::unwrap) {
        let target = targets::named(folder.file_name().to_str().unwrap());
        for seed in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
            println!("{}", seed.path().display());
            target(&fs::read(seed.path()).unwrap());
            replayed += 1;
        }
    }
    assert!(replayed > 10);
}
