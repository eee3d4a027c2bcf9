//! Reads a safetensors file one tensor at a time, so that it is never in memory twice.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use ring::digest;
use serde::Deserialize;
use serde_json::{Map, Value};

const MAX_HEADER_BYTES: u64 = 16 << 20;
const PIECE_BYTES: usize = 256 << 10;

pub(super) struct Weights<'a> {
    file: File,
    header: Map<String, Value>,
    data_start: u64,
    data_len: u64,
    read: &'a mut digest::Context,
}

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

impl<'a> Weights<'a> {
    /// Every tensor that is read is added to `read`.
    pub(super) fn open(path: &Path, read: &'a mut digest::Context) -> Result<Self> {
        let mut file = File::open(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        ensure!(length <= MAX_HEADER_BYTES, "it is not a safetensors file");
        let mut header = vec![0; length as usize];
        file.read_exact(&mut header)?;
        let data_len = file.metadata()?.len().saturating_sub(8 + length);
        Ok(Self { file, header: serde_json::from_slice(&header)?, data_start: 8 + length, data_len, read })
    }

    pub(super) fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let entry = self.header.get(name).or_else(|| self.header.get(&format!("bert.{name}")));
        let entry = Entry::deserialize(entry.with_context(|| format!("{name} is missing"))?)?;
        ensure!(entry.shape == shape, "{name} has the shape {:?}, not {shape:?}", entry.shape);
        let width = match &*entry.dtype {
            "F32" => 4,
            "F16" | "BF16" => 2,
            other => bail!("{name} holds {other}, which is not supported"),
        };
        let (start, end) = entry.data_offsets;
        let size = shape.iter().try_fold(width, |size: u64, &side| size.checked_mul(side as u64));
        let whole = start <= end && end <= self.data_len && size == Some(end - start);
        ensure!(whole, "{name} is cut short");

        self.file.seek(SeekFrom::Start(self.data_start + start))?;
        let mut values = Vec::with_capacity(shape.iter().product());
        let mut left = (end - start) as usize;
        let mut piece = vec![0; left.min(PIECE_BYTES)];
        while left > 0 {
            let piece = &mut piece[..left.min(PIECE_BYTES)];
            self.file.read_exact(piece)?;
            self.read.update(piece);
            left -= piece.len();
            let halves = piece.as_chunks().0.iter().map(|&bytes| u32::from(u16::from_le_bytes(bytes)));
            match &*entry.dtype {
                "F16" => values.extend(halves.map(from_half)),
                "BF16" => values.extend(halves.map(|bits| f32::from_bits(bits << 16))),
                _ => values.extend(piece.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))),
            }
        }
        ensure!(values.iter().all(|x| x.is_finite()), "{name} holds a value that is not a number");
        Ok(values)
    }
}

/// Moves the fields into place, and makes up for the difference between the exponents' biases.
fn from_half(bits: u32) -> f32 {
    f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * f32::from_bits((127 + 112) << 23)
}

#[test]
fn reads_half_precision() {
    assert_eq!(
        [0x3c00, 0xc100, 0x7bff, 0x0001, 0].map(from_half),
        [1.0, -2.5, 65504.0, 1.0 / 16_777_216.0, 0.0]
    );
}
