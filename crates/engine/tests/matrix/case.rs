//! One table with one policy, made from a seed.

use std::fmt;

use fastrand::Rng;
use serde_json::Value;

use crate::policy::{Model, Rule};
use crate::schema::{self, CONTEXT, Field, Kind, MARKER_LENGTH, SECRET, join, marker, paths};

const ROWS: usize = 7;
/// The rows are those of two people, and the first has this many.
const FIRST_ROWS: usize = 4;

/// A mistake in a policy. Whether it is refused depends on the rest of the policy.
#[derive(Clone, Copy, Debug)]
pub enum Slip {
    None,
    MisspeltEntry,
    UnmentionedField,
    UnmentionedKeys,
    MissingContext,
    OtherLetterCase,
    /// The data has `ID` beside the `id` that the policy keeps.
    TwinOfKeptField,
}

/// The markers for the places outside the rows.
#[derive(Clone)]
pub struct Asides {
    pub file_names: [String; 2],
    /// For the entry `remark`, which a policy may keep.
    pub remark: String,
    /// For other metadata, Avro's docs and defaults, and a CSV's title.
    pub description: String,
    pub comment: String,
    pub root_attribute: String,
}

/// A value that is not null, or a map's key. All formats give the same ones for the same rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub row: usize,
    pub path: String,
    pub text: String,
}

#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub fields: Vec<Field>,
    pub rows: Vec<Value>,
    pub model: Model,
    pub asides: Asides,
}

impl Case {
    pub fn generate(seed: u64, slip: Slip) -> Self {
        let rng = &mut Rng::with_seed((seed << 8) | slip as u64);
        let (fields, model) = loop {
            let mut fields = schema::generate(rng);
            let mut model = Model::generate(rng, &fields);
            if slip.make(rng, &mut fields, &mut model).is_some() {
                break (fields, model);
            }
        };
        let asides = Asides {
            file_names: [marker(rng), marker(rng)],
            remark: marker(rng),
            description: marker(rng),
            comment: marker(rng),
            root_attribute: marker(rng),
        };
        let mut rows = schema::rows(rng, &fields, ROWS);
        for part in rows.chunks_mut(FIRST_ROWS) {
            let person = part[0][CONTEXT].clone();
            part.iter_mut().for_each(|row| row[CONTEXT] = person.clone());
        }
        Self { seed, fields, rows, model, asides }
    }

    /// Each person's rows. The first has more, which tells the two apart once they are masked.
    pub fn parts(&self) -> impl Iterator<Item = &[Value]> {
        self.rows.chunks(FIRST_ROWS)
    }

    pub fn without_column(&self, name: &str) -> Self {
        let mut case = self.clone();
        case.fields.retain(|field| field.name != name);
        for row in case.rows.iter_mut().filter_map(Value::as_object_mut) {
            row.shift_remove(name);
        }
        case
    }

    pub fn has(&self, test: impl Fn(&Kind) -> bool) -> bool {
        self.fields.iter().any(|field| field.kind.contains(&test))
    }

    pub fn maps(&self) -> Vec<String> {
        let all = paths("", &self.fields).into_iter();
        all.filter(|(_, kind)| kind.has_keys()).map(|(path, _)| path).collect()
    }

    pub fn cells(&self, rows: &[Value]) -> Vec<Cell> {
        self.cells_without(rows, &|_| false)
    }

    /// The source's cells that a copy has too, masked or not.
    pub fn surviving_cells(&self) -> Vec<Cell> {
        self.cells_without(&self.rows, &|path| self.model.rule(path).is_none_or(Rule::removes))
    }

    fn cells_without(&self, rows: &[Value], is_removed: &dyn Fn(&str) -> bool) -> Vec<Cell> {
        let mut flattener = Flattener { maps: self.maps(), is_removed, row: 0, cells: Vec::new() };
        for (row, value) in rows.iter().enumerate() {
            flattener.row = row;
            flattener.add("", value, false);
        }
        flattener.cells.sort_by_key(|cell| (cell.row, cell.path.clone()));
        flattener.cells
    }

    /// The markers that no copy may hold, each with its place.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let Self { model, asides, .. } = self;
        let is_kept = |rule| rule == Some(Rule::Keep);
        let are_names_kept = is_kept(model.file_names.or(model.others));
        let outside = [
            ("a file's name", &asides.file_names[0], are_names_kept),
            ("a file's name", &asides.file_names[1], are_names_kept),
            ("a remark", &asides.remark, model.keeps_metadata),
            ("a description", &asides.description, false),
            ("a comment", &asides.comment, is_kept(model.others)),
            ("the root's attribute", &asides.root_attribute, model.root_attribute == Rule::Keep),
        ];
        let outside = outside.into_iter().filter(|(.., is_kept)| !is_kept);
        let outside = outside.map(|(place, marker, _)| (place.to_owned(), marker.clone()));
        let cells = self.cells(&self.rows).into_iter();
        let hidden = cells.filter(|cell| !is_kept(model.rule(&cell.path)));
        let hidden =
            hidden.map(|cell| (cell.path, cell.text.chars().take(MARKER_LENGTH).collect()));
        hidden.chain(outside).collect()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "seed {}\n  policy {}\n  first row {}",
            self.seed,
            self.model.spec(),
            self.rows[0]
        )
    }
}

impl Slip {
    /// Gives `None` if the policy has no entry to make this slip in.
    fn make(self, rng: &mut Rng, fields: &mut Vec<Field>, model: &mut Model) -> Option<()> {
        let is_candidate = |(path, rule): &(String, Rule)| {
            let (is_keys, is_innermost) = (path.ends_with("$key"), !model.has_entries_below(path));
            match self {
                Self::None | Self::MisspeltEntry | Self::OtherLetterCase => !is_keys,
                Self::UnmentionedField => !is_keys && is_innermost && path != SECRET,
                Self::UnmentionedKeys => is_keys,
                Self::MissingContext => path == SECRET,
                // A file's own column wins over a partition, in whatever letter case.
                Self::TwinOfKeptField => {
                    !is_keys && is_innermost && *rule == Rule::Keep && path != CONTEXT
                }
            }
        };
        let candidates = (0..model.entries.len()).filter(|&at| is_candidate(&model.entries[at]));
        let position = rng.choice(candidates.collect::<Vec<_>>())?;
        let (path, rule) = &mut model.entries[position];
        match self {
            Self::None => {}
            Self::MisspeltEntry => path.insert(path.len() - 1, 'x'),
            Self::UnmentionedField | Self::UnmentionedKeys => drop(model.entries.remove(position)),
            Self::MissingContext => *rule = Rule::Tied("persn"),
            Self::OtherLetterCase => *path = path.to_uppercase(),
            Self::TwinOfKeptField => schema::add_twin(fields, path),
        }
        Some(())
    }
}

struct Flattener<'a> {
    maps: Vec<String>,
    is_removed: &'a dyn Fn(&str) -> bool,
    row: usize,
    cells: Vec<Cell>,
}

impl Flattener<'_> {
    fn add(&mut self, path: &str, value: &Value, is_in_map: bool) {
        match value {
            Value::Null => {}
            Value::Array(items) => items.iter().for_each(|item| self.add(path, item, is_in_map)),
            Value::Object(entries) if !is_in_map && self.maps.iter().any(|map| map == path) => {
                entries.iter().for_each(|(key, value)| self.add_entry(path, key, value));
            }
            Value::Object(members) => {
                for (name, member) in members {
                    // An XML attribute is `@name` in a table.
                    self.add(&join(path, name.trim_start_matches('@')), member, false);
                }
            }
            Value::String(text) => self.push(path, text),
            number => self.push(path, &number.to_string()),
        }
    }

    /// An entry counts only if its key and some of its value are there.
    fn add_entry(&mut self, map: &str, key: &str, value: &Value) {
        let (keys, before) = (join(map, "$key"), self.cells.len());
        if !(self.is_removed)(&keys) {
            self.add(map, value, true);
        }
        if self.cells.len() > before {
            self.push(&keys, key);
        }
    }

    fn push(&mut self, path: &str, text: &str) {
        if !text.is_empty() && !(self.is_removed)(path) {
            self.cells.push(Cell { row: self.row, path: path.to_owned(), text: text.to_owned() });
        }
    }
}
