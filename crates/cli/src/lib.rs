//! The command line, for the stand-alone binary and for the wheel's entry point.

mod audit;
mod files;
mod keygen;
mod options;
mod report;
pub mod serve;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, Parser, Subcommand};

use arrowmask_core::error::without_keys;
use arrowmask_core::{ErrorKind, Result};

const EXIT_CODES: &str = "\
Exit codes:
  0  done
  1  check or verify found a problem
  2  bad usage, or a policy that does not fit the data
  3  bad data
  4  a storage or network fault
  5  a key is missing or wrong
  70 a fault in arrowmask";

/// Masks and encrypts personal data in tables
#[derive(Parser)]
#[command(name = "arrowmask", version, after_help = EXIT_CODES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Report as JSON, errors too
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,

    /// Print nothing but errors
    #[arg(long, short, global = true, help_heading = "Output")]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make a key
    Keygen(keygen::Keygen),
    /// Print a draft policy, from the names and a sample of the values
    Scan(audit::Scan),
    /// Report where a policy does not fit the data, and write nothing
    Check(audit::Check),
    /// Mask a file or a folder
    #[command(
        after_help = "Example:\n  arrowmask mask exports/ az://test/exports/ --policy policy.toml --key env:MASK_KEY"
    )]
    Mask(files::Mask),
    /// Show that a copy is what a policy makes of its source, as JSON and as a page for an auditor
    Verify(audit::Verify),
    /// Restore what was masked with reversible rules
    Unmask(files::Mask),
    /// Encrypt whole files, or columns of Parquet files
    #[command(
        after_help = "Example:\n  arrowmask encrypt customers.parquet locked.parquet --key file:master.key --columns Phone,Email"
    )]
    Encrypt(files::Encrypt),
    /// Decrypt whole files, or columns of Parquet files
    Decrypt(files::Decrypt),
    /// Move masked columns or encrypted files to another key, with no clear data on disk
    Rekey(files::Rekey),
    /// Answer BigQuery as a remote function that masks and unmasks
    Serve(serve::command::Serve),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs one command, and gives its exit code. The first argument is the program's name.
pub fn run(arguments: Vec<OsString>) -> u8 {
    arrowmask_core::error::hide_panic_messages();
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            let shown = without_keys(&usage.to_string());
            let _ = if shown == usage.to_string() {
                usage.print()
            } else {
                write!(std::io::stderr(), "{shown}")
            };
            return usage.exit_code() as u8;
        }
    };
    let console = report::Console { json: cli.json, quiet: cli.quiet };
    cli.command.run(&console).unwrap_or_else(|error| {
        console.error(&error);
        match error.kind {
            ErrorKind::Policy => 2,
            ErrorKind::Data => 3,
            ErrorKind::Storage => 4,
            ErrorKind::Key => 5,
            ErrorKind::Internal => 70,
        }
    })
}

impl Command {
    fn run(self, console: &report::Console) -> Result<u8> {
        match self {
            Self::Keygen(keygen) => keygen.run(console)?,
            Self::Scan(scan) => scan.run(console)?,
            Self::Check(check) => return Ok(u8::from(!check.run(console)?)),
            Self::Verify(verify) => return Ok(u8::from(!verify.run(console)?)),
            Self::Mask(mask) => mask.run(arrowmask_engine::files::Verb::Mask, console)?,
            Self::Unmask(unmask) => unmask.run(arrowmask_engine::files::Verb::Unmask, console)?,
            Self::Encrypt(encrypt) => encrypt.run(console)?,
            Self::Decrypt(decrypt) => decrypt.run(console)?,
            Self::Rekey(rekey) => rekey.run(console)?,
            Self::Serve(serve) => serve.run(console)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "arrowmask", &mut script);
                std::io::stdout().write_all(&script)?;
            }
        }
        Ok(0)
    }
}

/// Prints a line. A reader that has seen enough, as `head` has, is no fault.
fn say(line: impl std::fmt::Display) -> Result<()> {
    let mut output = std::io::stdout().lock();
    match writeln!(output, "{line}").and_then(|()| output.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
