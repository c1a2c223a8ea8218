//! What a Parquet file holds besides its rows: statistics, and dictionary entries that no row uses.

use std::ops::Range;

use arrowmask_core::Result;
use foldhash::HashSet;
use parquet::basic::Type as Physical;
use parquet::column::page::{Page, PageReader};
use parquet::column::reader::ColumnReader;

use super::ParquetFile;
use crate::dataset::Aside;

impl ParquetFile {
    pub fn asides(
        &self,
        groups: Option<Range<usize>>,
        is_wanted: &dyn Fn(&str, &[u8]) -> bool,
        found: &mut dyn FnMut(Aside),
    ) -> Result<()> {
        let (footer, paths) = (self.metadata().file_metadata(), self.leaf_paths());
        found(Aside::new(
            "the writer's name",
            "",
            footer.created_by().unwrap_or_default().as_bytes(),
        ));
        for group in groups.unwrap_or(0..self.metadata().num_row_groups()) {
            for (leaf, path) in paths.iter().enumerate() {
                let mut listed = self.listed(group, leaf, &|value| is_wanted(path, value))?;
                // A masked value may by chance be another row's clear one.
                if !listed.is_empty() {
                    self.remove_used(group, leaf, &mut listed)?;
                }
                listed.iter().for_each(|value| found(Aside::unused_entry(path, value)));
            }
        }
        Ok(())
    }

    /// The wanted values among a text column's bounds and dictionary entries.
    fn listed(
        &self,
        group: usize,
        leaf: usize,
        is_wanted: &dyn Fn(&[u8]) -> bool,
    ) -> Result<HashSet<Vec<u8>>> {
        let (chunk, mut listed) =
            (self.metadata().row_group(group).column(leaf), HashSet::default());
        if chunk.column_type() != Physical::BYTE_ARRAY {
            return Ok(listed);
        }
        let bounds = chunk
            .statistics()
            .into_iter()
            .flat_map(|statistics| [statistics.min_bytes_opt(), statistics.max_bytes_opt()]);
        listed.extend(bounds.flatten().filter(|bound| is_wanted(bound)).map(<[u8]>::to_vec));
        if chunk.dictionary_page_offset().is_some()
            && let Some(Page::DictionaryPage { buf, .. }) =
                self.pages(group, leaf, true)?.get_next_page()?
        {
            let mut rest = &buf[..];
            while let Some((length, after)) = rest.split_first_chunk()
                && let Some((entry, after)) =
                    after.split_at_checked(u32::from_le_bytes(*length) as usize)
            {
                if is_wanted(entry) {
                    listed.insert(entry.to_vec());
                }
                rest = after;
            }
        }
        Ok(listed)
    }

    fn remove_used(&self, group: usize, leaf: usize, listed: &mut HashSet<Vec<u8>>) -> Result<()> {
        let ColumnReader::ByteArrayColumnReader(mut reader) = self.column(group, leaf)? else {
            return Ok(());
        };
        while !listed.is_empty() {
            let (mut definitions, mut repetitions, mut values) =
                (Vec::new(), Vec::new(), Vec::new());
            if reader
                .read_records(4096, Some(&mut definitions), Some(&mut repetitions), &mut values)?
                .0
                == 0
            {
                break;
            }
            for value in values {
                listed.remove(value.data());
            }
        }
        Ok(())
    }
}
