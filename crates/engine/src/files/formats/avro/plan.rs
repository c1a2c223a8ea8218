//! What happens to each part of an Avro record, and the schema that results.

use arrow_schema::DataType;
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::schema::{Id, Kind, Schema, Wire, from_arrow, too_deep};
use crate::files::Treatment;
use crate::files::formats::limits::check_columns;
use crate::files::splice::{Paths, Place, Slots};
use arrowmask_core::column::Leaf;
use arrowmask_core::policy::{MAX_DEPTH, Stamps};
use arrowmask_core::rules::{Action, Effect};
use arrowmask_core::{Error, Result};

/// A scalar's form in the file, and in Arrow.
#[derive(Clone, Copy)]
pub struct Form {
    pub wire: Wire,
    pub decimal: bool,
    /// Whether a varint is 32 bits wide.
    pub narrow: bool,
}

impl Form {
    fn new(wire: Wire, data_type: &DataType) -> Self {
        Self {
            wire,
            decimal: data_type.is_decimal(),
            narrow: data_type.primitive_width() == Some(4),
        }
    }
}

pub struct Scalar {
    pub slot: usize,
    pub input: Form,
    pub output: Form,
    /// The type that it gets, if that is another.
    retyped: Option<Value>,
}

pub enum Step {
    Keep(Id),
    Drop(Id),
    Mask(Id, Scalar),
    /// With the context that each field is.
    Record(Id, Vec<(Step, Option<usize>)>),
    /// An array's items, or a map's keys and values.
    Items(Id, Option<Option<Scalar>>, Box<Step>),
    /// With the position of the null branch.
    Union(Id, Vec<Step>, Option<usize>),
}

pub struct Planner<'a> {
    pub schema: &'a Schema,
    pub treatment: &'a Treatment,
    pub paths: Paths<'a>,
    pub slots: Slots,
    pub stamps: Stamps,
    /// The stamps as the file has them: two branches of a union share a path.
    pub held: Stamps,
    pub steps: usize,
}

impl Planner<'_> {
    pub fn step(
        &mut self,
        id: Id,
        place: Place,
        path: &str,
        depth: usize,
        nullable: bool,
    ) -> Result<Step> {
        self.steps += 1;
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        // A column may take several steps: a union, and each of its branches.
        check_columns(self.steps / 10)?;
        let kind = &self.schema.types[id].kind;
        let is_scalar = matches!(kind, Kind::Enum | Kind::Scalar(_));
        if is_scalar {
            self.paths.check_scalar(place)?;
        }
        Ok(match (kind, place.effect) {
            (Kind::Null, _) => Step::Keep(id),
            (_, Effect::Keep) if place.is_whole() || is_scalar => Step::Keep(id),
            (_, Effect::Drop) if place.is_whole() || is_scalar => Step::Drop(id),
            (Kind::Enum, _) => {
                return Err(Error::policy(
                    "an Avro enum cannot hold a masked value; keep it or drop it",
                )
                .in_column(path));
            }
            (Kind::Scalar(wire), _) => {
                let input = self.schema.types[id].arrow().ok_or_else(|| {
                    Error::policy("its Avro type cannot be masked; keep it or drop it")
                        .in_column(path)
                })?;
                Step::Mask(id, self.scalar(*wire, input, place, path, nullable)?)
            }
            (Kind::Record(fields), _) => {
                let mut steps = Vec::new();
                for (name, field) in fields {
                    let inner =
                        self.paths.child(place, name.as_bytes(), || Ok(vec![name.clone()]))?;
                    let path = if depth == 0 { name.clone() } else { format!("{path}.{name}") };
                    steps.push((self.step(*field, inner, &path, depth + 1, false)?, inner.context));
                }
                Step::Record(id, steps)
            }
            (Kind::Union(branches), _) => {
                let null = branches
                    .iter()
                    .position(|&branch| matches!(self.schema.types[branch].kind, Kind::Null));
                let steps: Vec<Step> = branches
                    .iter()
                    .map(|&branch| self.step(branch, place, path, depth + 1, null.is_some()))
                    .collect::<Result<_>>()?;
                if steps
                    .iter()
                    .filter(|step| matches!(step, Step::Mask(_, Scalar { retyped: Some(_), .. })))
                    .count()
                    > 0
                    && branches.len() > 1 + usize::from(null.is_some())
                {
                    return Err(Error::policy("the rule changes the type of one branch of a union of several; use a rule that keeps types").in_column(path));
                }
                if steps.iter().any(|step| matches!(step, Step::Drop(_))) {
                    Step::Drop(id)
                } else {
                    Step::Union(id, steps, null)
                }
            }
            (Kind::Array(item) | Kind::Map(item), _) => {
                let mut keys = matches!(kind, Kind::Map(_)).then_some(None);
                let key_path = format!("{path}.$key");
                if keys.is_some() && place.keys.is_some() {
                    let key = self.paths.child(place, b"$key", || Ok(vec!["$key".to_owned()]))?;
                    match key.effect {
                        Effect::Change => {
                            keys = Some(Some(self.scalar(
                                Wire::Sized,
                                DataType::Utf8,
                                key,
                                &key_path,
                                false,
                            )?))
                        }
                        Effect::Drop => return Ok(Step::Drop(id)),
                        Effect::Keep => {}
                    }
                }
                match self.step(*item, place, path, depth + 1, false)? {
                    Step::Drop(_) => Step::Drop(id),
                    items => Step::Items(id, keys, Box::new(items)),
                }
            }
        })
    }

    fn scalar(
        &mut self,
        wire: Wire,
        input: DataType,
        place: Place,
        path: &str,
        nullable: bool,
    ) -> Result<Scalar> {
        let (mut leaves, mut data_type, mut held) = (Vec::new(), input.clone(), self.held.clone());
        for (policy, direction) in &self.treatment.stages {
            let rule = &policy.columns.entries()[place.entry.unwrap_or_default()].rule;
            if matches!(rule.action, Action::Null) && !nullable {
                return Err(
                    Error::policy("it cannot be null; use the redact or drop rule").in_column(path)
                );
            }
            let original =
                held.check(path, rule, *direction).map_err(|error| error.in_column(path))?;
            let leaf =
                Leaf::new(rule.clone(), *direction, policy.on_error, path, &data_type, original)?;
            held.record(path, &leaf, &data_type)?;
            self.stamps.record(path, &leaf, &data_type)?;
            let input = std::mem::replace(&mut data_type, leaf.output.clone());
            leaves.push((leaf, input));
        }
        let misfit = || Error::policy(format!("Avro has no type for {data_type}")).in_column(path);
        let retyped =
            (data_type != input).then(|| from_arrow(&data_type).ok_or_else(misfit)).transpose()?;
        let output = Form::new(retyped.as_ref().map_or(wire, |(_, wire)| *wire), &data_type);
        Ok(Scalar {
            slot: self.slots.add(self.treatment, leaves)?,
            input: Form::new(wire, &input),
            output,
            retyped: retyped.map(|(json, _)| json),
        })
    }
}

impl Step {
    pub fn id(&self) -> Id {
        let (Self::Keep(id)
        | Self::Drop(id)
        | Self::Mask(id, _)
        | Self::Record(id, _)
        | Self::Items(id, ..)
        | Self::Union(id, ..)) = self;
        *id
    }

    pub fn changes_schema(&self) -> bool {
        match self {
            Self::Keep(_) => false,
            Self::Drop(_) => true,
            Self::Mask(_, scalar) => scalar.retyped.is_some(),
            Self::Record(_, fields) => fields.iter().any(|(field, _)| field.changes_schema()),
            Self::Items(_, _, items) => items.changes_schema(),
            Self::Union(_, branches, _) => branches.iter().any(Self::changes_schema),
        }
    }
}

/// Writes the output's schema. A named type is defined where it now first appears, and one that
/// changed in only some of its uses gets a second name.
#[derive(Default)]
pub struct Rewriter {
    defined: HashMap<Id, String>,
    taken: HashSet<String>,
}

impl Rewriter {
    pub fn json(&mut self, schema: &Schema, id: Id, step: Option<&Step>) -> Value {
        let (of, step) = (&schema.types[id], step.filter(|step| step.changes_schema()));
        if let Some(Step::Mask(_, Scalar { retyped: Some(json), .. })) = step {
            return json.clone();
        }
        if let (None, Some(name)) = (step, self.defined.get(&id)) {
            return name.as_str().into();
        }
        let mut json = of.json.clone();
        if let (Some(name), Some(attributes)) = (&of.name, json.as_object_mut()) {
            let mut candidates =
                std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
            let name = candidates
                .find(|candidate| self.taken.insert(candidate.clone()))
                .unwrap_or_default();
            let (namespace, short) = name.rsplit_once('.').unwrap_or(("", &name));
            attributes.insert("name".to_owned(), short.into());
            if !namespace.is_empty() || self.taken.iter().any(|other| other.contains('.')) {
                attributes.insert("namespace".to_owned(), namespace.into());
            }
            self.defined.extend(step.is_none().then_some((id, name)));
        }
        match &of.kind {
            Kind::Array(item) | Kind::Map(item) => {
                let items =
                    if let Some(Step::Items(_, _, items)) = step { Some(&**items) } else { None };
                json[if matches!(of.kind, Kind::Map(_)) { "values" } else { "items" }] =
                    self.json(schema, *item, items);
            }
            Kind::Union(branches) => {
                let branch = |position: usize| {
                    if let Some(Step::Union(_, steps, _)) = step {
                        steps.get(position)
                    } else {
                        None
                    }
                };
                json = branches
                    .iter()
                    .enumerate()
                    .map(|(position, &id)| self.json(schema, id, branch(position)))
                    .collect();
            }
            Kind::Record(fields) => {
                let mut kept = Vec::new();
                for (position, (_, field)) in fields.iter().enumerate() {
                    let inner = if let Some(Step::Record(_, steps)) = step {
                        Some(&steps[position].0)
                    } else {
                        None
                    };
                    let mut attributes =
                        of.json["fields"][position].as_object().cloned().unwrap_or_default();
                    if inner.is_some_and(Step::changes_schema) {
                        attributes.retain(|name, value| name != "default" || value.is_null());
                    }
                    if !matches!(inner, Some(Step::Drop(_))) {
                        attributes.insert("type".to_owned(), self.json(schema, *field, inner));
                        kept.push(Value::Object(attributes));
                    }
                }
                json["fields"] = kept.into();
            }
            Kind::Null | Kind::Enum | Kind::Scalar(_) => {}
        }
        json
    }
}
