//! libFuzzer on the target that `SMIDGE_FUZZ_TARGET` names. `./dev fuzz` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use smidge_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(Target::from_environment);

libfuzzer_sys::fuzz_target!(init: TARGET.sow(), |input| (TARGET.check)(input));
