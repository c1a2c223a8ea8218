//! `hash`: a keyed digest. Without the key, not even a short value can be guessed from it.

use super::{AcceptedTypes, Action, Batch, Replace, Reversal, Setup, replace};
use crate::{Cells, Result};
use arrowmask_cipher::cells::{append, to_hex};
use arrowmask_cipher::{Direction, Hmac};

pub(super) fn build(setup: &mut Setup) -> Result<Action> {
    let length = setup.options.or("length", 64, "a number of digits from 8 to 64", |length| {
        length.as_u64().filter(|length| (8..=64).contains(length))
    })?;
    setup.allow_context()?;
    let key = setup.key()?.subkey::<32>(&["hash", setup.options.scope()?]);
    replace(Hash { mac: Hmac::new(&key), length: length as usize })
}

struct Hash {
    mac: Hmac,
    length: usize,
}

impl Replace for Hash {
    fn reversal(&self) -> Reversal {
        Reversal::Never
    }

    fn accepts(&self) -> AcceptedTypes<'_> {
        AcceptedTypes::AnythingAsText
    }

    fn text(&self, _: Direction, batch: &mut Batch) -> Result<()> {
        let (cells, contexts) = (&batch.cells, batch.contexts.as_ref());
        let mut messages = Cells::with_capacity(cells.len(), cells.bytes.len() + 16 * cells.len());
        for index in 0..cells.len() {
            let length = contexts.map_or(0, |contexts| contexts.range(index).len());
            messages.bytes.extend_from_slice(&(length as u32).to_be_bytes());
            contexts.into_iter().chain([cells]).for_each(|part| messages.append_from(part, index));
            messages.finish_cell();
        }
        let mut digests = Cells::with_capacity(cells.len(), self.length * cells.len() + 64);
        for (tag, cell) in self.mac.tags(&messages).iter().zip(cells.ranges()) {
            let length = if cell.is_empty() { 0 } else { self.length };
            append::<64>(&mut digests.bytes, to_hex(tag).as_flattened(), 0..length);
            digests.finish_cell();
        }
        batch.cells = digests;
        Ok(())
    }
}
