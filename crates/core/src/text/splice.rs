//! Masks text without re-encoding it: results go between the bytes around their values.

use arrowmask_cipher::cells::append;

use super::{Kind, Piece, Values};
use crate::Result;

/// The masked form of a piece that was scanned for [`Changes`](super::Detail::Changes), once its
/// binder has been checked.
pub fn splice(piece: &Piece) -> Result<Vec<u8>> {
    let values = Values::of(piece, false)?;
    let mut masked = values.mask(&piece.inputs, |field| piece.fields()[field].text_leaf())?;
    let input = &piece.bytes;
    let (mut output, mut copied) = (Vec::with_capacity(input.len() + input.len() / 16), 0);
    for token in &piece.tokens {
        let value = match token.kind {
            Kind::Removed => None,
            Kind::RecordEnd => continue,
            _ => match masked.next(token.field.index()) {
                // It was wanted only as a context.
                None => continue,
                value => value,
            },
        };
        append::<32>(&mut output, input, copied..token.span().start);
        copied = token.span().end;
        if let Some(value) = value {
            piece.syntax.write(token, input, value, &mut output);
        }
    }
    output.extend_from_slice(&input[copied..]);
    Ok(output)
}
