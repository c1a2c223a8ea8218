//! The batched ciphers against other implementations. NIST's vectors are in `tests/rules`.

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use arrowmask_cipher::{Aead, Fpe, Hmac, Permutation, Ranks, Standard, Tweaks};
use arrowmask_cipher::{Cells, Direction};
use aws_lc_rs::aead::{AES_128_GCM, AES_192_GCM, AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use fastrand::Rng;
use fpe::ff1::{FF1, FlexibleNumeralString};

fn bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

fn cells(rng: &mut Rng, count: usize, longest: usize) -> Cells {
    (0..count)
        .map(|_| {
            let length = rng.usize(..=longest);
            bytes(rng, length)
        })
        .collect()
}

fn oracle_ff1(key: &[u8], radix: u32, tweak: &[u8], numerals: &[u16]) -> Vec<u16> {
    let input = FlexibleNumeralString::from(numerals.to_vec());
    let output = match key.len() {
        16 => FF1::<aes::Aes128>::new(key, radix).unwrap().encrypt(tweak, &input),
        24 => FF1::<aes::Aes192>::new(key, radix).unwrap().encrypt(tweak, &input),
        _ => FF1::<aes::Aes256>::new(key, radix).unwrap().encrypt(tweak, &input),
    };
    output.unwrap().into()
}

#[test]
fn ff1_agrees_with_the_fpe_crate() {
    let mut rng = Rng::with_seed(1);
    for radix in [2, 3, 10, 26, 36, 62, 255, 256, 257, 1000, 23_170, 65_535, 65_536] {
        let key = bytes(&mut rng, 16 + 8 * (radix as usize % 3));
        let cipher = Fpe::new(Standard::Ff1, &key, radix).unwrap();
        for length in (*cipher.lengths().start()..70).chain([127, 128, 129, 191, 192, 193, 600]) {
            let count = if length % 10 == 0 && length < 70 { 300 } else { 3 };
            let tweaks = cells(&mut rng, count, 40);
            let clear: Vec<u16> = (0..count * length).map(|_| rng.u32(..radix) as u16).collect();
            let mut numerals = clear.clone();
            cipher.apply(Direction::Mask, &mut numerals, length, Tweaks::Each(&tweaks)).unwrap();
            for ((value, masked), tweak) in
                clear.chunks(length).zip(numerals.chunks(length)).zip(tweaks.iter())
            {
                assert_eq!(
                    masked,
                    oracle_ff1(&key, radix, tweak, value),
                    "radix {radix}, length {length}"
                );
            }
            if radix <= 256 {
                let narrow = |wide: &[u16]| wide.iter().map(|&n| n as u8).collect::<Vec<u8>>();
                let mut bytes = narrow(&clear);
                cipher.apply(Direction::Mask, &mut bytes, length, Tweaks::Each(&tweaks)).unwrap();
                assert_eq!(bytes, narrow(&numerals), "radix {radix}, length {length}");
            }
            cipher.apply(Direction::Unmask, &mut numerals, length, Tweaks::Each(&tweaks)).unwrap();
            assert_eq!(numerals, clear);
        }
    }
}

#[test]
fn bad_arguments_are_errors() {
    let cipher = Fpe::new(Standard::Ff3, &[0; 16], 10).unwrap();
    let apply = |numerals: &mut [u16], length, tweak| {
        cipher.apply(Direction::Mask, numerals, length, Tweaks::Shared(tweak))
    };
    assert!(apply(&mut [0; 56], 56, &[0; 7]).is_ok());
    assert!(apply(&mut [0; 57], 57, &[0; 7]).is_err());
    assert!(apply(&mut [0; 5], 5, &[0; 7]).is_err());
    assert!(apply(&mut [0; 7], 6, &[0; 7]).is_err());
    assert!(apply(&mut [10; 6], 6, &[0; 7]).is_err());
    assert!(apply(&mut [0; 6], 6, &[0; 6]).is_err());
    let wide = Fpe::new(Standard::Ff1, &[0; 16], 257).unwrap();
    assert!(wide.apply(Direction::Mask, &mut [0u8; 6], 6, Tweaks::Shared(&[])).is_err());
    assert!(Fpe::new(Standard::Ff1, &[0; 15], 10).is_err());
    assert!(Fpe::new(Standard::Ff1, &[0; 16], 1).is_err());
}

#[test]
fn a_permutation_is_cycle_walked_ff1_on_bits() {
    let mut rng = Rng::with_seed(2);
    let key = bytes(&mut rng, 32);
    let permutation = Permutation::new(Standard::Ff1, &key, &[0; 32]).unwrap();
    let (mut ranks, mut tweaks) = (Ranks::default(), Vec::new());
    for bits in (15..128).cycle().take(600) {
        let size = rng.u128(1 << bits..=u128::MAX >> (127 - bits));
        ranks.push(rng.u128(..size), size);
        tweaks.push(rng.u128(..).to_le_bytes());
    }
    let clear = ranks.values.clone();
    permutation.apply(Direction::Mask, &mut ranks, &tweaks);
    for (index, (&size, tweak)) in ranks.sizes.iter().zip(&tweaks).enumerate() {
        let width = ((size - 1).ilog2() + 1).max(20);
        let step = |value: u128| {
            let bits: Vec<u16> = (0..width).rev().map(|bit| (value >> bit) as u16 & 1).collect();
            oracle_ff1(&key, 2, tweak, &bits)
                .into_iter()
                .fold(0, |sum, bit| sum << 1 | u128::from(bit))
        };
        let expected = std::iter::successors(Some(step(clear[index])), |&value| Some(step(value)))
            .find(|&value| value < size);
        assert_eq!(Some(ranks.values[index]), expected);
    }
    permutation.apply(Direction::Unmask, &mut ranks, &tweaks);
    assert_eq!(ranks.values, clear);
}

#[test]
fn walks_by_table_agree_with_walks_of_one_value() {
    let mut rng = Rng::with_seed(5);
    for standard in [Standard::Ff1, Standard::Ff3] {
        for (size, count) in [(1025, 4), (10_000, 30), (1 << 17, 300)] {
            for direction in [Direction::Mask, Direction::Unmask] {
                let tweak = rng.u128(..).to_le_bytes();
                let images = |values: &[u128]| {
                    let permutation = Permutation::new(standard, &[1; 32], &[0; 32]).unwrap();
                    let mut ranks =
                        Ranks { values: values.to_vec(), sizes: vec![size; values.len()] };
                    permutation.apply(direction, &mut ranks, &vec![tweak; values.len()]);
                    ranks.values
                };
                let values: Vec<u128> = (0..count).map(|_| rng.u128(..size)).collect();
                assert_eq!(images(&values), values.chunks(1).flat_map(images).collect::<Vec<_>>());
            }
        }
    }
}

#[test]
fn hmac_agrees_with_aws_lc() {
    let mut rng = Rng::with_seed(6);
    let messages: Cells = (0..200).map(|length| bytes(&mut rng, length)).collect();
    let oracle = hmac::Key::new(hmac::HMAC_SHA256, &[9; 32]);
    for (tag, message) in Hmac::new(&[9; 32]).tags(&messages).iter().zip(messages.iter()) {
        assert_eq!(tag, hmac::sign(&oracle, message).as_ref());
    }
}

#[test]
fn gcm_agrees_with_aws_lc() {
    let mut rng = Rng::with_seed(3);
    for algorithm in [&AES_128_GCM, &AES_192_GCM, &AES_256_GCM] {
        let key = bytes(&mut rng, algorithm.key_len());
        let (plain, associated) = (cells(&mut rng, 500, 200), cells(&mut rng, 500, 40));
        let sealed = Aead::gcm(&[], &key).unwrap().seal(&plain, Some(&associated)).unwrap();
        let oracle = LessSafeKey::new(UnboundKey::new(algorithm, &key).unwrap());
        for (index, cell) in sealed.iter().enumerate() {
            let (nonce, mut body) =
                (Nonce::try_assume_unique_for_key(&cell[..12]).unwrap(), cell[12..].to_vec());
            assert_eq!(
                oracle.open_in_place(nonce, Aad::from(associated.get(index)), &mut body).unwrap(),
                plain.get(index)
            );
        }
    }
}

#[test]
fn siv_agrees_with_the_aes_siv_crate() {
    let mut rng = Rng::with_seed(4);
    let key = bytes(&mut rng, 64);
    let (plain, associated) = (cells(&mut rng, 500, 100), cells(&mut rng, 500, 40));
    let sealed = Aead::siv(&[], &key).unwrap().seal(&plain, Some(&associated)).unwrap();
    let mut oracle = Aes256Siv::new_from_slice(&key).unwrap();
    for (index, cell) in sealed.iter().enumerate() {
        assert_eq!(cell, oracle.encrypt([associated.get(index)], plain.get(index)).unwrap());
    }
}

#[test]
fn a_cell_with_any_byte_changed_or_cut_off_does_not_open() {
    let plain = Cells::from_iter(["a value of more than one block"]);
    for aead in [Aead::gcm(&[], &[1; 32]), Aead::xaes(&[1], &[1; 32]), Aead::siv(&[2], &[1; 64])] {
        let aead = aead.unwrap();
        let cell = aead.seal(&plain, None).unwrap().get(0).to_vec();
        let mut damaged = Cells::from_iter([&cell]);
        for at in 0..cell.len() {
            damaged.push(&cell[..at]);
            damaged.push(&[&cell[..at], &[cell[at] ^ 1], &cell[at + 1..]].concat());
        }
        let (opened, genuine) = aead.open(&damaged, None).unwrap();
        assert_eq!((opened.get(0), genuine[0]), (plain.get(0), true));
        assert!(!genuine[1..].contains(&true));
        assert!(opened.iter().skip(1).flatten().all(|&byte| byte == 0));
    }
}
