//! Reads a text file as it would be once masked into its own format.
//!
//! Such a job masks each value as it is spelt. A table has lost some of that: whether a JSON value
//! was in quotes, how a number was written, and which XML text was only spacing.

use std::io::{self, PipeReader, Read};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::encryption::{Keys, Opener};
use super::formats::Masking;
use super::job::output_folders;
use super::tables::Table;
use super::{Format, Options, Part, Reader, Treatment};
use arrowmask_core::{Direction, Error, Policy, Result};
use arrowmask_storage::pipeline::guarded;
use arrowmask_storage::store::{Input, Location};

impl Reader {
    pub(crate) fn format_of(&self, part: &Part) -> Result<Format> {
        let location = part.location(&self.sources);
        Format::of(&location.name(), &self.options).map_err(|error| error.in_file(&location))
    }

    /// What a job that writes `to` makes of a part, unless masking the part's table gives the same.
    pub(crate) fn open_masked(
        &self,
        part: &Part,
        policy: &Policy,
        to: Format,
    ) -> Result<Option<Table>> {
        let (location, format) = (part.location(&self.sources), self.format_of(part)?);
        let is_typed = match format {
            Format::Json | Format::Xml => true,
            Format::Csv | Format::Tsv => self.options.infer,
            Format::Parquet | Format::Avro => false,
        };
        if !is_typed || format != to || !self.options.select.is_empty() || location.is_device() {
            return Ok(None);
        }
        let treatment = Treatment::new(policy.clone(), Direction::Mask);
        let folders = part.name.trim_end_matches(|character| character != '/');
        let name = output_folders(folders, &treatment).map_err(|error| error.in_file(&location))?;
        let options = Options { output_encoding: Some("utf-8".into()), ..self.options.clone() };
        let masked = |input: Input| {
            let job = Arc::new((treatment, options, input));
            Input::replayed(move || {
                let job = job.clone();
                Ok(Box::new(Remasked::start(move |output| {
                    let (treatment, options, input) = &*job;
                    let masking = Masking {
                        treatment,
                        options,
                        gzip: Some(false),
                        row_groups: None,
                        in_folder: true,
                        threads: 1,
                    };
                    let opener = Opener { keys: &Keys::default(), location: &Location::Pipe };
                    masking.run(format, input.clone(), &opener, output)
                })?))
            })
        };
        let in_utf8 = Options { encoding: None, ..self.options.clone() };
        self.open_through(part, Some(&policy.columns), masked, (&name, &in_utf8)).map(Some)
    }
}

/// What another thread writes. That thread ends when this is dropped.
struct Remasked(PipeReader, Option<JoinHandle<Result<usize>>>);

impl Remasked {
    fn start(
        write: impl FnOnce(&mut io::PipeWriter) -> Result<usize> + Send + 'static,
    ) -> io::Result<Self> {
        let (reader, mut writer) = io::pipe()?;
        Ok(Self(reader, Some(std::thread::spawn(move || guarded(|| write(&mut writer))))))
    }
}

impl Read for Remasked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if let Some(writer) = self.1.take_if(|_| count == 0 && !buffer.is_empty()) {
            writer.join().unwrap_or_else(|_| Err(Error::data("the file could not be masked")))?;
        }
        Ok(count)
    }
}
