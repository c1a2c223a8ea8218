//! The commands that look at data and change nothing.

use std::path::PathBuf;

use clap::ValueHint;
use clap::builder::RangedU64ValueParser;
use serde_json::json;

use super::files::Azure;
use super::report::Console;
use arrowmask_core::key::Keyring;
use arrowmask_core::{Policy, Result};
use arrowmask_engine::audit::{self, SAMPLE_ROWS, Sample};
use arrowmask_engine::files::{Access, Options, Reader};

#[derive(clap::Args)]
struct Source {
    /// A file, a folder of files or of tables, a pattern, or a blob's URL
    #[arg(value_name = "SRC", value_hint = ValueHint::AnyPath)]
    source: String,

    /// A key that opens encrypted files; may be repeated
    #[arg(long, value_name = "REF")]
    decrypt_key: Vec<String>,

    #[command(flatten)]
    azure: Azure,

    #[command(flatten)]
    options: Options,
}

impl Source {
    fn reader(&self, path: &str, options: Options) -> Result<Reader> {
        let access = Access {
            storage_options: self.azure.storage_options(),
            keys: self.decrypt_key.clone(),
            ..Access::default()
        };
        Reader::new(path.to_owned(), options, access, &mut Keyring::default())
    }

    fn samples(&self, policy: Option<&Policy>, rows: usize) -> Result<Vec<Sample>> {
        Sample::of_files(&self.reader(&self.source, self.options.clone())?, policy, rows)
    }
}

#[derive(clap::Args)]
pub struct Scan {
    /// How many rows of each table to judge by
    #[arg(long, value_name = "ROWS", default_value_t = SAMPLE_ROWS, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    sample: usize,

    #[command(flatten)]
    source: Source,
}

impl Scan {
    pub fn run(self, console: &Console) -> Result<()> {
        let draft = audit::scan(&self.source.samples(None, self.sample)?)?;
        if console.json { super::say(json!(draft)) } else { super::say(draft) }
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// The policy. Its keys are not needed
    #[arg(long, short, value_name = "FILE")]
    policy: PathBuf,

    /// Use this section of the policy for every file
    #[arg(long, value_name = "NAME")]
    table: Option<String>,

    /// How many rows of each table to judge by
    #[arg(long, value_name = "ROWS", default_value_t = SAMPLE_ROWS, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    sample: usize,

    // So that one set of arguments serves check, mask and verify.
    #[arg(long, short, hide = true)]
    key: Option<String>,

    #[command(flatten)]
    source: Source,
}

impl Check {
    pub fn run(self, console: &Console) -> Result<bool> {
        let whole = Policy::load(&self.policy, Keyring::stand_in())?;
        let policy = self.table.as_deref().map_or(Ok(&whole), |table| whole.table(table))?;
        let problems = audit::check(policy, &self.source.samples(Some(policy), self.sample)?)?;
        if console.json {
            super::say(json!({"ok": problems.is_empty(), "problems": problems}))?;
        } else {
            problems.iter().try_for_each(super::say)?;
            console.note(if problems.is_empty() {
                "The policy fits the data".to_owned()
            } else {
                format!("Problems: {}", problems.len())
            });
        }
        Ok(problems.is_empty())
    }
}

#[derive(clap::Args)]
pub struct Verify {
    /// The policy that the copy was masked with
    #[arg(long, short, value_name = "FILE")]
    policy: PathBuf,

    /// The key [default: the policy's]
    #[arg(long, short, value_name = "REF")]
    key: Option<String>,

    /// Use this section of the policy for every file
    #[arg(long, value_name = "NAME")]
    table: Option<String>,

    /// Also write an HTML page for an auditor
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    threads: usize,

    #[command(flatten)]
    source: Source,

    /// The masked copy
    #[arg(value_name = "DST", value_hint = ValueHint::AnyPath)]
    copy: String,
}

impl Verify {
    pub fn run(self, console: &Console) -> Result<bool> {
        let Source { source, azure, options, .. } = &self.source;
        let policy = azure.policy(&self.policy, self.key.as_deref())?;
        let (source, copy) = (
            self.source.reader(source, options.clone())?,
            self.source.reader(&self.copy, options.of_output())?,
        );
        let verification =
            audit::verify_files(&policy, self.table.as_deref(), &source, &copy, self.threads)?;
        if let Some(path) = &self.report {
            arrowmask_engine::files::save(path, &verification.page(), true)?;
        }
        super::say(format!("{:#}", json!(verification)))?;
        if !console.json {
            verification
                .failures
                .iter()
                .for_each(|failure| console.note(format!("Failure: {failure}")));
            verification
                .warnings
                .iter()
                .for_each(|warning| console.note(format!("Warning: {warning}")));
            console.note(if verification.ok {
                "Passed: the copy is what the policy makes of the source"
            } else {
                "Failed: do not release this copy"
            });
        }
        Ok(verification.ok)
    }
}
