//! Parquet's mix of runs and packed bits, which holds dictionary codes and definition levels.

/// Eight packed values take at most 32 bytes, and each is read as the 8 bytes that it begins in.
const GROUP_BYTES: usize = 40;

/// `count` values of `width` bits, or `None` if `bytes` do not hold them.
pub fn decode(bytes: &[u8], width: u8, count: usize) -> Option<Vec<u32>> {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                0 => Some(vec![0; count]),
                $($width => decode_width::<$width>(bytes, count),)*
                _ => None,
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

fn decode_width<const WIDTH: usize>(mut bytes: &[u8], count: usize) -> Option<Vec<u32>> {
    let mut values = Vec::with_capacity(count + 8);
    while values.len() < count {
        let header = varint(&mut bytes)?;
        let length = usize::try_from(header >> 1).ok()?;
        let missing = count - values.len();
        if header & 1 == 0 {
            let stored = bytes.split_off(..WIDTH.div_ceil(8))?;
            let value = stored.iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte));
            values.resize(values.len() + length.min(missing), value);
            continue;
        }
        // Some writers leave out the padding of the last group.
        let wanted = length.saturating_mul(8).min(missing);
        if bytes.len() < (wanted * WIDTH).div_ceil(8) {
            return None;
        }
        for _ in 0..wanted.div_ceil(8) {
            values.extend_from_slice(&match bytes.first_chunk() {
                Some(group) => unpack::<WIDTH>(group),
                None => unpack::<WIDTH>(&padded(bytes)),
            });
            bytes = bytes.get(WIDTH..).unwrap_or_default();
        }
    }
    values.truncate(count);
    Some(values)
}

#[inline(always)]
fn unpack<const WIDTH: usize>(group: &[u8; GROUP_BYTES]) -> [u32; 8] {
    let mut values = [0; 8];
    for (position, value) in values.iter_mut().enumerate() {
        let bit = position * WIDTH;
        let word = group[bit / 8..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        *value = (word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32;
    }
    values
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; GROUP_BYTES] {
    std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn every_width_unpacks() {
        for width in 1..=32_usize {
            let values: Vec<u32> =
                (1..=100_u32).map(|it| it.wrapping_mul(0x9E37_79B9) >> (32 - width)).collect();
            let mut bytes = vec![0; 1 + (values.len() * width).div_ceil(8)];
            bytes[0] = 13 << 1 | 1;
            for bit in 0..values.len() * width {
                bytes[1 + bit / 8] |=
                    ((values[bit / width] >> (bit % width) & 1) as u8) << (bit % 8);
            }
            assert_eq!(decode(&bytes, width as u8, 100), Some(values));
            assert_eq!(decode(&bytes[..bytes.len() - 1], width as u8, 100), None);
        }
    }

    #[test]
    fn runs_repeat_a_value_and_must_cover_the_count() {
        let bytes = [3 << 1, 0x01, 0x01, 2 << 1, 0x07, 0x00];
        assert_eq!(decode(&bytes, 9, 5), Some(vec![257, 257, 257, 7, 7]));
        assert_eq!(decode(&bytes, 9, 6), None);
    }
}
