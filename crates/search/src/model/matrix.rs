//! Matrix multiplication, with the right-hand side laid out beforehand.
//!
//! A general library rearranges both sides on every call, which for a short query costs more than the
//! arithmetic. Weights never change, so they are rearranged once, for the widest vectors that the CPU has.

use pulp::{Arch, Simd, WithSimd};

/// Rows of the left-hand side that stay in the cache while every panel passes over them.
const BLOCK_ROWS: usize = 96;
const CACHE_LINE: usize = 64;

/// A matrix cut into panels that are two vectors wide. Each panel is contiguous, row after row.
pub(super) struct Packed {
    arch: Arch,
    depth: usize,
    columns: usize,
    /// Where in `values` the first panel starts, on a cache line.
    start: usize,
    values: Vec<f32>,
}

impl Packed {
    /// `at(row, column)` gives each value of a matrix with `depth` rows.
    pub(super) fn new(depth: usize, columns: usize, at: impl Fn(usize, usize) -> f32) -> Self {
        Self::for_arch(Arch::new(), depth, columns, at)
    }

    fn for_arch(arch: Arch, depth: usize, columns: usize, at: impl Fn(usize, usize) -> f32) -> Self {
        let width = arch.dispatch(PanelWidth);
        let mut values = vec![0.0; depth * columns.next_multiple_of(width) + CACHE_LINE / 4];
        let start = values.as_ptr().addr().wrapping_neg() % CACHE_LINE / 4;
        let panels = values[start..].chunks_exact_mut(depth * width);
        for (first, panel) in (0..columns).step_by(width).zip(panels) {
            for (row, values) in panel.chunks_exact_mut(width).enumerate() {
                for (column, value) in (first..columns).zip(values) {
                    *value = at(row, column);
                }
            }
        }
        Self { arch, depth, columns, start, values }
    }

    /// Writes `left × self` to `out`. Each comes with the distance from one of its rows to the next.
    pub(super) fn multiply(&self, rows: usize, left: (&[f32], usize), out: (&mut [f32], usize)) {
        self.arch.dispatch(Product { right: self, rows, left, out });
    }
}

struct PanelWidth;

impl WithSimd for PanelWidth {
    type Output = usize;

    fn with_simd<S: Simd>(self, _: S) -> usize {
        2 * S::F32_LANES
    }
}

struct Product<'a> {
    right: &'a Packed,
    rows: usize,
    left: (&'a [f32], usize),
    out: (&'a mut [f32], usize),
}

impl WithSimd for Product<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // As many rows as leave each sum a register.
        if S::REGISTER_COUNT >= 32 { self.in_tiles::<S, 8>(simd) } else { self.in_tiles::<S, 6>(simd) }
    }
}

impl Product<'_> {
    #[inline(always)]
    fn in_tiles<S: Simd, const ROWS: usize>(self, simd: S) {
        let Self { right, rows, left: (left, left_stride), out: (out, out_stride) } = self;
        let (depth, width) = (right.depth, 2 * S::F32_LANES);
        let (panels, _) = S::as_simd_f32s(&right.values[right.start..]);
        let (panels, _) = panels.as_chunks::<2>();
        for block in (0..rows).step_by(BLOCK_ROWS) {
            for (column, panel) in (0..right.columns).step_by(width).zip(panels.chunks_exact(depth)) {
                for top in (block..rows.min(block + BLOCK_ROWS)).step_by(ROWS) {
                    // A tile that overhangs repeats the last row, and those sums are dropped.
                    let mut tile = [left; ROWS];
                    for (row, values) in tile.iter_mut().enumerate() {
                        *values = &left[(top + row).min(rows - 1) * left_stride..][..depth];
                    }
                    let sums = tile_sums(simd, tile, panel);
                    for (row, sums) in (top..rows).zip(&sums) {
                        let sums: &[f32] = pulp::bytemuck::cast_slice(sums);
                        let out = &mut out[row * out_stride..][column..right.columns];
                        match out.get_mut(..width) {
                            Some(whole) => whole.copy_from_slice(sums),
                            None => out.copy_from_slice(&sums[..out.len()]),
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn tile_sums<S: Simd, const ROWS: usize>(
    simd: S,
    tile: [&[f32]; ROWS],
    panel: &[[S::f32s; 2]],
) -> [[S::f32s; 2]; ROWS] {
    let mut sums = [[simd.splat_f32s(0.0); 2]; ROWS];
    for (at, &[low, high]) in panel.iter().enumerate() {
        for row in 0..ROWS {
            let x = simd.splat_f32s(tile[row][at]);
            sums[row] =
                [simd.mul_add_e_f32s(x, low, sums[row][0]), simd.mul_add_e_f32s(x, high, sums[row][1])];
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn arches() -> Vec<Arch> {
        let arches = [Arch::Scalar, Arch::new()].into_iter();
        #[cfg(target_arch = "x86_64")]
        let arches = arches.chain(pulp::x86::V3::try_new().map(Arch::V3));
        arches.collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_the_definition(rows in 1..120usize, depth in 1..40usize, columns in 1..80usize) {
            // Small whole numbers, so that the order of the sums cannot matter.
            let right = |row: usize, column: usize| ((row * 7 + column * 3) % 11) as f32 - 5.0;
            let left: Vec<f32> = (0..rows * (depth + 2)).map(|at| (at % 13) as f32 - 6.0).collect();
            for arch in arches() {
                let mut out = vec![0.5; rows * (columns + 1)];
                let packed = Packed::for_arch(arch, depth, columns, right);
                packed.multiply(rows, (&left, depth + 2), (&mut out, columns + 1));
                for (left, out) in left.chunks(depth + 2).zip(out.chunks(columns + 1)) {
                    let sum = |column| (0..depth).map(|at| left[at] * right(at, column)).sum();
                    prop_assert_eq!(out, (0..columns).map(sum).chain([0.5]).collect::<Vec<f32>>());
                }
            }
        }
    }
}
