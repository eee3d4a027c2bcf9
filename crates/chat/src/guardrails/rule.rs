//! One guardrail, ready to be tried.

use mesh_wire::{
    Error, GroupId, Principal, Result,
    api::{Guardrail, GuardrailAction, GuardrailCheck},
};
use regex::{Regex, RegexBuilder};

use super::{classifier::Classifier, detectors::Detector, texts::Texts};

const MAX_PATTERNS: usize = 32;
const MAX_PATTERN_BYTES: usize = 4096;
/// For a compiled pattern, and again for what it caches while it searches.
const MAX_PATTERN_MEMORY: usize = 2 * 1024 * 1024;
const MAX_PROSE_BYTES: usize = 4096;

pub(super) struct Rule {
    pub(super) name: String,
    pub(super) action: GuardrailAction,
    pub(super) model: Option<String>,
    pub(super) groups: Vec<GroupId>,
    everyone: bool,
    reason: Option<String>,
    check: Check,
}

enum Check {
    Patterns(Vec<Regex>),
    Detectors(Vec<&'static Detector>),
    Classifier(Classifier),
}

impl Rule {
    pub(super) fn new(name: String, rule: Guardrail, groups: Vec<GroupId>) -> Result<Self> {
        let Guardrail { check, action, model, reason, everyone, .. } = rule;
        reason.iter().try_for_each(|reason| check_prose("a reason", reason))?;
        let check = match check {
            GuardrailCheck::Patterns(all) | GuardrailCheck::Detectors(all)
                if !(1..=MAX_PATTERNS).contains(&all.len()) =>
            {
                return Err(Error::invalid(format_args!(
                    "a guardrail has 1 to {MAX_PATTERNS} patterns or detectors"
                )));
            }
            GuardrailCheck::Patterns(patterns) => {
                Check::Patterns(patterns.iter().map(|pattern| compile(pattern)).collect::<Result<_>>()?)
            }
            GuardrailCheck::Detectors(names) => Check::Detectors(Detector::named(&names)?),
            GuardrailCheck::Classifier { model, policy } => {
                check_prose("a policy", &policy)?;
                Check::Classifier(Classifier { model, policy })
            }
        };
        Ok(Self { name, action, model, groups, everyone, reason, check })
    }

    pub(super) fn binds(&self, principal: &Principal) -> bool {
        self.everyone || self.groups.iter().any(|group| principal.groups.binary_search(group).is_ok())
    }

    pub(super) fn classifier(&self) -> Option<&Classifier> {
        match &self.check {
            Check::Classifier(classifier) => Some(classifier),
            _ => None,
        }
    }

    /// What a pattern or detector finds, in words that never quote it.
    pub(super) fn find(&self, texts: &Texts) -> Option<&'static str> {
        match &self.check {
            Check::Patterns(patterns) => {
                let matches = |text| patterns.iter().any(|pattern| pattern.is_match(text));
                texts.all().any(matches).then_some("text that matches its pattern")
            }
            Check::Detectors(detectors) => {
                let found = detectors.iter().find(|detector| texts.all().any(|text| detector.finds(text)));
                found.map(|detector| detector.what)
            }
            Check::Classifier(_) => None,
        }
    }

    pub(super) fn explain(&self, found: &str) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("the guardrail {} found {found}{reason}", self.name)
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Error::invalid(format_args!("a pattern has at most {MAX_PATTERN_BYTES} bytes")));
    }
    let built =
        RegexBuilder::new(pattern).size_limit(MAX_PATTERN_MEMORY).dfa_size_limit(MAX_PATTERN_MEMORY).build();
    match built {
        Err(error) => Err(Error::invalid(format_args!("a pattern cannot be used: {error}"))),
        Ok(regex) if regex.is_match("") => {
            Err(Error::invalid("a pattern matches the empty text; to match every request, use ."))
        }
        Ok(regex) => Ok(regex),
    }
}

fn check_prose(what: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > MAX_PROSE_BYTES {
        return Err(Error::invalid(format_args!("{what} has 1 to {MAX_PROSE_BYTES} bytes")));
    }
    Ok(())
}
