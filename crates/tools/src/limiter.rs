//! A connector's limit on concurrent calls, with a bounded queue in which callers take turns.

use std::collections::VecDeque;

use mesh_wire::PrincipalId;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) const QUEUE_LENGTH: usize = 256;

pub(crate) struct Limiter(Mutex<State>);

struct State {
    limit: usize,
    running: usize,
    /// One line for each caller who waits, none of them empty. The front line is served next.
    lines: VecDeque<Line>,
    last_ticket: u64,
}

struct Line {
    caller: PrincipalId,
    waiters: VecDeque<(u64, oneshot::Sender<()>)>,
}

/// A place among the running calls, given up on drop.
pub(crate) struct Turn<'a>(&'a Limiter);

impl Limiter {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Mutex::new(State { limit, running: 0, lines: VecDeque::new(), last_ticket: 0 }))
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        let mut state = self.0.lock();
        state.limit = limit;
        state.admit_waiters();
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.0.lock().running == 0
    }

    /// Waits for a turn. `None` if the queue has no room for this caller.
    pub(crate) async fn enter(&self, caller: PrincipalId) -> Option<Turn<'_>> {
        let mut waiting = {
            let mut state = self.0.lock();
            if state.running < state.limit {
                state.running += 1;
                return Some(Turn(self));
            }
            let (ticket, admitted) = state.enqueue(caller)?;
            Waiting { limiter: self, ticket, admitted }
        };
        (&mut waiting.admitted).await.ok().map(|()| Turn(self))
    }
}

impl State {
    fn enqueue(&mut self, caller: PrincipalId) -> Option<(u64, oneshot::Receiver<()>)> {
        let own = self.lines.iter().position(|line| line.caller == caller);
        if self.lines.iter().map(|line| line.waiters.len()).sum::<usize>() >= QUEUE_LENGTH {
            // Whoever takes the most room gives some up, so a flood shuts out only its own caller.
            let own_length = own.map_or(0, |at| self.lines[at].waiters.len());
            let longest = self.lines.iter_mut().max_by_key(|line| line.waiters.len());
            longest.filter(|line| line.waiters.len() > own_length + 1)?.waiters.pop_back();
        }
        let own = own.unwrap_or_else(|| {
            self.lines.push_back(Line { caller, waiters: VecDeque::new() });
            self.lines.len() - 1
        });
        let (admit, admitted) = oneshot::channel();
        self.last_ticket += 1;
        self.lines[own].waiters.push_back((self.last_ticket, admit));
        Some((self.last_ticket, admitted))
    }

    fn admit_waiters(&mut self) {
        while self.running < self.limit
            && let Some(mut line) = self.lines.pop_front()
        {
            if line.waiters.pop_front().is_some_and(|(_, admit)| admit.send(()).is_ok()) {
                self.running += 1;
            }
            if !line.waiters.is_empty() {
                self.lines.push_back(line);
            }
        }
    }

    fn leave(&mut self) {
        self.running -= 1;
        self.admit_waiters();
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.lock().leave();
    }
}

struct Waiting<'a> {
    limiter: &'a Limiter,
    ticket: u64,
    admitted: oneshot::Receiver<()>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.0.lock();
        match self.admitted.try_recv() {
            // It was given a turn that it will never take.
            Ok(()) => state.leave(),
            Err(oneshot::error::TryRecvError::Empty) => state.lines.retain_mut(|line| {
                line.waiters.retain(|(ticket, _)| *ticket != self.ticket);
                !line.waiters.is_empty()
            }),
            Err(oneshot::error::TryRecvError::Closed) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::Pin,
        task::{Context, Poll, Waker},
    };

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    type Entering<'a> = Pin<Box<dyn Future<Output = Option<Turn<'a>>> + 'a>>;

    fn poll<'a>(entering: &mut Entering<'a>) -> Poll<Option<Turn<'a>>> {
        entering.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }

    fn queued(limiter: &Limiter, caller: PrincipalId) -> Entering<'_> {
        let mut entering: Entering = Box::pin(limiter.enter(caller));
        assert!(poll(&mut entering).is_pending());
        entering
    }

    #[test]
    fn a_flood_neither_shuts_out_nor_delays_another_caller() {
        let (limiter, flooder, other) = (Limiter::new(0), PrincipalId::random(), PrincipalId::random());
        let mut flood: Vec<_> = (0..QUEUE_LENGTH).map(|_| queued(&limiter, flooder)).collect();
        assert!(matches!(poll(&mut (Box::pin(limiter.enter(flooder)) as Entering)), Poll::Ready(None)));

        let mut other = queued(&limiter, other);
        assert!(matches!(poll(&mut flood[QUEUE_LENGTH - 1]), Poll::Ready(None)));
        limiter.set_limit(2);
        assert!(poll(&mut flood[1]).is_pending());
        assert!(matches!(poll(&mut other), Poll::Ready(Some(_))));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_turn_is_lost_or_given_twice(steps in prop::collection::vec((0..5_u8, any::<prop::sample::Index>()), 0..80)) {
            let (limiter, callers) = (Limiter::new(2), [PrincipalId::random(), PrincipalId::random()]);
            let (mut waiting, mut turns) = (Vec::<Entering>::new(), Vec::new());
            for (step, which) in steps {
                match step {
                    0 | 1 => waiting.push(Box::pin(limiter.enter(*which.get(&callers)))),
                    2 if !waiting.is_empty() => drop(waiting.remove(which.index(waiting.len()))),
                    3 => drop(turns.pop()),
                    _ => {
                        waiting.retain_mut(|entering| poll(entering).map(|turn| turns.extend(turn)).is_pending());
                        prop_assert!(turns.len() == 2 || turns.len() < 2 && waiting.is_empty());
                    }
                }
            }
            drop((waiting, turns));
            prop_assert!(limiter.is_idle() && limiter.0.lock().lines.is_empty());
        }
    }
}
