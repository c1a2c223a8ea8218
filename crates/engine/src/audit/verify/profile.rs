//! Reduces one side of a table to hashes and counts, in any order and on any number of machines.
//!
//! The source is masked again as it is read. A copy is then right if each of its columns holds the
//! same values, in whatever order, which a sum of hashes shows.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::Schema;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::sketch::Sketch;
use super::spelling;
use crate::audit::check::stays_clear;
use crate::audit::leaves::{self, Column};
use crate::audit::scan::{Kind, sensitive_form};
use arrowmask_core::column::{OnError, types};
use arrowmask_core::policy::{Entry, Plan, fold};
use arrowmask_core::rules::{Action, Reversal, Rule};
use arrowmask_core::{Direction, Policy, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Copy,
}

/// Values as a multiset: equal sums mean equal values.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest {
    pub count: u64,
    sum: u64,
}

impl Digest {
    #[inline]
    fn add(&mut self, other: Self) {
        (self.count, self.sum) = (self.count + other.count, self.sum.wrapping_add(other.sum));
    }
}

/// What is known of one sampled value.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Note {
    /// The hash of what masking makes of it.
    pub image: Option<u64>,
    /// How likely masking was to leave it as it is.
    pub chance: f32,
    /// What it looks like, if that is sensitive and it stays in clear.
    pub looks_like: Option<Kind>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ColumnProfile {
    pub name: String,
    pub nulls: u64,
    /// Without the empty strings, which some formats cannot tell from nulls.
    pub values: Digest,
    /// How many empty strings there are among the values, and among the treated ones.
    pub empty: [u64; 2],
    /// For a source, what masking makes of the values. For a copy, what randomised cells decrypt to.
    pub treated: Digest,
    /// How many values masking leaves as they are.
    pub unchanged: u64,
    /// How many values hold an e-mail address. Unlike other forms, these are looked for in every row.
    pub addresses: u64,
    pub distinct: Sketch<Note>,
    /// The values of each file, by its name.
    pub parts: BTreeMap<String, Digest>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Profile {
    pub rows: u64,
    /// In the order first seen.
    pub columns: Vec<ColumnProfile>,
    /// Whole rows as the copy has or should have them. A column of the numbers 1 to 999 holds the
    /// same values once masked, and only these show their places.
    pub whole_rows: Digest,
    /// For a source, each row's shape under the rules that keep shapes.
    pub shapes: Sketch<()>,
}

impl Profile {
    pub fn column(&self, name: &str) -> Option<&ColumnProfile> {
        self.columns
            .iter()
            .find(|column| column.name == name)
            .or_else(|| self.columns.iter().find(|column| fold(&column.name) == fold(name)))
    }

    fn position(&mut self, name: &str) -> usize {
        self.columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
            self.columns.push(ColumnProfile { name: name.to_owned(), ..ColumnProfile::default() });
            self.columns.len() - 1
        })
    }

    pub fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.whole_rows.add(other.whole_rows);
        self.shapes.merge(other.shapes);
        for theirs in other.columns {
            let position = self.position(&theirs.name);
            let ours = &mut self.columns[position];
            (ours.nulls, ours.unchanged, ours.addresses) = (
                ours.nulls + theirs.nulls,
                ours.unchanged + theirs.unchanged,
                ours.addresses + theirs.addresses,
            );
            ours.empty = [0, 1].map(|which| ours.empty[which] + theirs.empty[which]);
            ours.values.add(theirs.values);
            ours.treated.add(theirs.treated);
            ours.distinct.merge(theirs.distinct);
            theirs
                .parts
                .into_iter()
                .for_each(|(part, digest)| ours.parts.entry(part).or_default().add(digest));
        }
    }
}

/// Profiles batches of one schema.
pub struct Profiler {
    policy: Arc<Policy>,
    side: Side,
    /// It masks a source, or decrypts a copy's randomised columns.
    plan: Option<Plan>,
    hasher: FixedState,
}

impl Profiler {
    /// The policy for one file of several, which may lack an optional field.
    pub fn lenient(policy: &Policy) -> Arc<Policy> {
        Arc::new(policy.map_entries(&|entry| Entry { required: false, ..entry.clone() }))
    }

    /// For a source whose masked rows come along with it.
    pub(super) fn unplanned(policy: &Arc<Policy>, side: Side, seed: u64) -> Self {
        Self { policy: policy.clone(), side, plan: None, hasher: FixedState::with_seed(seed) }
    }

    /// `policy` is [`lenient`](Self::lenient). `seed` must be the same for all that is to be compared.
    /// `samples` can tell the type inside `aes` cells.
    pub fn new(
        policy: &Arc<Policy>,
        schema: &Schema,
        side: Side,
        seed: u64,
        samples: &[RecordBatch],
    ) -> Result<Self> {
        let plan = if side == Side::Source {
            Some(policy.plan(schema, Direction::Mask, &[])?)
        } else {
            let rules = || {
                policy
                    .columns
                    .entries()
                    .iter()
                    .map(|entry| &entry.rule)
                    .filter(|rule| !rule.is_deterministic())
            };
            let is_needed = |entry: &Entry| {
                !entry.rule.is_deterministic()
                    || rules().any(|rule| {
                        rule.context
                            .as_deref()
                            .is_some_and(|context| fold(context) == fold(&entry.name))
                    })
            };
            // A copy that does not decrypt is a finding, not a failure.
            rules().next().and_then(|_| {
                let strict = policy.only(&is_needed);
                let tolerant = Policy { on_error: OnError::Null, ..strict.clone() };
                let plan = |policy: &Policy| policy.plan(schema, Direction::Unmask, samples).ok();
                plan(&tolerant).or_else(|| plan(&strict))
            })
        };
        Ok(Self { plan, ..Self::unplanned(policy, side, seed) })
    }

    /// Adds a batch of the file `part`.
    pub fn add(&self, batch: &RecordBatch, part: &str, profile: &mut Profile) -> Result<()> {
        self.add_pair(batch, None, part, profile)
    }

    pub(super) fn add_pair(
        &self,
        batch: &RecordBatch,
        masked: Option<RecordBatch>,
        part: &str,
        profile: &mut Profile,
    ) -> Result<()> {
        let planned = || self.plan.as_ref().map(|plan| plan.apply(batch));
        let all_treated = match (masked.map(Ok).or_else(planned), self.side) {
            (Some(masked), Side::Source) => leaves::of_batch(&masked?)?,
            (decrypted, _) => decrypted
                .and_then(Result::ok)
                .map(|batch| leaves::of_batch(&batch))
                .transpose()?
                .unwrap_or_default(),
        };
        profile.rows += batch.num_rows() as u64;
        let mut rows = vec![0u64; batch.num_rows()];
        let (mut shapes, mut treated) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        // Names may repeat.
        for column in all_treated.iter().rev() {
            treated.entry(&column.path).or_default().push(column);
        }
        for column in leaves::of_batch(batch)? {
            let rule = self
                .policy
                .columns
                .rule_for(&column.path)
                .filter(|rule| !matches!(rule.action, Action::Keep | Action::Drop));
            let counterpart = treated.get_mut(&column.path).and_then(Vec::pop).filter(|_| {
                rule.is_some_and(|rule| self.side == Side::Source || !rule.is_deterministic())
            });
            // What has no spelling, such as a union, is only counted.
            let texts = types::spelt(&column.values)
                .unwrap_or_else(|_| StringArray::new_null(column.values.len()));
            let position = profile.position(&column.path);
            let hashes = self.add_column(
                &column,
                &texts,
                counterpart.map(|other| types::spelt(&other.values)).transpose()?,
                part,
                &mut profile.columns[position],
            );
            if column.is_top_level
                && (rule.is_some() || stays_clear(&self.policy.columns, &column.path))
            {
                // What both sides can work out: the masked value or, under a randomised rule, the clear one.
                let is_treated =
                    rule.is_some_and(|rule| rule.is_deterministic() == (self.side == Side::Source));
                let weight = self.hasher.hash_one(fold(&column.path)) | 1;
                for (row, hashes) in rows.iter_mut().zip(hashes) {
                    *row = row.wrapping_add(hashes[usize::from(is_treated)].wrapping_mul(weight));
                }
            }
            if self.side == Side::Source && column.is_top_level && rule.is_some_and(keeps_shape) {
                shapes.resize(batch.num_rows(), 0);
                self.add_shapes(&texts, &column.path, &mut shapes);
            }
        }
        for row in rows {
            profile.whole_rows.add(Digest { count: 1, sum: self.hasher.hash_one(row) });
        }
        shapes
            .into_iter()
            .for_each(|shape| profile.shapes.add(self.hasher.hash_one(shape), 1, || ()));
        Ok(())
    }

    /// Gives the hashes of each value and of its treated form, with 0 for a null or an empty string.
    fn add_column(
        &self,
        column: &Column,
        texts: &StringArray,
        treated: Option<StringArray>,
        part: &str,
        profile: &mut ColumnProfile,
    ) -> Vec<[u64; 2]> {
        let is_searched = self.side == Side::Copy
            && stays_clear(&self.policy.columns, &column.path)
            && !column.values.data_type().is_temporal();
        let rule = self.policy.columns.rule_for(&column.path);
        let is_code = rule.is_some_and(|rule| matches!(rule.action, Action::Replace(_)));
        let hash = |text| Digest { count: 1, sum: spelling::hash(&self.hasher, text, is_code) };
        let rule = rule.filter(|_| self.side == Side::Source);
        let chance = |text: &str| match rule.map(|rule| &rule.action) {
            Some(Action::Replace(rule)) if !text.trim().is_empty() => {
                rule.possibilities(text).recip() as f32
            }
            Some(Action::Replace(_)) => 1.0,
            _ => 0.0,
        };
        let (mut values, mut images) = (Digest::default(), treated.iter().flatten());
        let mut hashes = vec![[0; 2]; texts.len()];
        for (text, hashes) in texts.iter().zip(&mut hashes) {
            let image = match (images.next(), text) {
                // XML's spacing is no value, and so is not encrypted. Any other such cell must fail.
                (Some(None), Some(text)) if self.side == Side::Copy => {
                    Some(if text.trim_ascii().is_empty() { text } else { "\0 does not decrypt" })
                }
                (image, _) => image.flatten(),
            };
            // XML's empty text is read as a null, though masking may fill it.
            profile.empty[0] += u64::from(text.map_or(image.is_some(), str::is_empty));
            profile.empty[1] += u64::from(image == Some(""));
            let image = image.filter(|image| !image.is_empty()).map(hash);
            image.into_iter().for_each(|image| profile.treated.add(image));
            hashes[1] = image.unwrap_or_default().sum;
            let Some(text) = text.filter(|text| !text.is_empty()) else { continue };
            let value = hash(text);
            values.add(value);
            hashes[0] = value.sum;
            profile.unchanged += u64::from(image == Some(value));
            profile.distinct.add(value.sum, 1, || Note {
                image: image.map(|image| image.sum),
                chance: chance(text),
                looks_like: is_searched.then(|| sensitive_form(text)).flatten(),
            });
        }
        if is_searched && memchr::memchr(b'@', texts.value_data()).is_some() {
            profile.addresses += texts
                .iter()
                .flatten()
                .filter(|text| text.contains('@') && sensitive_form(text).is_some())
                .count() as u64;
        }
        profile.nulls += texts.null_count() as u64;
        profile.values.add(values);
        profile.parts.entry(part.to_owned()).or_default().add(values);
        hashes
    }

    fn add_shapes(&self, texts: &StringArray, name: &str, shapes: &mut [u64]) {
        let offsets = texts.value_offsets();
        let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
        // Outside ASCII, a character's length stands in for its class.
        let class = |byte: u8| match byte {
            b'0'..=b'9' => b'0',
            b'a'..=b'z' => b'a',
            b'A'..=b'Z' => b'A',
            0x80.. => byte & 0xc0,
            _ => byte,
        };
        let (classes, salt): (Vec<u8>, _) =
            (bytes.iter().map(|&byte| class(byte)).collect(), self.hasher.hash_one(name));
        for (row, shape) in shapes.iter_mut().enumerate().filter(|(row, _)| texts.is_valid(*row)) {
            *shape = shape.wrapping_add(self.hasher.hash_one((
                salt,
                &classes[(offsets[row] - offsets[0]) as usize
                    ..(offsets[row + 1] - offsets[0]) as usize],
            )));
        }
    }
}

fn keeps_shape(rule: &Rule) -> bool {
    matches!(rule.action, Action::Replace(_))
        && rule.reversal() != Reversal::Never
        && !matches!(rule.name, "uuid" | "ip" | "date" | "date_shift")
}
