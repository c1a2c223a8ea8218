//! A verification as one page for an auditor. It has no script, and fetches nothing.

use crate::job::qualified;
use foldhash::HashSet;
use quick_xml::escape::escape;

use super::report::{ColumnReport, JoinReport, Pair, TableReport, Verification};

/// A count with commas between its thousands.
fn grouped(count: u64) -> String {
    if count < 1000 {
        count.to_string()
    } else {
        format!("{},{:03}", grouped(count / 1000), count % 1000)
    }
}

fn bar(share: f64) -> String {
    let width = if share > 0.0 { (72.0 * share).clamp(1.0, 72.0) } else { 0.0 };
    format!(
        r#"<svg width="72" height="10" role="img" aria-label="{:.0}%"><rect class="track" width="72" height="10"/><rect class="fill" width="{width:.1}" height="10"/></svg>"#,
        100.0 * share
    )
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn pair(Pair { source, copy }: Pair, about: &str) -> String {
    if source == copy {
        format!("{about}{}", grouped(source))
    } else {
        format!("{about}{} → {}", grouped(source), grouped(copy))
    }
}

fn list(lines: &[String]) -> String {
    format!(
        "<ul>{}</ul>",
        lines.iter().map(|line| format!("<li>{}</li>", escape(line))).collect::<String>()
    )
}

/// Headings that start with `#` are of numbers.
fn table(headings: &[&str], rows: impl Iterator<Item = String>) -> String {
    let heading = |heading: &&str| {
        heading.strip_prefix('#').map_or(format!("<th>{heading}</th>"), |numeric| {
            format!(r#"<th class="n">{numeric}</th>"#)
        })
    };
    format!(
        r#"<div class="scroll"><table><tr>{}</tr>{}</table></div>"#,
        headings.iter().map(heading).collect::<String>(),
        rows.collect::<String>()
    )
}

fn rule_with_options(column: &ColumnReport) -> String {
    let options = column.options.iter().map(|(name, value)| format!(", {name} = {value}"));
    std::iter::once(column.rule.to_owned()).chain(options).collect()
}

fn column_row(column: &ColumnReport, rows: u64, is_partly_clear: bool) -> String {
    let tone = match column.status {
        "masked" if is_partly_clear => "warn",
        "masked" | "dropped" => "good",
        "kept" if column.sensitive.is_empty() => "soft",
        "kept" => "warn",
        _ => "bad",
    };
    let found: String = column
        .sensitive
        .iter()
        .map(|(kind, count)| format!("; {} like {kind}", grouped(*count)))
        .collect();
    let unchanged = column
        .unchanged
        .map(|count| format!("{}{}", grouped(count), bar(share(count, rows))))
        .unwrap_or_default();
    let by_chance = column
        .unchanged_by_chance
        .map(|count| if count < 10.0 { format!("{count:.1}") } else { grouped(count as u64) });
    let counts = |counts: Pair, about| {
        if column.status == "dropped" { String::new() } else { pair(counts, about) }
    };
    format!(
        r#"<tr><td>{}</td><td>{}</td><td class="{tone}">{}{found}</td><td class="n">{}</td><td class="n">{}</td><td class="n {}">{unchanged}</td><td class="n">{}</td></tr>"#,
        escape(&column.name),
        escape(rule_with_options(column)),
        column.status,
        counts(column.nulls, ""),
        counts(column.distinct, if column.is_exact { "" } else { "≈ " }),
        if tone == "bad" { tone } else { "" },
        by_chance.unwrap_or_default(),
    )
}

fn table_section(report: &TableReport, partly_clear: &HashSet<&String>) -> String {
    let is_partly_clear =
        |column: &ColumnReport| partly_clear.contains(&qualified(&report.name, &column.name));
    let identified = share(report.identified_by_shape, report.rows.source);
    format!(
        "<h2>Table {}</h2><p>Rows: {}. Told apart by shape alone: {} ({:.0}%){}</p>{}",
        escape(&report.name),
        pair(report.rows, ""),
        grouped(report.identified_by_shape),
        100.0 * identified,
        bar(identified),
        table(
            &[
                "Column",
                "Rule",
                "In the copy",
                "#Nulls",
                "#Distinct values",
                "#Unchanged",
                "#Expected by chance"
            ],
            report.columns.iter().map(|column| column_row(
                column,
                report.rows.source,
                is_partly_clear(column)
            ))
        ),
    )
}

fn join_row(join: &JoinReport) -> String {
    let matched = |share: f64| format!("{:.0}%{}", 100.0 * share, bar(share));
    let (tone, verdict) = match join.holds {
        Some(true) => ("good", "holds"),
        Some(false) => ("bad", "broken"),
        None => ("warn", "not confirmed"),
    };
    format!(
        r#"<tr><td>{}</td><td>{}</td><td class="{tone}">{verdict}</td><td class="n">{}</td><td class="n">{}</td><td class="n">{}</td></tr>"#,
        escape(&join.from),
        escape(&join.to),
        grouped(join.sampled as u64),
        matched(join.before),
        join.after.map_or("not known".to_owned(), matched),
    )
}

const HOW_TO_READ: &str = "<h2>How to read this</h2><ul>\
<li><b>Masked</b> means that the source was masked again with this policy and key, and the copy's column holds exactly the resulting values, in any order. Columns with randomised encryption were decrypted and compared with the source.</li>\
<li>A format-preserving cipher maps a value with <i>N</i> possibilities to itself once in <i>N</i>, so a few short values stay <b>unchanged</b> by chance. One common value that does so counts for all its rows.</li>\
<li>Those rules keep lengths, letter case and punctuation. A row is <b>told apart by shape</b> if no other has the same ones in its masked columns, so that someone who knows a person's details could find their row. Masked data of this kind is pseudonymous, not anonymous.</li>\
<li>Joins are found by column names. One is <b>not confirmed</b> if either of its columns fails. Figures marked ≈, those for joins and shapes in large tables, and those for sensitive-looking values other than e-mail addresses come from an even sample of the distinct values.</li>\
<li>This page holds no value from the data.</li></ul>";

impl Verification {
    fn clear_section(&self) -> String {
        let names = |columns: &[String]| {
            if columns.is_empty() { "none".into() } else { escape(columns.join(", ")).into_owned() }
        };
        format!(
            "<h2>What stays in clear</h2><p>Whole columns: {}.</p><p>A part of each value, as its rule's options say: {}.</p>",
            names(&self.clear),
            names(&self.partly_clear)
        )
    }

    fn residue_section(&self) -> String {
        let residue = &self.residue;
        format!(
            "<h2>The search for clear values</h2><p>Searched for: {} distinctive values, {} that these columns have: {}.</p><p>Searched in: {}.</p>",
            grouped(residue.values as u64),
            if residue.is_complete { "all" } else { "an even sample of those" },
            escape(residue.columns.join(", ")),
            residue.places.join("; ")
        )
    }

    /// The report as an element that can stand inside another page, such as a notebook.
    pub fn fragment(&self) -> String {
        let verdict = if self.ok {
            r#"<div class="verdict"><b>Passed.</b> The copy is what this policy and key make of the source.</div>"#.to_owned()
        } else {
            format!(
                r#"<div class="verdict failed"><b>Failed.</b> Do not release this copy.{}</div>"#,
                list(&self.failures)
            )
        };
        let warnings = if self.warnings.is_empty() {
            String::new()
        } else {
            format!(
                r#"<div class="verdict warned"><b>To look at</b>{}</div>"#,
                list(&self.warnings)
            )
        };
        let partly_clear = self.partly_clear.iter().collect();
        let facts = [
            ("Source", &*self.source),
            ("Copy", &self.copy),
            ("Checked at", &self.time),
            ("Policy SHA-256", &self.policy_sha256),
            ("Key fingerprint", self.key_fingerprint.as_deref().unwrap_or("none")),
            ("arrowmask", self.version),
        ];
        let joins = table(
            &["From", "To", "In the copy", "#Keys followed", "#Matched before", "#Matched after"],
            self.joins.iter().map(join_row),
        );
        format!(
            r#"<div class="am-report"><style>{}</style><h1>Masking verification</h1>{verdict}{warnings}{}<dl>{}</dl>{}{}{}{HOW_TO_READ}</div>"#,
            include_str!("report.css"),
            self.clear_section(),
            facts
                .map(|(name, value)| format!("<dt>{name}</dt><dd>{}</dd>", escape(value)))
                .concat(),
            if self.joins.is_empty() { String::new() } else { format!("<h2>Joins</h2>{joins}") },
            self.tables.iter().map(|table| table_section(table, &partly_clear)).collect::<String>(),
            self.residue_section(),
        )
    }

    pub fn page(&self) -> String {
        format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\
             <title>Masking verification</title></head><body>{}</body></html>\n",
            self.fragment()
        )
    }
}
