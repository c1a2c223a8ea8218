//! Counters for Prometheus. Their labels are from fixed sets, so that no request can add one.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Mutex;
use std::time::Duration;

use super::function::Audit;
use arrowmask_storage::pipeline::lock;

const BUCKETS: [f64; 7] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, f64::INFINITY];

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    requests: BTreeMap<u16, u64>,
    rows: BTreeMap<&'static str, u64>,
    at_most: [u64; BUCKETS.len()],
    seconds: f64,
}

impl Metrics {
    pub fn count(&self, audit: &Audit, duration: Duration) {
        let mut counts = lock(&self.0);
        *counts.requests.entry(audit.status).or_default() += 1;
        if let (200, Some(operation)) = (audit.status, audit.operation) {
            *counts.rows.entry(operation).or_default() += audit.rows as u64;
        }
        counts.seconds += duration.as_secs_f64();
        counts
            .at_most
            .iter_mut()
            .zip(BUCKETS)
            .for_each(|(count, bound)| *count += u64::from(duration.as_secs_f64() <= bound));
    }

    pub fn render(&self) -> String {
        let counts = lock(&self.0);
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<String>| {
            let _ =
                writeln!(text, "# HELP arrowmask_{name} {help}\n# TYPE arrowmask_{name} {kind}");
            samples.iter().for_each(|sample| text += &format!("arrowmask_{name}{sample}\n"));
        };
        let requests = counts
            .requests
            .iter()
            .map(|(status, count)| format!("{{status=\"{status}\"}} {count}"));
        family("requests_total", "counter", "Calls, by their HTTP status.", requests.collect());
        let rows = counts
            .rows
            .iter()
            .map(|(operation, count)| format!("{{operation=\"{operation}\"}} {count}"));
        family("rows_total", "counter", "Rows answered.", rows.collect());
        let buckets = BUCKETS.iter().zip(counts.at_most).map(|(bound, count)| {
            format!("_bucket{{le=\"{}\"}} {count}", bound.to_string().replace("inf", "+Inf"))
        });
        let totals = [
            format!("_sum {}", counts.seconds),
            format!("_count {}", counts.at_most[BUCKETS.len() - 1]),
        ];
        family(
            "request_seconds",
            "histogram",
            "How long calls took.",
            buckets.chain(totals).collect(),
        );
        text
    }
}
