//! `completions`: a shell's completion script.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, print};

pub(super) fn completions(shell: Shell) -> ExitCode {
    // clap_complete panics on a closed pipe, so it writes to a buffer first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "gatecast-edge", &mut script);
    print(&String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}
