//! Keeps queries that are drawn from protected text away from embeddings endpoints.
//!
//! The restriction goes with the work rather than with each call, so that it holds for whichever index a
//! tool ends up searching.

tokio::task_local! {
    static IS_CONFINED: bool;
}

/// Runs `work`. If it `is_confined`, a search in it that would need an endpoint goes by words alone. This
/// does not extend to tasks that `work` spawns.
pub fn confine_queries<F: Future>(is_confined: bool, work: F) -> impl Future<Output = F::Output> {
    IS_CONFINED.scope(is_confined, work)
}

pub(crate) fn is_confined() -> bool {
    IS_CONFINED.try_get().unwrap_or(false)
}
