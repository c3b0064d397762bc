//! `smidge completions` and `smidge man`: the command line's definition, in other forms.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use smidge_protocol::Problem;

use super::Status;
use crate::cli::Cli;
use crate::output::Output;

/// This fails on a line that ends in an option without its value, and fish then offers files after
/// `--mode`. So it is followed by a second try, with a value.
const FISH_PARSE: &str = "argparse -s (__fish_smidge_global_optspecs) -- $cmd 2>/dev/null";

pub(crate) fn completions(shell: Shell, output: &Output) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "smidge", &mut script);
    let script = String::from_utf8_lossy(&script);
    let with_value = FISH_PARSE.replace("$cmd", "$cmd VALUE");
    output
        .line(script.replace(FISH_PARSE, &format!("{FISH_PARSE}\n    or {with_value}")).trim_end());
    Ok(0)
}

pub(crate) fn pages(folder: &Path) -> Status {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map(|()| 0).map_err(|error| {
        Problem::usage(
            format!("cannot write the manual into {}: {error}", folder.display()),
            "name a folder of yours, such as ~/.local/share/man/man1",
        )
    })
}
