//! Encrypted files. One that starts with a line of JSON is a blob, and that is its `encryptiondata`.
#![no_main]

use arrowmask_fuzz::inner::decrypted;
use arrowmask_fuzz::{key, tolerate_library_panics};

libfuzzer_sys::fuzz_target!(init: tolerate_library_panics(), |input: &[u8]| {
    let line = input.iter().position(|&byte| byte == b'\n').filter(|_| input.starts_with(b"{"));
    let (description, file) = input.split_at(line.map_or(0, |end| end + 1));
    if let Ok(plain) = decrypted(file, line.and(str::from_utf8(description).ok()), &key()) {
        // Azure's format has no length of its own, so a blob from elsewhere can be cut to nothing.
        assert!(plain == b"secret" || plain.is_empty(), "an altered file decrypts");
    }
});
