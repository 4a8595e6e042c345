//! The fuzzer of the target that `FUZZ_TARGET` names. `make fuzz` builds and runs it.
#![no_main]

mod targets;

use std::{env, sync::LazyLock};

static TARGET: LazyLock<targets::Target> =
    LazyLock::new(|| targets::named(&env::var("FUZZ_TARGET").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
