//! Checks JSON and finds where its values end, without decoding any.
//!
//! The JSON libraries skip a raw value with no bound on its depth, and stop at every escape in a string,
//! which is most of what relaying a conversation costs. Each function here takes the offset at which
//! something starts and returns the offset just past it.

use std::ops::Range;

use wide::u8x16;

use super::{MAX_DEPTH, Malformed};

/// [`Malformed`], small enough to return in registers.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    Syntax(u32),
    TooDeep,
    TooWide,
}

impl From<Fault> for Malformed {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Syntax(at) => Self::Syntax(at as usize),
            Fault::TooDeep => Self::TooDeep,
            Fault::TooWide => Self::TooWide,
        }
    }
}

pub(super) type Scan = Result<usize, Fault>;

#[cold]
pub(super) fn syntax(at: usize) -> Fault {
    Fault::Syntax(u32::try_from(at).unwrap_or(u32::MAX))
}

#[inline(always)]
pub(super) fn space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// Checks that only white space is left.
pub(super) fn finish(bytes: &[u8], at: usize) -> Result<(), Fault> {
    let at = space(bytes, at);
    if at == bytes.len() { Ok(()) } else { Err(syntax(at)) }
}

/// Passes a value that lies inside `depth` containers.
#[inline(always)]
pub(super) fn value(bytes: &[u8], at: usize, depth: usize) -> Scan {
    let word =
        |word: &[u8]| if bytes[at..].starts_with(word) { Ok(at + word.len()) } else { Err(syntax(at)) };
    match bytes.get(at) {
        Some(b'"') => string(bytes, at),
        Some(b'{' | b'[') => container(bytes, at, depth + 1),
        Some(b't') => word(b"true"),
        Some(b'f') => word(b"false"),
        Some(b'n') => word(b"null"),
        _ => number(bytes, at),
    }
}

fn container(bytes: &[u8], at: usize, depth: usize) -> Scan {
    if depth > MAX_DEPTH {
        Err(Fault::TooDeep)
    } else if bytes[at] == b'{' {
        members(bytes, at, |_, start| value(bytes, start, depth))
    } else {
        elements(bytes, at, |start| value(bytes, start, depth))
    }
}

/// Passes an object. `each` gets a member's quoted key and the start of its value, and passes the value.
#[inline(always)]
pub(super) fn members(bytes: &[u8], at: usize, mut each: impl FnMut(Range<usize>, usize) -> Scan) -> Scan {
    separated(bytes, at, b'}', |key| {
        if bytes.get(key) != Some(&b'"') {
            return Err(syntax(key));
        }
        let key_end = string(bytes, key)?;
        let colon = space(bytes, key_end);
        if bytes.get(colon) != Some(&b':') {
            return Err(syntax(colon));
        }
        each(key..key_end, space(bytes, colon + 1))
    })
}

/// Passes an array. `each` passes one element.
#[inline(always)]
pub(super) fn elements(bytes: &[u8], at: usize, each: impl FnMut(usize) -> Scan) -> Scan {
    separated(bytes, at, b']', each)
}

#[inline(always)]
fn separated(bytes: &[u8], open: usize, close: u8, mut each: impl FnMut(usize) -> Scan) -> Scan {
    let mut at = space(bytes, open + 1);
    if bytes.get(at) == Some(&close) {
        return Ok(at + 1);
    }
    loop {
        at = space(bytes, each(at)?);
        match bytes.get(at) {
            Some(b',') => at = space(bytes, at + 1),
            Some(&byte) if byte == close => return Ok(at + 1),
            _ => return Err(syntax(at)),
        }
    }
}

#[inline]
fn number(bytes: &[u8], mut at: usize) -> Scan {
    let digits = |from: usize| {
        let mut to = from;
        while bytes.get(to).is_some_and(u8::is_ascii_digit) {
            to += 1;
        }
        if to > from { Ok(to) } else { Err(syntax(from)) }
    };
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[inline(always)]
fn string(bytes: &[u8], quote: usize) -> Scan {
    let at = quote + 1;
    // Keys and most values end within one vector, with nothing escaped.
    if let Some(head) = bytes[at..].first_chunk::<16>() {
        let head = u8x16::from_array(*head);
        let stops = equal(head, b'"') | equal(head, b'\\') | control(head);
        let stop = at + (stops.to_bitmask() | 1 << 16).trailing_zeros() as usize;
        if bytes.get(stop) == Some(&b'"') {
            return Ok(stop + 1);
        }
    }
    long_string(bytes, at)
}

/// Takes a string 64 bytes at a time, with one bit in a mask for each byte.
fn long_string(bytes: &[u8], mut at: usize) -> Scan {
    let mut first_is_escaped = 0;
    loop {
        let block = Block::new(&bytes[at..]);
        let quotes = block.mask(|lane| equal(lane, b'"'));
        let backslashes = block.mask(|lane| equal(lane, b'\\'));

        // In a run of backslashes, every second one is escaped by the one before.
        let mut escapes = backslashes & !first_is_escaped;
        while let doubled @ 1.. = escapes & escapes << 1 {
            escapes ^= 1 << doubled.trailing_zeros();
        }
        let escaped = escapes << 1 | first_is_escaped;
        first_is_escaped = escapes >> 63;

        let ends = quotes & !escaped | block.mask(control);
        let inside = ends.wrapping_sub(1) & !ends;
        if escaped & inside != 0 {
            let usual = quotes | backslashes | block.mask(|lane| equal(lane, b'n'));
            let mut unusual = escaped & inside & !usual;
            while unusual != 0 {
                escape(bytes, at + unusual.trailing_zeros() as usize)?;
                unusual &= unusual - 1;
            }
        }
        if ends != 0 {
            let end = at + ends.trailing_zeros() as usize;
            return if bytes.get(end) == Some(&b'"') { Ok(end + 1) } else { Err(syntax(end)) };
        }
        at += 64;
    }
}

/// Checks what follows a backslash.
fn escape(bytes: &[u8], at: usize) -> Result<(), Fault> {
    match &bytes[at..] {
        [b'/' | b'b' | b'f' | b'r' | b't', ..] => Ok(()),
        [b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => Ok(()),
        _ => Err(syntax(at)),
    }
}

struct Block([u8x16; 4]);

impl Block {
    /// Past the end of the input the block holds zeros, which end a string as any control character does.
    #[inline(always)]
    fn new(bytes: &[u8]) -> Self {
        let lanes = |block: &[u8; 64]| {
            let (lanes, _) = block.as_chunks::<16>();
            Self(std::array::from_fn(|lane| u8x16::from_array(lanes[lane])))
        };
        bytes.first_chunk().map_or_else(
            || {
                let mut padded = [0; 64];
                padded[..bytes.len()].copy_from_slice(bytes);
                lanes(&padded)
            },
            lanes,
        )
    }

    #[inline(always)]
    fn mask(&self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        let bits = |lane: usize| u64::from(test(self.0[lane]).to_bitmask()) << (16 * lane);
        bits(0) | bits(1) | bits(2) | bits(3)
    }
}

#[inline(always)]
fn equal(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).simd_eq(lane)
}
