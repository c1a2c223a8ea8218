//! `aes`: authenticated encryption of a whole value.

mod tink;

use super::{Action, Batch, Setup};
use crate::{Cells, Error, Result};
use arrowmask_cipher::{Aead, Direction};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Own,
    Spark,
    Tink,
}

pub struct Aes {
    /// It encrypts, and is the first to try decrypting.
    pub(crate) aead: Aead,
    /// The keyset's other keys, which only decrypt.
    retired: Vec<Aead>,
    /// The associated data of every cell, where there is no context.
    aad: Option<String>,
    /// Whether `true` is padded to the length of `false`. With `None`, booleans are refused.
    pub pad_booleans: Option<bool>,
    /// Whether a plaintext starts with its type. Other software's formats have no room for that.
    pub typed: bool,
    /// The type to unmask to, where no stamp says.
    pub type_name: Option<String>,
}

pub(super) fn build(setup: &mut Setup) -> Result<Action> {
    let format = setup.options.choice(
        "format",
        &[("arrowmask", Format::Own), ("spark", Format::Spark), ("tink", Format::Tink)],
    )?;
    let mut deterministic = setup.options.flag("deterministic")?;
    let type_name = setup.options.text("type")?.map(str::to_owned);
    let aad = Some(setup.options.or("aad", "", "text", |aad| aad.as_str())?.to_owned())
        .filter(|aad| !aad.is_empty());
    let keyset = setup.options.text("keyset")?;
    let pad_booleans = setup.options.get("pad_booleans", "true or false", |pad| pad.as_bool())?;
    setup.options.resolved.retain(|name, _| !matches!(*name, "type" | "keyset" | "pad_booleans"));
    setup.allow_context()?;
    let scope = setup.options.scope()?;
    if format != Format::Own && !scope.is_empty() {
        return Err(Error::policy(
            "this format uses the key as given, so \"scope\" would do nothing; set scope = \"\" on the rule",
        ));
    }
    if aad.is_some() && setup.context.is_some() {
        return Err(Error::policy(
            "\"aad\" and \"context\" both give the associated data; use one",
        ));
    }
    let mut retired = Vec::new();
    let aead = match (format, deterministic, keyset) {
        (Format::Tink, ..) if setup.keys.is_stand_in => {
            Aead::gcm(&[], setup.key()?.expose_secret())?
        }
        (Format::Tink, _, Some(reference)) => {
            let keyset = tink::Keyset::parse(setup.keys.document(reference)?.expose_secret())
                .map_err(|error| error.in_file(reference))?;
            if deterministic && !keyset.deterministic {
                return Err(Error::policy("deterministic = true needs a keyset of AES-SIV keys"));
            }
            (deterministic, retired) = (keyset.deterministic, keyset.others);
            keyset.primary
        }
        (_, _, Some(_)) => return Err(Error::policy("\"keyset\" goes with format = \"tink\"")),
        (Format::Own, false, _) => Aead::xaes(&[1], &*setup.key()?.subkey::<32>(&["xaes", scope]))?,
        (Format::Own, true, _) => Aead::siv(&[2], &*setup.key()?.subkey::<64>(&["siv", scope]))?,
        (Format::Tink, false, _) if setup.key()?.expose_secret().len() == 24 => {
            return Err(Error::key(
                "Tink and BigQuery take AES-GCM keys of 16 or 32 bytes, not 24",
            ));
        }
        (Format::Spark | Format::Tink, false, _) => Aead::gcm(&[], setup.key()?.expose_secret())?,
        (Format::Tink, true, _) => Aead::siv(&[], setup.key()?.expose_secret())?,
        (Format::Spark, true, _) => {
            return Err(Error::policy("format = \"spark\" cannot be deterministic"));
        }
    };
    setup.properties.deterministic = deterministic;
    // Elsewhere padding would change a result, or what other software decrypts.
    let pad_booleans = pad_booleans.or((format == Format::Own && !deterministic).then_some(true));
    Ok(Action::Encrypt(Box::new(Aes {
        aead,
        retired,
        aad,
        pad_booleans,
        typed: format == Format::Own,
        type_name,
    })))
}

impl Aes {
    /// Whether opening a cell takes more than the key.
    pub fn has_aad(&self) -> bool {
        self.aad.is_some()
    }

    /// Turns plaintexts into cells, or cells into plaintexts.
    pub fn apply(&self, direction: Direction, batch: &mut Batch) -> Result<()> {
        let constant: Option<Cells> =
            self.aad.as_ref().map(|aad| std::iter::repeat_n(aad, batch.cells.len()).collect());
        let associated = constant.as_ref().or(batch.contexts.as_ref());
        if direction == Direction::Mask {
            batch.cells = self.aead.seal(&batch.cells, associated)?;
            return Ok(());
        }
        let (mut plain, mut genuine) = self.aead.open(&batch.cells, associated)?;
        for older in &self.retired {
            if genuine.contains(&false) {
                let (other, opened) = older.open(&batch.cells, associated)?;
                plain = (0..plain.len())
                    .map(|index| if opened[index] { other.get(index) } else { plain.get(index) })
                    .collect();
                genuine.iter_mut().zip(opened).for_each(|(genuine, opened)| *genuine |= opened);
            }
        }
        batch.cells = plain;
        for index in (0..genuine.len()).filter(|&index| !genuine[index]) {
            batch.faults.add(
                index,
                "the cell does not decrypt: the key, options or context differ, or it is damaged",
            );
        }
        Ok(())
    }
}
