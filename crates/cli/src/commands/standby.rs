//! `nvkit run` and `nvkit env`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;
use nvkit_trace::{Error, Standby};

use crate::Result;
use crate::render::output;

#[derive(clap::Args)]
#[command(
    after_help = "nvkit becomes the program, so the process id and the exit code are its. If \
                        it cannot start, the code is 127 if it was not found, and otherwise 126."
)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    settings: Settings,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
#[command(after_help = "In a shell, use it as: eval \"$(nvkit env)\"")]
pub(crate) struct EnvArgs {
    #[command(flatten)]
    settings: Settings,
    /// How to write each variable
    #[arg(long, value_enum, default_value_t = Format::Shell)]
    format: Format,
}

#[derive(clap::Args)]
struct Settings {
    /// Keep the agent's file in this folder [default: nvkit in ~/.local/share, or in /var/lib for
    /// root]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Attach CUPTI from the start, at a small cost, for kernels that wait for later launches
    #[arg(long)]
    stay_attached: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// export NAME=VALUE, for a shell or Slurm's task prolog
    Shell,
    /// NAME=VALUE, for systemd's EnvironmentFile or docker's --env-file
    Plain,
    /// ENV NAME="VALUE", for a Dockerfile
    Dockerfile,
}

impl Settings {
    fn install(&self) -> nvkit_trace::Result<Standby> {
        let standby = (self.dir.as_ref()).map_or_else(Standby::install, Standby::install_in)?;
        Ok(standby.stay_attached(self.stay_attached))
    }
}

/// It returns an exit code only if the program cannot start.
pub(crate) fn run(args: &RunArgs) -> u8 {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    // The job matters more than tracing it.
    let shortfall = match args.settings.install() {
        Ok(standby) => standby.apply(&mut command),
        Err(error) => Some(format!("the program does not stand by: {error}")),
    };
    shortfall.inspect(|text| output::notice(text));
    tell_failure_to_start(&Standby::exec(command))
}

/// Returns the exit code that a shell would give.
pub(super) fn tell_failure_to_start(error: &Error) -> u8 {
    output::notice(&error.to_string());
    match error {
        Error::Spawn { cause, .. } if cause.kind() == ErrorKind::NotFound => 127,
        _ => 126,
    }
}

pub(crate) fn env(args: &EnvArgs) -> Result<()> {
    let mut text = String::new();
    for (name, value) in args.settings.install()?.variables() {
        // The readers of the other formats do not agree on how to quote these.
        let is_plain = |value: &str| !value.contains(['"', '\'', '\\', '$']);
        let printable = value.to_str().filter(|it| !it.contains(char::is_control));
        text += &match (args.format, printable) {
            (Format::Shell, Some(value)) => format!("export {name}={}\n", shlex::try_quote(value)?),
            (Format::Plain, Some(value)) if is_plain(value) => format!("{name}={value}\n"),
            (Format::Dockerfile, Some(value)) if is_plain(value) => {
                format!("ENV {name}=\"{value}\"\n")
            }
            _ => {
                let path = value.display();
                return Err(format!(
                    "{path} cannot be written in this format; choose another --dir"
                )
                .into());
            }
        };
    }
    Ok(output::print(&text)?)
}
