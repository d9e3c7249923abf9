//! From an offset in bytecode to its line. Some instructions have none.

/// The table is pairs of bytes: a length, and a change of line that is -128 for none.
pub(super) fn of_3_10(table: &[u8], mut line: i32, offset: usize) -> Option<u32> {
    let mut end = 0;
    for pair in table.chunks_exact(2) {
        let change = Some(pair[1].cast_signed()).filter(|&it| it != i8::MIN);
        end += usize::from(pair[0]);
        line = line.wrapping_add(change.unwrap_or(0).into());
        if offset < end {
            return change.and(line.try_into().ok());
        }
    }
    None
}

/// From 3.11, only an entry's first byte has its top bit set. That byte also has the entry's form
/// in four bits, and one less than its count of two-byte units in three.
pub(super) fn of(table: &[u8], mut line: i32, offset: usize) -> Option<u32> {
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let change = match entry[0] >> 3 & 15 {
            15 => None,
            13 | 14 => Some(signed_number(&entry[1..])),
            form @ 10..=12 => Some(i32::from(form) - 10),
            _ => Some(0),
        };
        end += 2 * usize::from((entry[0] & 7) + 1);
        line = line.wrapping_add(change.unwrap_or(0));
        if offset < end {
            return change.and(line.try_into().ok());
        }
    }
    None
}

/// Six bits in a byte, the lowest first, with the seventh set if more follow. The lowest bit of all
/// is the sign.
fn signed_number(bytes: &[u8]) -> i32 {
    let last = bytes.iter().position(|it| it & 64 == 0);
    let digits = &bytes[..last.map_or(0, |it| it + 1)];
    let number = (digits.iter()).rfold(0, |all, &it| all << 6 | u32::from(it & 63));
    let size = (number >> 1).cast_signed();
    if number & 1 == 0 { size } else { -size }
}
