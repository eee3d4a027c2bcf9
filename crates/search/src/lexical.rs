//! BM25 over an inverted index.

use foldhash::HashMap;

use crate::{Document, words};

const K1: f32 = 1.2;
const B: f32 = 0.75;

struct Posting {
    document: u32,
    count: u32,
}

pub(crate) struct Lexical {
    terms: HashMap<Box<str>, usize>,
    postings: Vec<Vec<Posting>>,
    lengths: Vec<u32>,
}

impl Lexical {
    pub(crate) fn new(documents: &[Document]) -> Self {
        let mut this = Self { terms: HashMap::default(), postings: Vec::new(), lengths: Vec::new() };
        // Stemming is the slow part, so each spelling is stemmed once.
        let mut spellings = HashMap::<Box<str>, usize>::default();
        for (document, Document { title, text }) in (0..).zip(documents) {
            let mut length = 0;
            let mut count = |word: &str| {
                let term = spellings.get(word).copied().unwrap_or_else(|| {
                    let term = this.term(&words::stem(word));
                    spellings.insert(word.into(), term);
                    term
                });
                match this.postings[term].last_mut() {
                    Some(last) if last.document == document => last.count += 1,
                    _ => this.postings[term].push(Posting { document, count: 1 }),
                }
                length += 1;
            };
            words::each_word(title, &mut count);
            words::each_word(text, &mut count);
            this.lengths.push(length);
        }
        this.postings.iter_mut().for_each(Vec::shrink_to_fit);
        this
    }

    fn term(&mut self, stem: &str) -> usize {
        *self.terms.entry(stem.into()).or_insert_with(|| {
            self.postings.push(Vec::new());
            self.postings.len() - 1
        })
    }

    /// A score for each of the `allowed` documents, in their order. Rarity and mean length are taken over
    /// these alone, so that a score tells nothing of the others.
    pub(crate) fn scores(&self, query: &str, allowed: &[usize]) -> Vec<f32> {
        const HIDDEN: u32 = u32::MAX;
        let mut places = vec![HIDDEN; self.lengths.len()];
        let mut total = 0;
        for (place, &document) in (0..).zip(allowed) {
            places[document] = place;
            total += u64::from(self.lengths[document]);
        }
        let per_word = K1 * B * allowed.len() as f32 / total.max(1) as f32;

        let mut scores = vec![0.0; allowed.len()];
        for term in self.query_terms(query) {
            let visible = || self.postings[term].iter().filter(|p| places[p.document as usize] != HIDDEN);
            let holders = visible().count() as f32;
            let rarity = ((allowed.len() as f32 - holders + 0.5) / (holders + 0.5)).ln_1p();
            for posting in visible() {
                let (document, count) = (posting.document as usize, posting.count as f32);
                let damping = K1 * (1.0 - B) + per_word * self.lengths[document] as f32;
                scores[places[document] as usize] += rarity * count * (K1 + 1.0) / (count + damping);
            }
        }
        scores
    }

    fn query_terms(&self, query: &str) -> Vec<usize> {
        let mut all = Vec::new();
        words::each_word(query, |word| all.push(word.to_owned()));
        // A query of nothing but function words, such as "who am I", means them.
        if !all.iter().all(|word| words::is_function_word(word)) {
            all.retain(|word| !words::is_function_word(word));
        }
        let mut stems: Vec<_> = all.iter().map(|word| words::stem(word)).collect();
        stems.sort_unstable();
        stems.dedup();
        stems.iter().filter_map(|stem| self.terms.get(&**stem).copied()).collect()
    }
}
