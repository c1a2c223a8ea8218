//! `ip`: IPv4 and IPv6 addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Checked, Format, Parsed, within_spaces};
use crate::rules::symbols::{Family, Symbol, Words};
use crate::rules::{Action, Reversal, Setup, replace};
use crate::{Cells, Result};
use arrowmask_cipher::{Direction, Ranks};

pub(in crate::rules) fn build(setup: &mut Setup) -> Result<Action> {
    replace(Checked::new(Addresses(Family::new("ip", setup)?), setup)?)
}

struct Addresses(Family);

impl Format for Addresses {
    type Value = IpAddr;

    /// IPv6 has many spellings, and comes out in the canonical one.
    fn reversal(&self) -> Reversal {
        Reversal::Respelt
    }

    fn parse(&self, text: &str, _: Option<&IpAddr>) -> Parsed<IpAddr> {
        text.trim_ascii().parse().map_or(Parsed::Malformed, Parsed::Valid)
    }

    fn permute(&self, direction: Direction, addresses: &mut [IpAddr], _: Option<&Cells>) {
        let (mut short, mut long) = (Ranks::with_capacity(addresses.len()), Words::default());
        for address in addresses.iter() {
            match address {
                IpAddr::V4(address) => short.push(address.to_bits().into(), 1 << 32),
                IpAddr::V6(address) => {
                    let groups =
                        address.segments().map(|group| Symbol::listed(group.into(), 1 << 16));
                    long.symbols.extend(groups);
                    long.finish_word(b"6", [], []);
                }
            }
        }
        let tweaks = vec![self.0.tweaks.tag(b"4"); short.values.len()];
        self.0.permutation.apply(direction, &mut short, &tweaks);
        long.permute(&self.0, direction);
        let (mut short, mut long) =
            (short.values.into_iter(), long.symbols.iter().map(|group| group.index() as u16));
        for address in addresses {
            *address = match address {
                IpAddr::V4(_) => {
                    Ipv4Addr::from_bits(short.next().unwrap_or_default() as u32).into()
                }
                IpAddr::V6(_) => {
                    Ipv6Addr::from([(); 8].map(|()| long.next().unwrap_or_default())).into()
                }
            };
        }
    }

    fn write(
        &self,
        address: &IpAddr,
        original: &str,
        output: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        within_spaces(original, output, |output| match address {
            IpAddr::V4(address) => {
                let mut spelling = itoa::Buffer::new();
                address
                    .octets()
                    .into_iter()
                    .for_each(|octet| output.extend(spelling.format(octet).bytes().chain([b'.'])));
                output.pop();
            }
            // The general way is slow, and is needed only where zeros may be left out.
            IpAddr::V6(address) if address.segments().contains(&0) => {
                output.extend(address.to_string().bytes())
            }
            IpAddr::V6(address) => {
                for group in address.segments() {
                    output.extend(
                        (0..=group.ilog2() / 4).rev().map(|place| {
                            b"0123456789abcdef"[usize::from(group >> (4 * place) & 15)]
                        }),
                    );
                    output.push(b':');
                }
                output.pop();
            }
        });
        Ok(())
    }
}
