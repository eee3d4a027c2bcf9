//! Arithmetic on rows, written without calls or branches so that the compiler can vectorise it.

/// Separate running sums, which spare the compiler from keeping the order of one.
pub(crate) const LANES: usize = 16;

/// Runs `work` compiled for the widest vectors that this CPU has. That holds only for what is inlined.
#[inline(always)]
pub(crate) fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

#[inline(always)]
pub(super) fn add(row: &mut [f32], other: &[f32]) {
    for (x, y) in row.iter_mut().zip(other) {
        *x += y;
    }
}

#[inline(always)]
fn reduce(row: &[f32], start: f32, map: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = row.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], map(chunk[lane]));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|&x| map(x))).fold(start, join)
}

#[inline(always)]
pub(super) fn layer_norm(row: &mut [f32], weight: &[f32], bias: &[f32], epsilon: f32) {
    let mean = reduce(row, 0.0, |x| x, |a, b| a + b) / row.len() as f32;
    let variance = reduce(row, 0.0, |x| (x - mean) * (x - mean), |a, b| a + b) / row.len() as f32;
    let scale = (variance + epsilon).sqrt().recip();
    for ((x, weight), bias) in row.iter_mut().zip(weight).zip(bias) {
        *x = (*x - mean) * scale * weight + bias;
    }
}

#[inline(always)]
pub(super) fn softmax(row: &mut [f32]) {
    let max = reduce(row, f32::MIN, |x| x, |a, b| if a > b { a } else { b });
    for x in row.iter_mut() {
        *x = exp(*x - max);
    }
    let scale = reduce(row, 0.0, |x| x, |a, b| a + b).recip();
    for x in row {
        *x *= scale;
    }
}

/// With the error function by Abramowitz and Stegun's formula 7.1.26.
#[inline(always)]
pub(super) fn gelu(x: f32) -> f32 {
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = 1.0 / (1.0 + 0.327_591_1 * z);
    let series =
        t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
    0.5 * (x + x.abs() * (1.0 - series * exp(-z * z)))
}

/// For `x` up to 0. It stops at e⁻⁴⁰, well short of the subnormal numbers that slow a CPU down.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let x = if x > -40.0 { x } else { -40.0 };
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let r = x - (shifted - ROUND) * std::f32::consts::LN_2;
    let series = 1.0
        + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0))))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

#[test]
fn approximations_are_close() {
    for x in (0..4000).map(|n| n as f32 / -100.0) {
        assert!((exp(x) / x.exp() - 1.0).abs() < 1e-5, "{x}");
    }
    for (x, expected) in [(-30.0, 0.0), (-1.0, -0.158_655_25), (0.0, 0.0), (0.5, 0.345_731_23), (30.0, 30.0)]
    {
        assert!((gelu(x) - expected).abs() < 1e-6, "{x}");
    }
}
