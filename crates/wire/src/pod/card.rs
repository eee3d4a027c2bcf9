//! The card that a pod registers with. It advertises; nothing on it grants.
//!
//! Core, the SDK and `mesh pod check` all judge a card here, so they cannot disagree.

use std::{collections::HashSet, fmt};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{FINAL_KEY, MAX_CARD_BYTES, MAX_CARD_TOOLS, MAX_TOOL_NAME};
use crate::{
    Json, Object,
    scope::{OPERATOR_PREFIX, is_operator_tool},
};

pub(super) const MAX_TEXT_CHARS: usize = 200;
pub(super) const POD_TYPES: [&str; 2] = ["connector", "operator"];
const MEMBERS: [&str; 7] =
    ["podId", "displayName", "podVersion", "podType", "machine", "cheapSessions", "tools"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Card {
    /// Required, and compared to nothing: a pod's identity is its token.
    pub pod_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_type: Option<String>,
    /// The host's name, under which callers see the pod's tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Its sessions share one server, so Core may open one for each era of MCP.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cheap_sessions: bool,
    pub tools: Vec<CardTool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CardTool {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub input_schema: Option<Json>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// Something that is wrong, and what mends it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// A stable name in snake case.
    pub rule: String,
    pub severity: Severity,
    pub message: String,
    pub fix: String,
}

impl Problem {
    pub fn error(rule: &str, message: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self {
            rule: rule.into(),
            severity: Severity::Error,
            message: message.to_string(),
            fix: fix.to_string(),
        }
    }

    pub fn warning(rule: &str, message: impl fmt::Display, fix: impl fmt::Display) -> Self {
        Self { severity: Severity::Warning, ..Self::error(rule, message, fix) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}. Fix: {}.", self.rule, self.message, self.fix)
    }
}

impl CardTool {
    pub fn has_legal_name(&self) -> bool {
        (1..=MAX_TOOL_NAME).contains(&self.name.len())
            && self.name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    }

    pub fn has_object_schema(&self) -> bool {
        self.input_schema
            .as_ref()
            .and_then(|schema| schema.at(&["type"]))
            .is_some_and(|kind| kind.as_str().as_deref() == Some("object"))
    }
}

impl Card {
    /// Reads a card as it was sent. Returns it with the keys that mean nothing to Core, or why it is refused.
    pub fn read(card: &Json) -> Result<(Self, Vec<String>), Vec<Problem>> {
        if card.size() > MAX_CARD_BYTES {
            return Err(vec![Self::too_large()]);
        }
        let malformed = |error: &dyn fmt::Display| {
            vec![Problem::error(
                "card_malformed",
                format_args!("the card cannot be read: {:.200}", error.to_string()),
                "follow card.schema.json",
            )]
        };
        let mut members = card.members().map_err(|error| malformed(&error))?;
        let unknown =
            members.iter().map(|(key, _)| key.to_owned()).filter(|key| !MEMBERS.contains(&&**key)).collect();
        // .NET writes every member that is not set as null.
        let set: HashSet<_> = MEMBERS.into_iter().filter(|key| members.get(key).is_some()).collect();
        members.retain(|key| set.contains(key));
        let card: Self = members.to_json().decode().map_err(|error| malformed(&error))?;
        let refusals = card.refusals();
        if refusals.is_empty() { Ok((card, unknown)) } else { Err(refusals) }
    }

    pub fn too_large() -> Problem {
        Problem::error(
            "card_too_large",
            format_args!("the card is larger than {MAX_CARD_BYTES} bytes"),
            "advertise fewer tools or shorter schemas; the session still serves them all",
        )
    }

    fn refusals(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        if self.pod_id.trim().is_empty() {
            problems.push(Problem::error("pod_id_missing", "the card has no podId", "set podId to any name"));
        }
        let texts = [
            Some(&self.pod_id),
            self.display_name.as_ref(),
            self.pod_version.as_ref(),
            self.machine.as_ref(),
        ];
        if texts.into_iter().flatten().any(|text| text.chars().count() > MAX_TEXT_CHARS) {
            problems.push(Problem::error(
                "text_too_long",
                format_args!("a name or version has more than {MAX_TEXT_CHARS} characters"),
                "shorten it",
            ));
        }
        if let Some(other) = self.pod_type.as_deref().filter(|kind| !POD_TYPES.contains(kind)) {
            problems.push(Problem::error(
                "pod_type_invalid",
                format_args!("podType is {:?}", format!("{other:.40}")),
                "write connector or operator in lower case, or leave it out",
            ));
        }
        if self.tools.len() > MAX_CARD_TOOLS {
            let message = format!("the card has {} tools, and may have {MAX_CARD_TOOLS}", self.tools.len());
            problems.push(Problem::error(
                "too_many_tools",
                message,
                "advertise fewer; the session still serves them all",
            ));
        }
        let mut seen = HashSet::new();
        for tool in self.tools.iter().take(MAX_CARD_TOOLS) {
            let name = format!("{:.80}", tool.name);
            if !tool.has_legal_name() {
                let fix = format!("use 1 to {MAX_TOOL_NAME} lower-case letters, digits, \"_\" or \"-\"");
                problems.push(Problem::error(
                    "tool_name_invalid",
                    format_args!("{name:?} is no legal tool name"),
                    fix,
                ));
            }
            if !seen.insert(tool.name.to_lowercase()) {
                problems.push(Problem::error(
                    "tool_name_duplicate",
                    format_args!("{name:?} is on the card twice"),
                    "rename or remove one",
                ));
            }
            if !tool.has_object_schema() {
                problems.push(Problem::error(
                    "input_schema_invalid",
                    format_args!("{name:?} has no inputSchema of the type \"object\""),
                    r#"give it at least {"type": "object"}"#,
                ));
            }
        }
        problems
    }

    pub fn is_operator(&self) -> bool {
        self.pod_type.as_deref() == Some("operator")
    }

    /// What is wrong between the card and the tools that a session `listed`, if there has been one.
    pub fn against_session(&self, listed: Option<&[&str]>) -> Vec<Problem> {
        let mut problems = Vec::new();
        let advertised = || self.tools.iter().map(|tool| &*tool.name);
        match listed {
            Some([]) => {
                let message = format!(
                    "tools/list answers with no tools, while the card advertises {}",
                    self.tools.len()
                );
                problems.push(Problem::error(
                    "no_tools_listed",
                    message,
                    "register the tools with the MCP server; the card routes nothing",
                ));
            }
            Some(listed) => problems.extend(advertised().filter(|name| !listed.contains(name)).map(|name| {
                Problem::warning(
                    "tool_not_listed",
                    format_args!("{name} is on the card, but tools/list lacks it, so it cannot be called"),
                    "serve it, or take it off the card",
                )
            })),
            None => {}
        }
        let step = advertised()
            .chain(listed.unwrap_or_default().iter().copied())
            .find(|name| is_operator_tool(name));
        if let (Some(step), false) = (step, self.is_operator()) {
            let message = format!(
                "{step:.80} starts with {OPERATOR_PREFIX}, so no model or client is offered it, and the card is not an operator's"
            );
            problems.push(Problem::warning(
                "operator_tool_withheld",
                message,
                r#"rename it, or for a skill declare podType "operator""#,
            ));
        }
        if self.is_operator() && !advertised().any(is_operator_tool) {
            let message = format!(
                "podType is operator, but no {OPERATOR_PREFIX}<skill> is advertised, so every assignment fails with operator_pod_plane_mismatch"
            );
            problems.push(Problem::error(
                "operator_without_skill",
                message,
                format_args!("advertise and serve {OPERATOR_PREFIX}<skill>"),
            ));
        }
        problems
    }
}

/// What is wrong with the result of one step of a skill, if it leaves its end to the default.
pub fn check_step_result(tool: &str, result: &Object) -> Option<Problem> {
    let said = result.get("_meta").and_then(|meta| meta.at(&[FINAL_KEY]));
    if said.as_ref().is_some_and(|said| matches!(said.text(), "true" | "false")) {
        return None;
    }
    let how = if said.is_some() { "is not a boolean" } else { "is absent" };
    let message =
        format!("in the result of {tool}, _meta[\"{FINAL_KEY}\"] {how}, so the run ends after this step");
    Some(Problem::warning("final_by_default", message, "answer false to go on, or true to end on purpose"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rules(card: &Value) -> Vec<String> {
        Card::read(&Json::of(card))
            .err()
            .unwrap_or_default()
            .into_iter()
            .map(|problem| problem.rule)
            .collect()
    }

    fn with_tools(names: impl IntoIterator<Item = impl Into<Value>>) -> Value {
        let tool = |name: Value| json!({ "name": name, "inputSchema": { "type": "object" } });
        json!({ "podId": "p", "tools": names.into_iter().map(Into::into).map(tool).collect::<Vec<_>>() })
    }

    #[test]
    fn each_rule_refuses_just_past_its_limit() {
        let numbered = |count| with_tools((0..count).map(|n: usize| format!("t{n}")));
        for allowed in [
            numbered(MAX_CARD_TOOLS),
            with_tools(["a".repeat(MAX_TOOL_NAME)]),
            json!({ "podId": "p", "podType": null, "tools": null }),
        ] {
            assert_eq!(rules(&allowed), [""; 0]);
        }
        for (card, expected) in [
            (json!({}), &["pod_id_missing"][..]),
            (json!({ "podId": 1 }), &["card_malformed"]),
            (json!({ "podId": "p", "podType": "Operator" }), &["pod_type_invalid"]),
            (json!({ "podId": "p", "padding": "x".repeat(MAX_CARD_BYTES) }), &["card_too_large"]),
            (
                json!({ "podId": "p", "tools": [{ "name": "a", "inputSchema": { "type": ["object"] } }] }),
                &["input_schema_invalid"],
            ),
            (numbered(MAX_CARD_TOOLS + 1), &["too_many_tools"]),
            (with_tools(["a".repeat(MAX_TOOL_NAME + 1)]), &["tool_name_invalid"]),
            (with_tools(["a", "A"]), &["tool_name_invalid", "tool_name_duplicate"]),
        ] {
            assert_eq!(rules(&card), expected);
        }
    }

    #[test]
    fn unknown_members_are_noted_and_not_refused() {
        let (_, unknown) = Card::read(&Json::of(&json!({ "podId": "p", "groups": ["admins"] }))).unwrap();
        assert_eq!(unknown, ["groups"]);
    }
}
