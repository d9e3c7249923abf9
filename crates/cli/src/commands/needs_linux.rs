//! What stands for the commands that record a trace, on a system where they cannot.

use std::ffi::OsString;

/// Any arguments, so that the user hears of the real obstacle and not of their spelling.
#[derive(clap::Args)]
#[command(after_help = "This command needs Linux.")]
pub(crate) struct Args {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _ignored: Vec<OsString>,
}

fn refusal(command: &str) -> String {
    format!(
        "`nvkit {command}` needs Linux. Record a trace there, and read it here with `nvkit report` \
         or `nvkit diff`"
    )
}

pub(crate) mod trace {
    pub(crate) use super::Args;

    pub(crate) fn run(_: &Args, _: Option<nvkit_sim::NvmlSim>) -> crate::Result<()> {
        Err(super::refusal("trace").into())
    }
}

pub(crate) mod standby {
    pub(crate) use super::{Args as EnvArgs, Args as RunArgs};

    pub(crate) fn run(_: &RunArgs) -> u8 {
        crate::render::output::notice(&super::refusal("run"));
        1
    }

    pub(crate) fn env(_: &EnvArgs) -> crate::Result<()> {
        Err(super::refusal("env").into())
    }
}
