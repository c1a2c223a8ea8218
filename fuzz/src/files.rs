//! Masks, unmasks and converts a file in a temporary folder.

use std::fs;
use std::sync::{Arc, LazyLock};

use arrowmask_core::key::Keyring;
use arrowmask_core::policy::{Entry, Others, ReadOptions, TablePolicy};
use arrowmask_core::rules::Rule;
use arrowmask_core::{Policy, Result};
use arrowmask_engine::files::{Job, Options, Request, Verb};

/// The first can be undone.
const POLICIES: [&str; 2] = [
    r#"[columns]
    id = "integer"
    name = "text"
    _c1 = "text"
    "home.street" = "text"
    tags = "text"
    "m.$key" = "text""#,
    r#"on_error = "null"
    [columns]
    id = "keep"
    name = { rule = "aes", deterministic = true, context = "id" }
    note = "drop"
    _c0 = "drop"
    "home.street" = "drop"
    "/rows.by" = "drop"
    tags = "redact"
    m = "hash""#,
];

static MASKING: LazyLock<[Policy; 2]> =
    LazyLock::new(|| POLICIES.map(|toml| lenient(toml, |entry| entry.rule.clone())));

/// Changes no value, and takes the same objects for maps as the first policy.
static KEEPING: LazyLock<Policy> = LazyLock::new(|| lenient(POLICIES[0], |_| Rule::keep()));

/// A policy under `others = "keep"` whose entries are shared, so that no file has to have them.
fn lenient(toml: &str, rule: impl Fn(&Entry) -> Arc<Rule>) -> Policy {
    let mut policy = crate::policy(toml);
    let optional = |entry: &Entry| Entry { rule: rule(entry), is_shared: true, ..entry.clone() };
    let entries = policy.top.entries().iter().map(optional).collect();
    policy.top = Arc::new(TablePolicy::new(entries, Others::Keep, policy.top.on_error));
    policy
}

/// The first byte of `input` chooses the policy and the options, and the rest is the file.
pub fn check(format: &str, input: &[u8]) {
    let Some((choice, file)) = input.split_first() else { return };
    let has = |bit: u8| choice >> bit & 1 == 1;
    let read = ReadOptions {
        header: has(1).then_some(false),
        short_rows: has(2).then_some(true),
        escape: has(3).then(|| "\\".into()),
        null: has(4).then(|| "NA".into()),
        row_tag: has(1).then(|| "row".into()),
        infer: has(5).then_some(true),
        ..ReadOptions::default()
    };
    let options = Options { read, limit: has(6).then_some(2), ..Options::default() };
    let policy = &MASKING[usize::from(has(0))];
    let run =
        |verb, policy: &Policy, file: &[u8], to| run(verb, policy, &options, file, format, to);
    let other = if format == "json" { "csv" } else { "jsonl" };
    let _ = run(Verb::Mask, policy, file, other);
    let Ok(masked) = run(Verb::Mask, policy, file, format) else { return };
    // Masking can change which row or separator looks likeliest, unless the header is plain.
    let is_guessed = format == "csv" && (has(1) || !file.starts_with(b"id,name,"));
    if has(0) || has(6) || is_guessed {
        return;
    }
    let restored = run(Verb::Unmask, policy, &masked, format);
    let read = |file: &[u8]| run(Verb::Mask, &KEEPING, file, other).ok();
    if let Some(before) = read(file) {
        let after = read(&restored.expect("what was masked does not unmask"));
        assert_eq!(
            Some(String::from_utf8_lossy(&before)),
            after.as_deref().map(String::from_utf8_lossy),
            "unmasking does not give the rows back"
        );
    }
}

fn run(
    verb: Verb,
    policy: &Policy,
    options: &Options,
    file: &[u8],
    from: &str,
    to: &str,
) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: String| folder.path().join(name).display().to_string();
    let (source, target) = (path(format!("in.{from}")), path(format!("out.{to}")));
    fs::write(&source, file).unwrap();
    let request = Request {
        verb,
        source,
        target: target.clone(),
        options: options.clone(),
        ..Request::default()
    };
    let outcome = Job::new(request, Some(policy.clone()), &mut Keyring::default())?.run(1);
    let output = fs::read(target);
    assert_eq!(outcome.is_ok(), output.is_ok(), "a job either fails or leaves a file");
    outcome.map(|_| output.unwrap())
}
