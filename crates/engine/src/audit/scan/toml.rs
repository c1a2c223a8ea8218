//! A draft as a policy file, with the reason for each rule beside it.

use std::fmt::{self, Display};

use arrowmask_core::policy::ReadOptions;
use serde_json::{Value, json};

use super::Draft;

fn key(name: &str) -> String {
    let is_bare = !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    // JSON's escapes are TOML's too, though it leaves this one control character as it is.
    if is_bare { name.to_owned() } else { Value::from(name).to_string().replace('\x7f', "\\u007f") }
}

fn inline(rule: &Value) -> String {
    let options = |table: &serde_json::Map<String, Value>| {
        table.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
    };
    rule.as_object().map_or_else(|| rule.to_string(), |table| format!("{{ {} }}", options(table)))
}

impl Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# A draft from `arrowmask scan`. Each line is a guess from a name and a sample: read them all,"
        )?;
        writeln!(
            f,
            "# above all those that say \"keep\". Name the key here, or give it to the job."
        )?;
        write!(f, "# key = \"env:MASK_KEY\"")?;
        if !self.rules.is_empty() {
            write!(
                f,
                "\n\n# Each is named once, so that both sides of a join get the same.\n[rules]"
            )?;
            self.rules
                .iter()
                .try_for_each(|(name, rule)| write!(f, "\n{} = {}", key(name), inline(rule)))?;
        }
        for (table, options) in
            self.read.iter().filter(|(_, options)| *options != ReadOptions::default())
        {
            match table.as_str() {
                "" => write!(f, "\n\n[read]")?,
                name => write!(f, "\n\n[tables.{}.read]", key(name))?,
            }
            for (name, value) in json!(options)
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_null())
            {
                write!(f, "\n{name} = {value}")?;
            }
        }
        for table in self.columns.chunk_by(|a, b| a.table == b.table) {
            match table[0].table.as_str() {
                "" => write!(f, "\n\n[columns]")?,
                name => write!(f, "\n\n[tables.{}.columns]", key(name))?,
            }
            let lines: Vec<String> = table
                .iter()
                .map(|proposal| format!("{} = {}", key(&proposal.column), inline(&proposal.rule)))
                .collect();
            let width = lines
                .iter()
                .map(|line| line.chars().count())
                .filter(|&width| width <= 44)
                .max()
                .unwrap_or(0);
            for (line, proposal) in lines.iter().zip(table) {
                write!(f, "\n{line:width$}  # {}", proposal.reason.replace(char::is_control, " "))?;
            }
        }
        Ok(())
    }
}
