//! A collection ranks as a fresh index of the same documents would, whatever it has been through.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Collection, Embedder, Source};

/// Spreads the texts over two collections, and removes those that are not kept.
async fn check(texts: Vec<(String, bool)>, split: usize, query: &str, embedder: Arc<Embedder>) {
    let kept: Vec<_> = (1..).zip(&texts).filter(|(_, (_, is_kept))| *is_kept).collect();
    let fresh = Index::new(documents(&kept.iter().map(|(_, (text, _))| text).collect::<Vec<_>>()), &embedder);
    let expected: Vec<i64> = order(&hybrid(&fresh, query).await).iter().map(|&at| kept[at].0).collect();

    let halves = [Arc::<Collection>::default(), Arc::default()];
    for (key, (text, is_kept)) in (1..).zip(&texts) {
        let half = &halves[usize::from(key as usize > split)];
        for _ in 0..2 {
            half.add(vec![(key, documents(&[text]).remove(0))]).await;
        }
        if embedder.has_source() {
            assert_eq!(half.unembedded(0, 9).await, [key]);
            let vector = embedder.embed(documents(&[text])).await.unwrap().remove(0);
            half.set_vectors(embedder.space().await, vec![(key, vector)]).await;
        }
        match (is_kept, key % 2) {
            (true, _) => {}
            (false, 0) => half.remove(vec![key, key]).await,
            (false, _) => half.retain((1..key).collect()).await,
        }
    }
    assert_eq!(halves.iter().map(|half| half.summary().documents).sum::<usize>(), kept.len());
    let best = Collection::search(halves.into(), &embedder, query, 10).await;
    assert_eq!((best.keys, best.lexical_only), (expected, None));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn ranks_as_a_fresh_index_does(
        texts in vec(("((red|green|apples?|pie) ){1,5}", any::<bool>()), 0..16),
        split in 0..16usize,
        query in "((red|green|apples?|pie) ){1,3}",
        has_model: bool,
    ) {
        let folder = tempfile::tempdir().unwrap();
        tiny::write(folder.path(), 1);
        let source = if has_model { Source::Folder(folder.path().into()) } else { Source::None };
        let embedder = Embedder::new(source, "unused".into(), Arc::new(Memory::default()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(check(texts, split, &query, embedder));
    }
}
