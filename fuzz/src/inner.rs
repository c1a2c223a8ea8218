//! Ways in that no interface gives without a network.

use arrowmask_cli::serve::function::{Audit, Function};
use arrowmask_core::key::Keyring;
use arrowmask_core::{Key, Policy, Result};
use arrowmask_engine::files::encryption::decrypt;
use arrowmask_engine::formats::Opener;
use arrowmask_storage::envelope::Keys;
use arrowmask_storage::store::{Input, Location};

/// Calls `work` with an opener that has `key`, and no folder to look for key material in.
fn with_opener<T>(key: &Key, work: impl FnOnce(&Opener) -> T) -> T {
    let keys = Keys { masters: vec![key.clone().into()], ..Keys::default() };
    work(&Opener { keys: &keys, location: Location::Pipe })
}

/// Decrypts a file, or a blob that has this `encryptiondata`.
pub fn decrypted(bytes: &[u8], description: Option<&str>, key: &Key) -> Result<Vec<u8>> {
    let (mut input, mut plain) = (Input::memory(bytes.to_vec().into()), Vec::new());
    input.metadata.extend(description.map(|text| ("encryptiondata".to_owned(), text.to_owned())));
    with_opener(key, |opener| decrypt(input, opener))?.write(&mut plain, 1)?;
    Ok(plain)
}

/// The key that a Parquet file's key metadata stands for.
pub fn key_from_material(metadata: &[u8], key: &Key) -> Result<Key> {
    with_opener(key, |opener| opener.retriever().key(metadata))
}

/// A keyring that takes the key file at `path` to hold `contents`, and so does not open it.
pub fn keyring_with_file(path: &str, contents: &[u8]) -> Keyring {
    let fetched = [(format!("document:file:{path}"), Key::secret(contents))].into();
    Keyring { fetched, ..Keyring::default() }
}

/// The server's reply to a request's body, unless it refuses.
pub fn reply(policy: Policy, body: &[u8]) -> Option<Vec<u8>> {
    Function::new(policy).ok()?.call(body, true, &mut Audit::default()).ok()
}
