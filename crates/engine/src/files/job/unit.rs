//! Makes one output file.

use std::io::{self, Write};
use std::sync::{Arc, PoisonError};

use super::{Job, Report, Task, Unit, Verb};
use crate::files::encryption::{self, Keys, Opener, Pending};
use crate::files::formats::{Extension, Masking, csv, parquet};
use crate::files::listing::{Listing, Partition, is_hidden};
use crate::files::tables::{self, Reading, Writing};
use crate::files::{Format, Options, Treatment};
use arrowmask_core::{Error, Result};
use arrowmask_storage::pipeline::guarded;
use arrowmask_storage::store::{Input, Location, Metadata, Output};

/// Counts what is written, and says whose fault it is if that fails.
struct Counted<'a> {
    output: Box<dyn Output>,
    location: &'a Location,
    bytes: u64,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count =
            self.output.write(bytes).map_err(|error| Error::from(error).in_file(self.location))?;
        self.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.output.flush().map_err(|error| Error::from(error).in_file(self.location))?)
    }
}

impl Job {
    /// Runs a unit of a claimed job. It can safely be run again, as a cluster may do.
    pub fn run_anywhere(&self, unit: &Unit, threads: usize) -> Result<Report> {
        self.run_unit(unit, self.request.options.limit, threads, true, &|| Ok(()))
    }

    /// Finds what is wrong with the policy or the keys, on the first rows and without writing.
    pub(super) fn rehearse(&self, unit: &Unit) -> Result<()> {
        let location = unit.part.location(&self.sources);
        let opener = Opener { keys: &self.keys, location: &location };
        let outcome = guarded(|| match (&self.task, location.open()?) {
            (Task::Rows(treatment), input) => self
                .treat_rows(treatment, unit, input, &opener, (Some(100), 1), &mut io::sink())
                .map(drop),
            (_, _) if unit.in_place => Ok(()),
            (_, input) => self.pending(input, &opener).map(drop),
        });
        outcome.map_err(|error| error.in_file(&location))
    }

    pub(super) fn run_unit(
        &self,
        unit: &Unit,
        limit: Option<usize>,
        threads: usize,
        replace: bool,
        before_commit: &dyn Fn() -> Result<()>,
    ) -> Result<Report> {
        let (source, target) = (unit.part.location(&self.sources), self.target.join(&unit.target));
        let at_target = |error: Error| error.in_file(&target);
        let create = |metadata: &Metadata| {
            Ok::<_, Error>(Counted {
                output: target.create(metadata).map_err(at_target)?,
                location: &target,
                bytes: 0,
            })
        };
        let written = guarded(|| {
            let input = source.open()?.watched(&self.progress);
            let opener = Opener { keys: &self.keys, location: &source };
            if unit.in_place && self.is_done(&input, &source)? {
                return Ok(None);
            }
            if let Task::Rows(treatment) = &self.task {
                let mut output = create(&Metadata::new())?;
                return Ok(Some((
                    self.treat_rows(
                        treatment,
                        unit,
                        input,
                        &opener,
                        (limit, threads),
                        &mut output,
                    )?,
                    output,
                )));
            }
            let metadata = encryption::own_metadata(&input);
            let pending = self.pending(input, &opener)?;
            // What has gone down a pipe cannot be taken back, so all of it is checked first.
            if pending.is_decrypted() && target.is_device() {
                pending.write(&mut io::sink(), threads)?;
            }
            let mut output =
                create(&metadata.into_iter().chain(pending.metadata.clone()).collect())?;
            Ok(Some((pending.write(&mut output, threads)?, output)))
        });
        let Some((rows, Counted { output, bytes, .. })) =
            written.map_err(|error| error.in_file(&source))?
        else {
            return Ok(Report { resumed: 1, ..Report::default() });
        };
        before_commit()?;
        output.commit(replace).map_err(at_target)?;
        Ok(Report {
            files: 1,
            rows,
            bytes_read: unit.part.size,
            bytes_written: bytes,
            ..Report::default()
        })
    }

    fn pending(&self, input: Input, opener: &Opener) -> Result<Pending> {
        match &self.task {
            Task::Encrypt(encryption) => encryption.encrypt(input, opener),
            Task::Rekey(encryption) => encryption.rekey(input, opener),
            Task::Decrypt | Task::Rows(_) => encryption::decrypt(input, opener),
        }
    }

    /// Whether an earlier run has already replaced this file.
    fn is_done(&self, input: &Input, location: &Location) -> Result<bool> {
        match &self.task {
            Task::Encrypt(with) | Task::Rekey(with) => {
                let masters = [&with.master]
                    .into_iter()
                    .chain(with.column_keys.iter().map(|(_, key)| key))
                    .cloned()
                    .collect();
                let opener = Opener { keys: &Keys { masters, ..self.keys.clone() }, location };
                // A vault's key also opens what its older versions wrapped, so moving to a new version redoes all.
                let is_same_key =
                    self.keys.masters.iter().any(|old| old.is_version_of(&with.master));
                Ok(!is_same_key
                    && with.has_made(input.clone(), &opener, self.request.verb == Verb::Rekey))
            }
            Task::Decrypt => Ok(!encryption::is_encrypted(input)?),
            Task::Rows(_) => Ok(false),
        }
    }

    /// Whether a folder's hidden files are encrypted too, as they are when whole files were.
    pub(super) fn is_whole_file_encrypted(&self, listing: &Listing) -> Result<bool> {
        let hidden = listing
            .files
            .iter()
            .filter(|file| is_hidden(&file.name))
            .map(|file| listing.base.join(&file.name));
        hidden
            .map(|file| encryption::is_encrypted(&file.open()?))
            .find(|encrypted| !matches!(encrypted, Ok(false)))
            .unwrap_or(Ok(false))
    }

    /// Made once for all the files of a table.
    fn treatment_of(&self, whole: &Treatment, unit: &Unit) -> Result<Arc<Treatment>> {
        let partitions = Partition::of(&unit.part.name).map(|partition| partition.column);
        let place = (unit.table.clone(), partitions.collect());
        let mut known = self.treatments.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(treatment) = known.get(&place) {
            return Ok(treatment.clone());
        }
        let treatment = whole.for_table(place.0.as_deref())?.excusing(&place.1)?;
        Ok(known.entry(place).or_insert(Arc::new(treatment)).clone())
    }

    fn treat_rows(
        &self,
        treatment: &Treatment,
        unit: &Unit,
        input: Input,
        opener: &Opener,
        (limit, threads): (Option<usize>, usize),
        output: &mut (dyn Write + Send),
    ) -> Result<usize> {
        let options = &Options { limit, ..self.request.options.clone() };
        let treatment = &*self.treatment_of(treatment, unit)?;
        let format = Format::of(&opener.location.name(), options)?;
        let (input, envelope) =
            opener.contents(if format == Format::Parquet { input.seekable()? } else { input })?;
        if self.request.verb == Verb::Rekey
            && (envelope.is_some() || format == Format::Parquet && parquet::is_encrypted(&input)?)
        {
            return Err(Error::policy(
                "it is encrypted as well as masked, and would be written decrypted; pipe decrypt, rekey and encrypt together",
            ));
        }

        let named = Extension::of(&self.target.join(&unit.target).name());
        // An extension that the output shares with the input asks for no change.
        let is_renamed = named.format != Extension::of(&opener.location.name()).format
            && !(named.is_vague && format == Format::Tsv);
        let to = options.to.or(named.format.filter(|_| is_renamed)).unwrap_or(format);
        let gzip = (named.gzip || named.format.is_some()).then_some(named.gzip);
        if named.gzip && matches!(to, Format::Parquet | Format::Avro) {
            return Err(Error::policy(
                "Parquet and Avro compress their own contents; leave .gz out, and see --compression",
            ));
        }
        if options.compression.is_some() && !matches!(to, Format::Parquet | Format::Avro) {
            return Err(Error::policy(
                "--compression is for Parquet and Avro; to compress text, end DST in .gz",
            ));
        }
        if named.is_foreign {
            return Err(Error::policy(
                "DST's extension is of a format that is not written; use csv, tsv, json, parquet, avro or xml, and .gz for text",
            ));
        }
        if to == format && self.selection.is_none() {
            let masking = Masking {
                treatment,
                options,
                gzip,
                row_groups: unit.part.row_groups.clone(),
                in_folder: unit.in_folder,
                threads,
            };
            return masking.run(format, input, opener, output);
        }

        let reading = Reading {
            format,
            options,
            opener,
            policy: Some(treatment.columns()),
            row_groups: unit.part.row_groups.clone(),
            wanted: None,
        };
        let table = reading.open(input)?;
        // Columns that are not selected need no rule.
        let is_needed = |name: &str| {
            let columns = treatment.columns();
            self.selection.as_ref().is_none_or(|selection| selection.has(name))
                || columns.find(name).is_some()
                || columns.reads(name)
        };
        let needed: Vec<usize> = (0..table.schema.fields().len())
            .filter(|&position| is_needed(table.schema.field(position).name()))
            .collect();
        let schema = Arc::new(table.schema.project(&needed)?);
        // Spark writes an empty file for an empty partition.
        let everything: Vec<String> = treatment
            .columns()
            .entries()
            .iter()
            .filter(|_| table.schema.fields().is_empty())
            .map(|entry| entry.name.clone())
            .collect();
        let excused =
            (!everything.is_empty()).then(|| treatment.excusing(&everything)).transpose()?;
        let plans =
            excused.as_ref().unwrap_or(treatment).plan(&schema, &[]).map_err(
                |error| match format {
                    Format::Csv | Format::Tsv => csv::without_names(
                        error,
                        table.schema.fields().iter().map(|field| field.name()),
                        treatment.columns(),
                        options,
                    ),
                    _ => error,
                },
            )?;
        let selected =
            self.selection.as_ref().map(|selection| selection.check(plans.output())).transpose()?;
        let change = |batch: arrow_array::RecordBatch| {
            let masked = plans.apply(batch.project(&needed)?)?;
            selected.iter().try_fold(masked, |batch, selected| selected.apply(batch))
        };
        let schema = selected.as_ref().map_or(plans.output(), |selected| &selected.schema).clone();
        // A separator describes the input, unless the output is the only CSV or the same kind.
        let separator = options
            .separator
            .clone()
            .filter(|_| to == format || !matches!(format, Format::Csv | Format::Tsv));
        tables::write(
            Writing { batches: table.batches, change: &change, schema, threads },
            to,
            gzip.unwrap_or(false),
            &Options { separator, ..options.clone() },
            output,
        )
    }
}
