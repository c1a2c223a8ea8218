//! The bodies of BigQuery's requests.
#![no_main]

use std::sync::LazyLock;

use arrowmask_core::Policy;
use arrowmask_fuzz::inner::reply;
use serde_json::Value;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    arrowmask_fuzz::policy(
        r#"[columns]
        id = "integer"
        name = "text"
        day = "date"
        guid = "uuid"
        any = { rule = "aes", deterministic = true }
        tied = { rule = "aes", context = "id" }
        age = { rule = "bucket", size = 10 }
        [unmask]
        id = ["corp.example"]
        day = ["corp.example"]
        any = ["corp.example"]"#,
    )
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Some(reply) = reply(POLICY.clone(), body) else { return };
    let reply: Value = serde_json::from_slice(&reply).expect("the reply is not JSON");
    if let Ok(Value::Object(request)) = serde_json::from_slice(body) {
        let count = |list: &Value| list.as_array().map(Vec::len);
        assert_eq!(count(&reply["replies"]), count(&request["calls"]));
    }
});
