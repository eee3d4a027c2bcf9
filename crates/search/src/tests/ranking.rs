//! Ranking by words, and what holds for every ranking.

use futures_util::FutureExt;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Embedder, Source, fusion,
    vectors::{self, Vectors},
};

fn lexical(texts: &[impl AsRef<str>]) -> Arc<Index> {
    Index::new(documents(texts), &Embedder::new(Source::None, "unused".into(), Arc::new(Broken)))
}

fn stored(vectors: &[&Vec<f32>]) -> Vectors {
    let mut stored = Vectors::new(vectors.len(), 20);
    for (document, &vector) in vectors.iter().enumerate() {
        let mut vector = vector.clone();
        vectors::normalise(&mut vector);
        assert!(stored.set(document, &vectors::encode(&vector)));
    }
    stored
}

#[tokio::test]
async fn finds_words_however_they_are_written() {
    let index = lexical(&[
        "listPullRequests",
        "Café menu",
        "查询城市天气预报",
        "東京のホテルを予約する",
        "who_am_i",
        "GitHub",
    ]);
    for (query, expected) in [
        ("who is listing a pull request?", &[0][..]),
        ("CAFE", &[1]),
        ("天气", &[2]),
        ("ホテル", &[3]),
        ("who am I", &[4]),
        ("github", &[5]),
        ("nothing", &[]),
        (" ", &[]),
    ] {
        let ranking = search(&index, query).await;
        assert_eq!((&order(&ranking)[..], ranking.lexical_only), (expected, None), "{query}");
    }
}

#[tokio::test]
async fn a_large_index_ranks_as_a_small_one_does() {
    let texts: Vec<String> = (0..12_000).map(|n| format!("passage {n}")).collect();
    assert_eq!(order(&search(&lexical(&texts), "passage 11999").await)[..3], [11_999, 0, 1]);
}

#[test]
fn a_document_without_a_vector_can_still_win_by_its_words() {
    let scores = fusion::join(&[0.0, 0.0, 5.0, 0.0], &[Some(0.1), Some(0.5), None, Some(0.2)]);
    assert_eq!(fusion::best(0.., &scores, 1)[0].document, 2);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn hidden_documents_change_no_lexical_score(
        texts in vec(("[a-d ]{0,12}", any::<bool>()), 0..20),
        query in "[a-d ]{0,8}",
        limit in 0..8usize,
    ) {
        let (all, allowed): (Vec<String>, Vec<bool>) = texts.into_iter().unzip();
        let places: Vec<usize> = (0..all.len()).filter(|&at| allowed[at]).collect();
        let few: Vec<&String> = places.iter().map(|&at| &all[at]).collect();
        let filtered = lexical(&all).search(&query, limit, &|at| allowed[at]).now_or_never().unwrap();
        let mut alone = lexical(&few).search(&query, limit, &|_| true).now_or_never().unwrap();
        alone.hits.iter_mut().for_each(|hit| hit.document = places[hit.document]);
        prop_assert!(filtered.hits.len() <= limit && filtered.hits.is_sorted_by(|a, b| a.score >= b.score));
        prop_assert_eq!(filtered, alone);
    }

    #[test]
    fn hidden_documents_change_no_cosine(
        all in vec((vec(-1.0..1.0f32, 20), any::<bool>()), 0..12),
        query in vec(-1.0..1.0f32, 20),
    ) {
        let places: Vec<usize> = (0..all.len()).filter(|&at| all[at].1).collect();
        let few = stored(&places.iter().map(|&at| &all[at].0).collect::<Vec<_>>());
        let all = stored(&all.iter().map(|(vector, _)| vector).collect::<Vec<_>>());
        let filtered = vectors::cosines(&query, &[(&all, &places)]);
        prop_assert_eq!(&filtered, &vectors::cosines(&query, &[(&few, &(0..places.len()).collect::<Vec<_>>())]));
        let hits = fusion::best(0.., &fusion::join(&vec![0.0; places.len()], &filtered), 99);
        prop_assert_eq!(hits.len(), places.len());
        prop_assert!(hits.iter().all(|hit| hit.score > 0.0 && hit.score <= 1.0));
    }

    #[test]
    fn any_text_with_a_word_finds_itself(text in "\\PC{0,30}") {
        let mut has_word = false;
        crate::words::each_word(&text, |_| has_word = true);
        let found = search(&lexical(&[&text]), &text).now_or_never().unwrap();
        prop_assert_eq!(found.hits.len(), usize::from(has_word));
    }
}
