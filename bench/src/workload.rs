//! What is measured, and what Mesh must achieve.

use std::time::Duration;

use crate::{load::Ask, scene::Scene};

pub(crate) const MOST_RESIDENT_MIB: f64 = 25.0;
pub(crate) const LONGEST_START: Duration = Duration::from_millis(100);

/// Names the timing of starts, which is chosen like a workload but sends no load.
pub(crate) const START: &str = "start";

pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) scene: Scene,
    pub(crate) ask: Ask,
    /// The most CPU time that a request may take, as a multiple of nginx's.
    pub(crate) target: Option<f64>,
}

/// Neighbours with the same scene share one Core.
pub(crate) const ALL: &[Workload] = &[
    targeted("call", "A small tool call", Ask::Call { records: 0 }, 1.6),
    targeted("call-50k", "500 records each way", Ask::Call { records: 500 }, 4.0),
    targeted("list", "200 tools", Ask::List, 1.0),
    targeted("chat", "A short completion", Ask::Chat { history: 2, stream: false }, 1.35),
    targeted("chat-60k", "200 earlier messages", Ask::Chat { history: 200, stream: false }, 1.45),
    targeted("stream", "100 chunks", Ask::Chat { history: 2, stream: true }, 2.5),
    extra("round", "`chat` with one tool round", Scene::Chat, Ask::Round { stream: false }),
    extra("round-stream", "`stream` with one tool round", Scene::Chat, Ask::Round { stream: true }),
    extra("stdio", "`call` to a child process", Scene::Stdio, Ask::Call { records: 0 }),
    extra("crowd-call", "`call` by every user of a crowd", Scene::Crowd, Ask::Call { records: 0 }),
    extra("crowd-list", "`list` by every user of a crowd", Scene::Crowd, Ask::List),
    extra("two-cores", "`call` with a second core", Scene::TwoCores, Ask::Call { records: 0 }),
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|workload| workload.name).chain([START])
}

const fn targeted(name: &'static str, summary: &'static str, ask: Ask, target: f64) -> Workload {
    Workload { name, summary, scene: Scene::Plain, ask, target: Some(target) }
}

const fn extra(name: &'static str, summary: &'static str, scene: Scene, ask: Ask) -> Workload {
    Workload { name, summary, scene, ask, target: None }
}
