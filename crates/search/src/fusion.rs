//! From two scores for each document to one order.

use crate::Hit;

/// BM25 is zero for most documents, so its best standard scores are several times those of a cosine.
const LEXICAL_WEIGHT: f32 = 0.25;

/// Joins the standard scores of both. A document that has no vector yet is taken to be as near in meaning
/// as it is in words, though no nearer than the best that has one.
pub(crate) fn join(lexical: &[f32], semantic: &[Option<f32>]) -> Vec<f32> {
    let by_words = standardiser(lexical.iter().copied());
    let by_meaning = standardiser(semantic.iter().flatten().copied());
    let best = semantic.iter().flatten().copied().reduce(f32::max).map_or(0.0, &by_meaning);
    let joined = lexical.iter().zip(semantic).map(|(&lexical, semantic)| {
        let lexical = by_words(lexical);
        semantic.map_or(lexical.min(best), &by_meaning) + LEXICAL_WEIGHT * lexical
    });
    let mut joined: Vec<f32> = joined.collect();
    let least = joined.iter().copied().fold(f32::INFINITY, f32::min);
    // Above zero, since even the last is a hit.
    joined.iter_mut().for_each(|score| *score = *score - least + 1e-3);
    joined
}

fn standardiser(scores: impl Iterator<Item = f32>) -> impl Fn(f32) -> f32 {
    let (count, sum, squares) = scores
        .map(f64::from)
        .fold((0.0, 0.0, 0.0), |(count, sum, squares), x| (count + 1.0, sum + x, squares + x * x));
    let mean = sum / f64::max(count, 1.0);
    let deviation = (squares / f64::max(count, 1.0) - mean * mean).max(0.0).sqrt();
    let scale = if deviation > 1e-6 { deviation.recip() } else { 0.0 };
    move |score| (score - mean as f32) * scale as f32
}

/// The best of those that score above zero, as shares of the very best. Ties go to the earlier document.
pub(crate) fn best(allowed: impl IntoIterator<Item = usize>, scores: &[f32], limit: usize) -> Vec<Hit> {
    let hits = allowed.into_iter().zip(scores).map(|(document, &score)| Hit { document, score });
    let mut hits: Vec<Hit> = hits.filter(|hit| hit.score > 0.0).collect();
    let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.document.cmp(&b.document));
    if limit < hits.len() {
        hits.select_nth_unstable_by(limit, order);
        hits.truncate(limit);
    }
    hits.sort_unstable_by(order);
    let top = hits.first().map_or(1.0, |hit| hit.score);
    hits.iter().map(|hit| Hit { score: hit.score / top, ..*hit }).collect()
}
