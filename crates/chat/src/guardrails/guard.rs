//! One turn under its caller's rules. Whatever cannot be decided is refused.

use std::sync::Arc;

use mesh_access::audit::Event;
use mesh_wire::{Error, ErrorKind, Json, Object, Result, api::GuardrailAction};
use serde_json::json;

use super::{Guardrails, rule::Rule, texts::Texts};
use crate::{budgets::Allowance, route::Route};

/// More than this is searched on a thread of its own, so that it does not hold up other requests.
const INLINE_BYTES: usize = 32 * 1024;
const UNAVAILABLE: &str = "guardrail_unavailable";

#[derive(Clone)]
pub(crate) struct Guard {
    guardrails: Arc<Guardrails>,
    rules: Arc<[Arc<Rule>]>,
    allowance: Arc<Allowance>,
}

/// Why a text is for protected models only.
pub(crate) struct Cause {
    rule: Option<Arc<Rule>>,
    found: &'static str,
}

impl Guard {
    pub(super) fn new(
        guardrails: Arc<Guardrails>,
        rules: Arc<[Arc<Rule>]>,
        allowance: Arc<Allowance>,
    ) -> Self {
        Self { guardrails, rules, allowance }
    }

    pub(crate) fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Allows a request, refuses it, or changes its `route` to a protected one.
    pub(crate) async fn decide(&self, request: &Object, is_protected: bool, route: &mut Route) -> Result<()> {
        let (guard, read) = (self.clone(), request.clone());
        let (texts, found, is_traced, messages) = search(request.size(), move || {
            let texts = if guard.rules.is_empty() { Texts::default() } else { Texts::of_request(&read) };
            let messages = read.clone().take_array("messages")?;
            let (traces, principal) = (&guard.guardrails.traces, guard.allowance.caller.principal.id);
            let is_traced = traces.has_any(principal) && traces.are_in(principal, &messages);
            let found = guard.find(&texts);
            Ok((texts, found, is_traced, messages))
        })
        .await?;
        let known =
            (is_protected || is_traced).then_some(Cause { rule: None, found: "a protected conversation" });
        let Some(cause) = self.judge("the request", texts.as_read(), found.or(known), false).await? else {
            return Ok(());
        };
        self.protect("the request", &cause, &messages, route).await
    }

    /// Judges a tool's result, of which the model is to read `shown`. The whole is searched, since a cut
    /// could leave most of a secret and none of its shape.
    pub(crate) async fn judge_result(
        &self,
        place: &str,
        whole: String,
        shown: &str,
        is_sensitive: bool,
        is_protected: bool,
    ) -> Result<Option<Cause>> {
        let guard = self.clone();
        let found = search(whole.len(), move || Ok(guard.find(&Texts::of_result(&whole)))).await?;
        let flagged = is_sensitive.then_some(Cause { rule: None, found: "a sensitive result" });
        self.judge(place, shown, found.or(flagged), is_protected).await
    }

    /// The first rule whose pattern or detector matches.
    fn find(&self, texts: &Texts) -> Option<Cause> {
        self.rules.iter().find_map(|rule| Some(Cause { found: rule.find(texts)?, rule: Some(rule.clone()) }))
    }

    /// Asks the classifiers that could still change the outcome, and fails if the outcome is a block.
    async fn judge(
        &self,
        place: &str,
        text: &str,
        mut cause: Option<Cause>,
        is_protected: bool,
    ) -> Result<Option<Cause>> {
        for rule in self.rules.iter() {
            let is_moot = match &cause {
                Some(cause) if cause.blocks() => break,
                cause => rule.action == GuardrailAction::Protect && (is_protected || cause.is_some()),
            };
            let Some(classifier) = rule.classifier().filter(|_| !is_moot) else { continue };
            let flagged = Cause { rule: Some(rule.clone()), found: "text that its policy covers" };
            match classifier.flags(&self.guardrails, &self.allowance, text).await {
                Ok(false) => {}
                Ok(true) => cause = Some(flagged),
                Err(error) => {
                    let failed = Cause { found: "a classifier that failed", ..flagged };
                    self.audit(Event::GUARDRAIL_BLOCKED, place, &failed);
                    let message = format!(
                        "{place} is blocked: the classifier of the guardrail {} failed: {error}",
                        rule.name
                    );
                    return Err(Error::new(ErrorKind::Unavailable, UNAVAILABLE, message));
                }
            }
        }
        match cause {
            Some(cause) if cause.blocks() => {
                self.audit(Event::GUARDRAIL_BLOCKED, place, &cause);
                let message = format!("{place} is blocked: {}", cause.explain());
                Err(Error::new(ErrorKind::Forbidden, "guardrail_blocked", message))
            }
            cause => Ok(cause),
        }
    }

    /// Moves the rest of a turn to a protected model, once the conversation is on record as protected.
    pub(crate) async fn protect(
        &self,
        place: &str,
        cause: &Cause,
        messages: &[Json],
        route: &mut Route,
    ) -> Result<()> {
        if route.is_protected() {
            return Ok(());
        }
        let named = cause.rule.as_ref().and_then(|rule| rule.model.as_deref());
        let all_rules = self.guardrails.rules.load_full();
        let classifies =
            |name: &str| all_rules.iter().filter_map(|rule| rule.classifier()).any(|it| it.model == name);
        let chosen = route.protected().filter(|_| named.is_none());
        let protected = chosen.map_or_else(|| self.guardrails.models.protected(named, classifies), Ok);
        let protected = protected.map_err(|error| {
            self.audit(Event::GUARDRAIL_BLOCKED, place, cause);
            let message = format!(
                "{place} is blocked: only a protected model may read it ({}), and {error}",
                cause.explain()
            );
            Error::new(ErrorKind::Unavailable, UNAVAILABLE, message)
        })?;
        let traces = &self.guardrails.traces;
        let question = traces.of_questions(messages).last();
        traces.keep(self.allowance.caller.principal.id, question.as_slice()).await?;
        self.audit(Event::GUARDRAIL_PROTECTED, place, cause);
        *route = protected;
        Ok(())
    }

    /// Records what a protected turn said, in each form in which its client may hold it.
    pub(crate) async fn trace_answers(&self, contents: &[Json]) -> Result<()> {
        let traces = &self.guardrails.traces;
        // A client that streams has every round's words, and any other has the last round's.
        let rounds: Vec<_> = contents.iter().map(|content| content.as_str().unwrap_or_default()).collect();
        let forms = [&*rounds.concat(), rounds.last().map_or("", |last| last)].map(|it| traces.of_answer(it));
        let mut digests: Vec<_> = forms.into_iter().flatten().collect();
        digests.dedup();
        traces.keep(self.allowance.caller.principal.id, &digests).await
    }

    fn audit(&self, event: Event, place: &str, cause: &Cause) {
        let rule = cause.rule.as_ref().map_or("", |rule| &rule.name);
        let detail = json!({ "in": place, "found": cause.found });
        self.allowance.ledger.audit(&self.allowance.caller, event, rule, detail);
    }
}

impl Cause {
    fn blocks(&self) -> bool {
        self.rule.as_ref().is_some_and(|rule| rule.action == GuardrailAction::Block)
    }

    fn explain(&self) -> String {
        self.rule.as_ref().map_or_else(|| format!("it is {}", self.found), |rule| rule.explain(self.found))
    }
}

async fn search<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES {
        work()
    } else {
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }
}
