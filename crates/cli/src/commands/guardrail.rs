//! `mesh guardrail`

use anyhow::Result;
use clap::ArgGroup;
use mesh_wire::api::{Guardrail, GuardrailAction, GuardrailCheck, GuardrailInfo};

use crate::{
    client::{Client, escaped},
    output::{Output, brief},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a rule for chat requests and tool results, or replace the one of that name
    Set(Box<Set>),
    /// List guardrails
    List,
    /// Delete a guardrail
    Delete { name: String },
}

#[derive(clap::Args)]
#[command(
    group(ArgGroup::new("check").required(true)),
    group(ArgGroup::new("action").required(true)),
    group(ArgGroup::new("whom").required(true))
)]
pub(crate) struct Set {
    name: String,
    /// A regular expression to look for; may be repeated
    #[arg(long = "pattern", value_name = "REGEX", group = "check", allow_hyphen_values = true)]
    patterns: Vec<String>,
    /// Built-in detectors: credentials, personal-data, or single ones such as email
    #[arg(long = "detect", value_name = "DETECTOR", group = "check", value_delimiter = ',')]
    detectors: Vec<String>,
    /// A protected model that judges each text by --policy
    #[arg(long, value_name = "MODEL", group = "check", requires = "policy")]
    classifier: Option<String>,
    /// What the classifier looks for, in plain words
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["patterns", "detectors"])]
    policy: Option<String>,
    /// Refuse the request, or withhold the tool's result
    #[arg(long, group = "action")]
    block: bool,
    /// Go on with a protected model
    #[arg(long, group = "action")]
    protect: bool,
    /// Which protected model
    #[arg(long, conflicts_with = "block")]
    model: Option<String>,
    /// What a blocked user is told
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// A group whose members it binds; may be repeated
    #[arg(long = "group", value_name = "GROUP", group = "whom")]
    groups: Vec<String>,
    /// Bind everyone
    #[arg(long, group = "whom")]
    everyone: bool,
}

impl Command {
    pub(crate) async fn run(self, core: &Client, output: Output) -> Result<()> {
        let path = |name: &str| format!("/api/guardrails/{}", escaped(name));
        match self {
            Self::Set(set) => {
                let set: GuardrailInfo = core.put(&path(&set.name), &set.rule()).await?;
                output.show(&set, |GuardrailInfo { name, rule }| {
                    format!("The guardrail {name} binds {}. On a match: {}.", whom(rule), action(rule))
                })
            }
            Self::List => {
                let all: Vec<GuardrailInfo> = core.get("/api/guardrails").await?;
                let none = "There are no guardrails. Add one with: \
                            mesh guardrail set NAME --detect credentials --block --everyone";
                output.list(
                    &all,
                    none,
                    ["GUARDRAIL", "LOOKS FOR", "ACTION", "BINDS"],
                    |GuardrailInfo { name, rule }| {
                        let check = match &rule.check {
                            GuardrailCheck::Patterns(all) | GuardrailCheck::Detectors(all) => all.join(", "),
                            GuardrailCheck::Classifier { model, policy } => format!("by {model}: {policy}"),
                        };
                        [name.clone(), brief(&check, 60), action(rule), whom(rule)]
                    },
                )
            }
            Self::Delete { name } => {
                core.delete::<()>(&path(&name)).await?;
                output.done(format_args!("Deleted the guardrail {name}."))
            }
        }
    }
}

impl Set {
    fn rule(self) -> Guardrail {
        let Self { patterns, detectors, model, reason, groups, everyone, .. } = self;
        let check = match self.classifier.zip(self.policy) {
            Some((model, policy)) => GuardrailCheck::Classifier { model, policy },
            None if patterns.is_empty() => GuardrailCheck::Detectors(detectors),
            None => GuardrailCheck::Patterns(patterns),
        };
        let action = if self.protect { GuardrailAction::Protect } else { GuardrailAction::Block };
        Guardrail { check, action, model, reason, groups, everyone }
    }
}

fn action(rule: &Guardrail) -> String {
    match (rule.action, &rule.model) {
        (GuardrailAction::Block, _) => "block".into(),
        (GuardrailAction::Protect, model) => {
            format!("route to {}", model.as_deref().unwrap_or("a protected model"))
        }
    }
}

fn whom(rule: &Guardrail) -> String {
    match &rule.groups[..] {
        _ if rule.everyone => "everyone".into(),
        [] => "nobody".into(),
        groups => groups.join(", "),
    }
}
