//! Reads a policy, refusing every word that it does not know.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::Policy;
use super::columns::{Columns, Entry, Others};
use crate::column::{OnError, types};
use crate::error::suggestion;
use crate::key::Keyring;
use crate::rules::{Options, Rule};
use crate::{Error, Result};

type Table = Map<String, Value>;

pub(super) const MAX_BYTES: usize = 16 << 20;

pub(super) fn toml(text: &str) -> Result<Value> {
    if text.len() > MAX_BYTES {
        return Err(Error::policy("the policy is larger than 16 MiB, the limit"));
    }
    toml::from_str(text).map_err(|error| {
        // The library's own text quotes the line, which may hold a key pasted by mistake.
        let line = error.span().map_or(1, |span| {
            1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count()
        });
        Error::policy(format!("line {line} is not valid TOML: {}", error.message()))
    })
}

pub(super) fn policy(spec: Value, mut keys: Keyring) -> Result<Policy> {
    let top = spec.as_object().ok_or_else(|| Error::policy("a policy is a table of options"))?;
    let mut options = Options::new(top, None);
    if let (Some(reference), None) = (options.text("key")?, &keys.default) {
        keys.default = Some(keys.key(reference)?);
    }
    if let (Some(expected), Some(key)) =
        (options.text("fingerprint")?, keys.default.as_ref().filter(|_| !keys.is_stand_in))
        && !expected.eq_ignore_ascii_case(&key.fingerprint())
    {
        return Err(Error::key(format!(
            "the key's fingerprint is {}, which is not the one in the policy",
            key.fingerprint()
        )));
    }
    let named = options.get("rules", "a table of named rules", Value::as_object)?;
    let sections =
        options.get("tables", "a table with a section for each table", Value::as_object)?;
    let mut builder = Builder { keys, named, built: Vec::new() };
    for (name, rule) in named.into_iter().flatten() {
        if Rule::names().any(|built_in| built_in == name) {
            return Err(Error::policy(format!(
                "a named rule cannot be called {name:?}, as a built-in one is"
            )));
        }
        builder.rule(rule, top).map_err(|error| Error {
            message: format!("the named rule {name:?}: {}", error.message),
            ..error
        })?;
    }

    let mut policy = builder.section(options, top, None)?;
    for (name, section) in sections.into_iter().flatten() {
        let in_table = |error: Error| Error {
            message: format!("{} (in table {name:?})", error.message),
            ..error
        };
        let section = section
            .as_object()
            .ok_or_else(|| in_table(Error::policy("a section is a table of options")))?;
        let inherited =
            |name: &str| Some((name.to_owned(), section.get(name).or(top.get(name))?.clone()));
        let defaults =
            ["cipher", "scope", "others", "on_error"].into_iter().filter_map(inherited).collect();
        let table = builder
            .section(Options::new(section, None), &defaults, Some(&policy))
            .map_err(in_table)?;
        policy.tables.push((name.clone(), table));
    }
    if policy.columns.entries().is_empty() && policy.tables.is_empty() {
        return Err(Error::policy("the policy names no column; list them under \"columns\""));
    }
    Ok(Policy { keys: builder.keys, spec, ..policy })
}

struct Builder<'a> {
    keys: Keyring,
    named: Option<&'a Table>,
    /// Columns with the same rule share it, and so its tables and remembered results.
    built: Vec<([Option<Value>; 3], Arc<Rule>)>,
}

impl Builder<'_> {
    /// Reads the top level, or one table's section below it.
    fn section(
        &mut self,
        mut options: Options,
        defaults: &Table,
        parent: Option<&Policy>,
    ) -> Result<Policy> {
        let columns =
            options.get("columns", "a table of columns and their rules", Value::as_object)?;
        let names = |list: &Value| {
            list.as_array()?
                .iter()
                .map(|name| name.as_str().map(str::to_owned))
                .collect::<Option<Vec<_>>>()
        };
        let keep = options.get("keep", "a list of column names", names)?;
        let reviewed = options.get("reviewed", "a list of column names", names)?;
        let unmask = options.get(
            "unmask",
            "a table of columns, each with a list of e-mail addresses and domains",
            |table| {
                let is_name = |name: &&str| name.contains('.') && !name.contains(['*', ' ']);
                let names = |list: &Value| {
                    list.as_array()?
                        .iter()
                        .map(|name| name.as_str().filter(is_name).map(str::to_owned))
                        .collect::<Option<Vec<_>>>()
                };
                table
                    .as_object()?
                    .iter()
                    .map(|(column, list)| Some((column, names(list)?)))
                    .collect::<Option<Vec<_>>>()
            },
        )?;
        options.standard()?;
        options.scope()?;
        options.choice("others", Others::CHOICES)?;
        options.choice("on_error", OnError::CHOICES)?;
        options.finish("a policy")?;

        let mut listed = Vec::new();
        flatten("", columns.unwrap_or(&Table::new()), &mut listed);
        listed.extend(keep.into_iter().flatten().map(|name| (name, "keep".into())));
        let mut entries: Vec<Entry> = Vec::new();
        let mut names = foldhash::HashSet::default();
        for (name, spec) in listed {
            if !names.insert(name.clone()) {
                return Err(Error::policy(
                    "the policy lists it twice; give it one rule, or keep it",
                )
                .in_column(&name));
            }
            let rule = self.rule(&spec, defaults).map_err(|error| error.in_column(&name))?;
            entries.push(Entry::new(name, rule));
        }
        // The top level's columns apply to every table that has them.
        let shared = parent
            .into_iter()
            .flat_map(|parent| parent.columns.entries())
            .filter(|entry| !names.contains(&entry.name));
        entries.extend(shared.map(|entry| Entry {
            required: false,
            shared: true,
            ..entry.clone()
        }));

        for (column, unmaskers) in unmask.into_iter().flatten() {
            let names = entries.iter().map(|entry| entry.name.as_str());
            let unknown = || {
                Error::policy(format!(
                    "[unmask] lists it, but it has no rule{}",
                    suggestion(column, names.clone())
                ))
                .in_column(column)
            };
            let position = Columns::position(column, names.clone()).ok_or_else(unknown)?;
            entries[position].unmaskers = unmaskers;
        }

        let mut inherited = Options::new(defaults, None);
        Ok(Policy {
            spec: Value::Null,
            keys: Keyring::default(),
            columns: Columns::new(entries, inherited.choice("others", Others::CHOICES)?),
            on_error: inherited.choice("on_error", OnError::CHOICES)?,
            reviewed: reviewed
                .into_iter()
                .flatten()
                .chain(parent.into_iter().flat_map(|parent| parent.reviewed.clone()))
                .collect(),
            tables: Vec::new(),
        })
    }

    fn rule(&mut self, spec: &Value, defaults: &Table) -> Result<Arc<Rule>> {
        let named = spec.as_str().and_then(|name| self.named?.get(name));
        let identity = [Some(named.unwrap_or(spec)), defaults.get("cipher"), defaults.get("scope")]
            .map(Option::<&Value>::cloned);
        // A named rule is one rule everywhere, whatever a table's section sets.
        let same = |known: &[Option<Value>; 3]| {
            if named.is_some() { known[0] == identity[0] } else { *known == identity }
        };
        if let Some((_, rule)) = self.built.iter().find(|(known, _)| same(known)) {
            return Ok(rule.clone());
        }
        let rule =
            Arc::new(Rule::new(spec, Some(defaults), &mut self.keys).map_err(|mut error| {
                if let (Some(name), Some(named), false) =
                    (spec.as_str(), self.named, error.message.contains("did you mean"))
                {
                    error.message += &suggestion(name, named.keys().map(String::as_str));
                }
                error
            })?);
        types::named_by(&rule)?;
        self.built.push((identity, rule.clone()));
        Ok(rule)
    }
}

/// TOML reads an unquoted `address.street` as a table within a table.
fn flatten(prefix: &str, columns: &Table, listed: &mut Vec<(String, Value)>) {
    for (name, spec) in columns {
        match spec {
            Value::Object(inner)
                if !inner.is_empty()
                    && !inner.contains_key("rule")
                    && inner.values().all(|value| value.is_string() || value.is_object()) =>
            {
                flatten(&format!("{prefix}{name}."), inner, listed);
            }
            _ => listed.push((format!("{prefix}{name}"), spec.clone())),
        }
    }
}
