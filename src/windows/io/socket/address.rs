//! `sockaddr_in` and `sockaddr_in6`.

use std::net::{IpAddr, SocketAddr};

pub const IPV4: i32 = 2;
pub const IPV6: i32 = 23;

pub fn encode_address(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (IPV4, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (IPV6, [&[0; 4][..], &ip.octets(), &[0; 4]].concat()),
    };
    [&(family as u16).to_le_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}

pub fn decode_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (&[family_low, family_high, port @ ..], rest) = bytes.split_first_chunk::<4>()?;
    let ip = match u16::from_le_bytes([family_low, family_high]).into() {
        IPV4 => IpAddr::from(*rest.first_chunk::<4>()?),
        IPV6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(port)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_address_survives_a_round_trip(ip: IpAddr, port: u16) {
            prop_assert_eq!(decode_address(&encode_address((ip, port).into())), Some((ip, port).into()));
        }
    }
}
