//! Unit vectors at a byte for each dimension: a quarter of the memory, and of the time to scan it.

use crate::model::math::{LANES, vectorized};

/// As many documents as it takes to place their centre.
const CENTRE_SAMPLE: usize = 4096;
/// Nearer to the centre than this, a document's direction would be mostly rounding.
const MIN_DISTANCE: f32 = 0.2;

/// The stored form of a vector: its scale as a little-endian `f32`, then a signed byte for each dimension.
pub(crate) fn encode(vector: &[f32]) -> Vec<u8> {
    let scale = vector.iter().fold(f32::MIN_POSITIVE, |max, x| max.max(x.abs())) / 127.0;
    scale.to_le_bytes().into_iter().chain(vector.iter().map(|x| (x / scale).round() as i8 as u8)).collect()
}

pub(crate) fn normalise(vector: &mut [f32]) {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
}

/// A place for each document's vector.
#[derive(Default)]
pub(crate) struct Vectors {
    dimensions: usize,
    scales: Vec<Option<f32>>,
    values: Vec<u8>,
}

impl Vectors {
    pub(crate) fn new(documents: usize, dimensions: usize) -> Self {
        Self { dimensions, scales: vec![None; documents], values: vec![0; documents * dimensions] }
    }

    /// False if the bytes are no vector of this model.
    pub(crate) fn set(&mut self, document: usize, encoded: &[u8]) -> bool {
        let Some((scale, values)) = encoded.split_first_chunk() else { return false };
        let scale = f32::from_le_bytes(*scale);
        let valid = values.len() == self.dimensions && (0.0..=1.0).contains(&scale);
        if valid {
            self.scales[document] = Some(scale);
            self.values[document * self.dimensions..][..self.dimensions].copy_from_slice(values);
        }
        valid
    }

    pub(crate) fn has(&self, document: usize) -> bool {
        matches!(self.scales.get(document), Some(Some(_)))
    }

    /// Makes room for documents that were added.
    pub(crate) fn grow(&mut self, documents: usize) {
        self.scales.resize(documents, None);
        self.values.resize(documents * self.dimensions, 0);
    }

    /// Keeps only these documents, numbered anew in their order.
    pub(crate) fn keep(&mut self, documents: &[usize]) {
        for (to, &from) in documents.iter().enumerate() {
            self.scales[to] = self.scales[from];
            self.values
                .copy_within(from * self.dimensions..(from + 1) * self.dimensions, to * self.dimensions);
        }
        self.grow(documents.len());
        self.values.shrink_to_fit();
    }

    #[inline(always)]
    fn get(&self, document: usize) -> Option<(f32, &[u8])> {
        Some(((*self.scales.get(document)?)?, &self.values[document * self.dimensions..][..self.dimensions]))
    }
}

/// How near the query is to each of the listed documents, as seen from the centre of these documents.
///
/// What they all share, such as a style or a prefix, tells none of them apart. Left in, it brings the
/// blandest document near to every query.
pub(crate) fn cosines(query: &[f32], parts: &[(&Vectors, &[usize])]) -> Vec<Option<f32>> {
    let count = parts.iter().map(|(_, documents)| documents.len()).sum();
    let mut cosines = Vec::with_capacity(count);
    vectorized(
        #[inline(always)]
        || {
            let centre = centre(parts, count / CENTRE_SAMPLE + 1, query.len());
            let with_centre = |other: &[f32]| other.iter().zip(&centre).map(|(x, y)| x * y).sum::<f32>();
            let (query_centre, centre_centre) = (with_centre(query), with_centre(&centre));
            for &(vectors, documents) in parts {
                for &document in documents {
                    let Some((scale, values)) = vectors.get(document) else {
                        cosines.push(None);
                        continue;
                    };
                    let squared = 1.0 - 2.0 * scale * dot(&centre, values) + centre_centre;
                    let distance = squared.max(MIN_DISTANCE * MIN_DISTANCE).sqrt();
                    cosines.push(Some((scale * dot(query, values) - query_centre) / distance));
                }
            }
        },
    );
    cosines
}

#[inline(always)]
fn centre(parts: &[(&Vectors, &[usize])], step: usize, dimensions: usize) -> Vec<f32> {
    let (mut sum, mut count) = (vec![0.0; dimensions], 0.0f32);
    for &(vectors, documents) in parts {
        for &document in documents.iter().step_by(step) {
            if let Some((scale, values)) = vectors.get(document) {
                for (sum, &value) in sum.iter_mut().zip(values) {
                    *sum += scale * f32::from(value as i8);
                }
                count += 1.0;
            }
        }
    }
    sum.iter().map(|sum| sum / count.max(1.0)).collect()
}

#[inline(always)]
fn dot(query: &[f32], values: &[u8]) -> f32 {
    let ((query, query_rest), (values, rest)) = (query.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (query, values) in query.iter().zip(values) {
        for lane in 0..LANES {
            sums[lane] += query[lane] * f32::from(values[lane] as i8);
        }
    }
    let rest = query_rest.iter().zip(rest).map(|(x, &value)| x * f32::from(value as i8));
    sums.into_iter().chain(rest).sum()
}
