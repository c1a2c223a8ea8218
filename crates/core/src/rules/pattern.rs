//! `pattern`: the groups of a regular expression are masked, and the text between them stays.

use std::ops::Range;

use regex::{CaptureLocations, Regex};
use regex_automata::nfa::thompson::NFA;

use super::checked::walk;
use super::symbols::{Alphabet, Family, possibilities};
use super::text::{family_and_alphabet, is_roomy};
use super::{Action, Batch, Replace, Setup, replace};
use crate::{Cells, Error, Result};
use arrowmask_cipher::Direction;

/// A group that accepts few of its shape's values needs many steps, and an alphabet. A long value
/// gets fewer, so that it is refused within seconds.
fn most_steps(bytes: usize) -> usize {
    ((1 << 26) / bytes.max(1)).clamp(16, 20_000)
}

pub(super) fn build(setup: &mut Setup) -> Result<Action> {
    let source = setup
        .options
        .text("regex")?
        .ok_or_else(|| Error::policy("the pattern rule needs \"regex\""))?;
    // Compiled alone first, so that it cannot close the group around it.
    let whole = format!(r"\A(?:{source})\z");
    let regex = Regex::new(source).and_then(|_| Regex::new(&whole));
    let regex = regex.map_err(|error| {
        Error::policy(format!(
            "\"regex\" is not valid: {}",
            error.to_string().lines().last().unwrap_or_default()
        ))
    })?;
    if regex.captures_len() < 2 {
        return Err(Error::policy(
            "\"regex\" has no group, so nothing would be masked; put what to mask in parentheses",
        ));
    }
    // Matching takes memory for each group in each state.
    if regex.captures_len() > 101 {
        return Err(Error::policy("\"regex\" has more than 100 groups, the limit"));
    }
    if repeats_a_group(source) {
        return Err(Error::policy(
            "a group in \"regex\" is repeated, and only its last match would be masked; put the repetition inside it, as in ((?:ab)+)",
        ));
    }
    let (family, alphabet) = family_and_alphabet(setup)?;
    if alphabet.as_ref().is_some_and(|alphabet| !alphabet.characters.iter().all(char::is_ascii)) {
        return Err(Error::policy("the pattern rule's \"alphabet\" must be ASCII"));
    }
    let automaton = NFA::new(&whole).map_err(|_| Error::policy("\"regex\" is too large"))?;
    let kinds = std::array::from_fn(|byte| {
        if byte < 128 { automaton.byte_classes().get(byte as u8) } else { byte as u8 }
    });
    replace(Pattern { regex, kinds, family, alphabet })
}

/// Whether some outermost group can match more than once.
fn repeats_a_group(source: &str) -> bool {
    use regex_syntax::hir::{Hir, HirKind};
    fn repeats(hir: &Hir) -> bool {
        match hir.kind() {
            HirKind::Capture(_) => false,
            HirKind::Repetition(repetition) if repetition.max.is_none_or(|most| most > 1) => {
                hir.properties().explicit_captures_len() > 0
            }
            other => other.subs().iter().any(repeats),
        }
    }
    regex_syntax::parse(source).is_ok_and(|hir| repeats(&hir))
}

struct Pattern {
    regex: Regex,
    /// Bytes of one kind are all the same to the expression.
    kinds: [u8; 256],
    family: Family,
    alphabet: Option<Alphabet>,
}

impl Pattern {
    /// Whether the expression must treat the two alike, which is far quicker to see than to try.
    #[inline]
    fn cannot_tell_apart(&self, one: &[u8], other: &[u8]) -> bool {
        one.len() == other.len()
            && one
                .iter()
                .zip(other)
                .all(|(&a, &b)| self.kinds[usize::from(a)] == self.kinds[usize::from(b)])
    }

    /// Appends the spans of the outermost groups, if the whole text matches.
    fn groups(
        &self,
        text: &str,
        found: &mut CaptureLocations,
        spans: &mut Vec<Range<usize>>,
    ) -> Option<()> {
        self.regex.captures_read(found, text)?;
        let mut reached = 0;
        for (start, end) in (1..found.len()).filter_map(|group| found.get(group)) {
            if start >= reached && start < end {
                spans.push(start..end);
                reached = end;
            }
        }
        Some(())
    }

    /// Masks the groups of each cell as one word, which the text between them tweaks.
    fn step<'a>(
        &self,
        direction: Direction,
        batch: &mut Batch,
        spans: impl Fn(usize) -> &'a [Range<usize>],
    ) {
        let mut words = Batch {
            cells: Cells::with_capacity(batch.cells.len(), batch.cells.bytes.len()),
            ..Batch::default()
        };
        let mut lengths = Vec::with_capacity(batch.cells.len());
        for (index, cell) in batch.cells.iter().enumerate() {
            let (word, start) = (&mut words.cells.bytes, words.cells.offsets[index]);
            spans(index).iter().for_each(|span| word.extend_from_slice(&cell[span.clone()]));
            lengths.push(word.len() - start);
            if self.alphabet.is_none()
                && is_roomy(str::from_utf8(&word[start..]).unwrap_or_default(), None)
            {
                let ends = spans(index).iter().map(|span| span.start).chain([cell.len()]);
                [0].into_iter()
                    .chain(spans(index).iter().map(|span| span.end))
                    .zip(ends)
                    .for_each(|(start, end)| word.extend_from_slice(&cell[start..end]));
            }
            words.cells.finish_cell();
        }
        self.family.permute_spans(direction, &mut words, self.alphabet.as_ref(), |index, _| {
            0..lengths[index]
        });
        for (index, mut word) in words.cells.iter().enumerate() {
            for span in spans(index) {
                batch.cells.get_mut(index)[span.clone()].copy_from_slice(&word[..span.len()]);
                word = &word[span.len()..];
            }
        }
        batch.faults.absorb(words.faults, |index| index);
    }
}

impl Replace for Pattern {
    fn possibilities(&self, text: &str) -> f64 {
        let mut spans = Vec::new();
        self.groups(text, &mut self.regex.capture_locations(), &mut spans);
        spans.into_iter().map(|span| possibilities(&text[span], self.alphabet.as_ref())).product()
    }

    fn text(&self, direction: Direction, batch: &mut Batch) -> Result<()> {
        let (mut found, mut spans, mut ends) =
            (self.regex.capture_locations(), Vec::new(), vec![0]);
        let (texts, faults) = batch.text();
        let mut matched = ("", 0..0);
        for (index, text) in texts.iter().enumerate() {
            let mut cause =
                "the groups of \"regex\" capture nothing of the value, so it would stay in clear";
            if self.cannot_tell_apart(text.as_bytes(), matched.0.as_bytes()) {
                spans.extend_from_within(matched.1.clone());
            } else if self.groups(text, &mut found, &mut spans).is_some() {
                matched = (text, ends[index]..spans.len());
            } else {
                cause = "the value does not match \"regex\", which must cover all of it";
            }
            if spans.len() == ends[index] && !text.is_empty() {
                faults.add(index, cause);
            }
            ends.push(spans.len());
        }
        let originals = batch.cells.clone();
        let spans_of = |position: usize| &spans[ends[position]..ends[position + 1]];
        // Unmasking has only the result to find the groups in.
        let scratch = std::cell::RefCell::new((found, Vec::new()));
        let matches_alike = |position: usize, text: &str| {
            let (found, again) = &mut *scratch.borrow_mut();
            again.clear();
            self.cannot_tell_apart(text.as_bytes(), originals.get(position))
                || self.groups(text, found, again).is_some() && again == spans_of(position)
        };
        let step = |batch: &mut Batch, positions: &[usize]| {
            self.step(direction, batch, |index| spans_of(positions[index]))
        };
        for position in walk(batch, most_steps, step, matches_alike) {
            batch.faults.add(position, "too few values of this shape match \"regex\"; widen its groups, or list their characters in \"alphabet\"");
        }
        Ok(())
    }
}
