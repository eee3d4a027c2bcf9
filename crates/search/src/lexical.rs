//! BM25 over an inverted index.

use foldhash::HashMap;

use crate::{Document, words};

const K1: f32 = 1.2;
const B: f32 = 0.75;
const HIDDEN: u32 = u32::MAX;

struct Posting {
    document: u32,
    count: u32,
}

#[derive(Default)]
pub(crate) struct Lexical {
    terms: HashMap<Box<str>, usize>,
    /// Stemming is the slow part, so each spelling is stemmed once.
    spellings: HashMap<Box<str>, usize>,
    postings: Vec<Vec<Posting>>,
    lengths: Vec<u32>,
}

impl Lexical {
    /// An index that will not grow.
    pub(crate) fn new(documents: &[Document]) -> Self {
        let mut this = Self::default();
        documents.iter().for_each(|document| this.push(document));
        this.postings.iter_mut().for_each(Vec::shrink_to_fit);
        Self { spellings: HashMap::default(), ..this }
    }

    pub(crate) fn push(&mut self, Document { title, text }: &Document) {
        let (document, mut length) = (self.lengths.len() as u32, 0);
        let mut count = |word: &str| {
            let term = self.term(word);
            match self.postings[term].last_mut() {
                Some(last) if last.document == document => last.count += 1,
                _ => self.postings[term].push(Posting { document, count: 1 }),
            }
            length += 1;
        };
        words::each_word(title, &mut count);
        words::each_word(text, &mut count);
        self.lengths.push(length);
    }

    fn term(&mut self, word: &str) -> usize {
        self.spellings.get(word).copied().unwrap_or_else(|| {
            let term = *self.terms.entry(words::stem(word).into()).or_insert_with(|| {
                self.postings.push(Vec::new());
                self.postings.len() - 1
            });
            self.spellings.insert(word.into(), term);
            term
        })
    }

    /// Keeps only these documents, numbered anew in their order, and only their words.
    pub(crate) fn keep(&mut self, documents: &[usize]) {
        let (places, mut old) = (self.places(documents, 0), std::mem::take(self));
        self.lengths = documents.iter().map(|&document| old.lengths[document]).collect();
        for (stem, term) in old.terms {
            let mut postings = std::mem::take(&mut old.postings[term]);
            postings.retain_mut(|posting| {
                posting.document = places[posting.document as usize];
                posting.document != HIDDEN
            });
            if !postings.is_empty() {
                postings.shrink_to_fit();
                self.terms.insert(stem, self.postings.len());
                self.postings.push(postings);
            }
        }
    }

    /// For each document, its place among the `allowed` ones, counted from `first`.
    fn places(&self, allowed: &[usize], first: usize) -> Vec<u32> {
        let mut places = vec![HIDDEN; self.lengths.len()];
        (first as u32..).zip(allowed).for_each(|(place, &document)| places[document] = place);
        places
    }

    fn visible<'a>(&'a self, stem: &str, places: &'a [u32]) -> impl Iterator<Item = &'a Posting> + use<'a> {
        let postings = self.terms.get(stem).map_or(&[][..], |&term| &self.postings[term]);
        postings.iter().filter(|posting| places[posting.document as usize] != HIDDEN)
    }
}

/// A score for each allowed document of each index, in their order. Rarity and mean length are taken over
/// these alone, so that a score tells nothing of the others.
pub(crate) fn scores(query: &str, parts: &[(&Lexical, &[usize])]) -> Vec<f32> {
    let (mut documents, mut total, mut placed) = (0, 0, Vec::new());
    for &(index, allowed) in parts {
        placed.push((index, index.places(allowed, documents)));
        documents += allowed.len();
        total += allowed.iter().map(|&document| u64::from(index.lengths[document])).sum::<u64>();
    }
    let per_word = K1 * B * documents as f32 / total.max(1) as f32;

    let mut scores = vec![0.0; documents];
    for stem in stems(query) {
        let holders = placed.iter().map(|(index, places)| index.visible(&stem, places).count());
        let holders = holders.sum::<usize>() as f32;
        let rarity = ((documents as f32 - holders + 0.5) / (holders + 0.5)).ln_1p();
        for (index, places) in &placed {
            for posting in index.visible(&stem, places) {
                let (document, count) = (posting.document as usize, posting.count as f32);
                let damping = K1 * (1.0 - B) + per_word * index.lengths[document] as f32;
                scores[places[document] as usize] += rarity * count * (K1 + 1.0) / (count + damping);
            }
        }
    }
    scores
}

fn stems(query: &str) -> Vec<String> {
    let mut all = Vec::new();
    words::each_word(query, |word| all.push(word.to_owned()));
    // A query of nothing but function words, such as "who am I", means them.
    if !all.iter().all(|word| words::is_function_word(word)) {
        all.retain(|word| !words::is_function_word(word));
    }
    let mut stems: Vec<_> = all.iter().map(|word| words::stem(word).into_owned()).collect();
    stems.sort_unstable();
    stems.dedup();
    stems
}
