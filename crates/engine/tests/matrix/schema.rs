//! Generated schemas, and rows for them in which every text is a marker.

use fastrand::Rng;
use serde_json::{Map, Value};

/// The column that rules take as their context.
pub const CONTEXT: &str = "person";
/// The column that is never null, and that every policy masks.
pub const SECRET: &str = "secret";
pub const MARKER_LENGTH: usize = 12;

const NAMES: [&str; 20] = [
    "amber", "birch", "coral", "delta", "ember", "fjord", "grove", "heath", "inlet", "jetty",
    "knoll", "ledge", "marsh", "north", "oasis", "plume", "quill", "ridge", "slope", "thorn",
];

#[derive(Clone, Debug)]
pub enum Kind {
    Text,
    Integer,
    Struct(Vec<Field>),
    List(Box<Kind>),
    /// Its keys are text.
    Map(Box<Kind>),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub kind: Kind,
}

impl Field {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.to_owned(), kind }
    }
}

impl Kind {
    /// What is inside any lists and maps. A policy knows it by their name.
    pub fn element(&self) -> &Self {
        match self {
            Self::List(inner) | Self::Map(inner) => inner.element(),
            _ => self,
        }
    }

    pub fn has_keys(&self) -> bool {
        match self {
            Self::List(item) => item.has_keys(),
            _ => matches!(self, Self::Map(_)),
        }
    }

    /// Whether `test` holds for this kind or for one inside it.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Struct(fields) => fields.iter().any(|field| field.kind.contains(test)),
                Self::List(inner) | Self::Map(inner) => inner.contains(test),
                Self::Text | Self::Integer => false,
            }
    }
}

pub fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

/// The fields at every depth, each with its path.
pub fn paths<'a>(parent: &str, fields: &'a [Field]) -> Vec<(String, &'a Kind)> {
    let mut all = Vec::new();
    for field in fields {
        let path = join(parent, &field.name);
        all.push((path.clone(), &field.kind));
        if let Kind::Struct(inner) = field.kind.element() {
            all.extend(paths(&path, inner));
        }
    }
    all
}

/// Adds a field beside the one at `path`, with the same name in capitals.
pub fn add_twin(fields: &mut Vec<Field>, path: &str) {
    let (name, below) = path.split_once('.').unwrap_or((path, ""));
    let field = fields.iter_mut().find(|field| field.name == name).unwrap();
    if below.is_empty() {
        let twin = Field::new(&name.to_uppercase(), field.kind.clone());
        return fields.push(twin);
    }
    let mut kind = &mut field.kind;
    while let Kind::List(inner) | Kind::Map(inner) = kind {
        kind = inner;
    }
    if let Kind::Struct(inner) = kind {
        add_twin(inner, below);
    }
}

/// A third of the schemas are flat.
pub fn generate(rng: &mut Rng) -> Vec<Field> {
    let mut names = NAMES.to_vec();
    rng.shuffle(&mut names);
    let depth = rng.usize(0..3);
    let mut all = vec![Field::new(CONTEXT, Kind::Integer), Field::new(SECRET, Kind::Text)];
    all.extend(fields(rng, &mut names, depth));
    rng.shuffle(&mut all);
    all
}

fn fields(rng: &mut Rng, names: &mut Vec<&str>, depth: usize) -> Vec<Field> {
    let field = |_| {
        let name = names.pop()?;
        Some(Field::new(name, kind(rng, names, depth)))
    };
    (0..2 + depth % 2).filter_map(field).collect()
}

fn kind(rng: &mut Rng, names: &mut Vec<&str>, depth: usize) -> Kind {
    let element = match rng.u8(0..8) {
        0..4 if depth > 0 => Kind::Struct(fields(rng, names, depth - 1)),
        0 | 4 => Kind::Integer,
        _ => Kind::Text,
    };
    let list = |item| Kind::List(Box::new(item));
    let map = |value| Kind::Map(Box::new(value));
    match rng.u8(0..20) {
        _ if depth == 0 => element,
        0..5 => list(element),
        5..8 => map(element),
        8 => map(list(element)),
        9 => list(list(element)),
        _ => element,
    }
}

/// A word that is met nowhere by chance. As a name, its seven digits make it look like data.
pub fn marker(rng: &mut Rng) -> String {
    let letters: String = (0..4).map(|_| rng.lowercase()).collect();
    format!("z{}{letters}", rng.u32(1_000_000..10_000_000))
}

/// Only the first row is sure to have every field.
pub fn rows(rng: &mut Rng, fields: &[Field], count: usize) -> Vec<Value> {
    (0..count).map(|row| record(rng, fields, row == 0)).collect()
}

fn record(rng: &mut Rng, fields: &[Field], is_full: bool) -> Value {
    let member = |field: &Field| {
        let is_null = !is_full && ![CONTEXT, SECRET].contains(&&*field.name) && rng.u8(0..4) == 0;
        (field.name.clone(), if is_null { Value::Null } else { value(rng, &field.kind, is_full) })
    };
    fields.iter().map(member).collect::<Map<_, _>>().into()
}

fn value(rng: &mut Rng, kind: &Kind, is_full: bool) -> Value {
    let length = rng.usize(usize::from(is_full)..3);
    match kind {
        Kind::Text if rng.u8(0..4) == 0 => format!("{} é, \"a\" <&>", marker(rng)).into(),
        Kind::Text => marker(rng).into(),
        Kind::Integer => rng.i64(100_000_000..1_000_000_000).into(),
        Kind::Struct(fields) => record(rng, fields, is_full),
        Kind::List(item) => (0..length).map(|_| value(rng, item, is_full)).collect(),
        Kind::Map(inner) => {
            let entries = (0..length).map(|_| (marker(rng), value(rng, inner, is_full)));
            entries.collect::<Map<_, _>>().into()
        }
    }
}
