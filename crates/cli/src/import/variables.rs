//! The `${…}` forms of Claude Code, Cursor and VS Code. One that cannot be resolved is an error, never empty.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::file::Entry;
use crate::secrets;

pub(crate) struct Variables {
    pub(super) environment: HashMap<String, String>,
    pub(super) declared_inputs: Vec<Value>,
    pub(super) inputs: HashMap<String, String>,
    pub(super) can_ask: bool,
}

impl Variables {
    /// `given` are inputs from the command line, as `ID=VALUE`.
    pub(crate) fn of_this_shell(declared_inputs: Vec<Value>, given: &[String]) -> Result<Self> {
        let pair =
            |input: &String| input.split_once('=').map(|(id, value)| (id.to_owned(), value.to_owned()));
        Ok(Self {
            environment: std::env::vars_os()
                .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
                .collect(),
            declared_inputs,
            inputs: given.iter().map(pair).collect::<Option<_>>().context("write an input as ID=VALUE")?,
            can_ask: io::stdin().is_terminal(),
        })
    }

    pub(super) fn path(&self) -> Option<&str> {
        self.environment.get("PATH").map(String::as_str)
    }

    /// Resolves every variable but those named in `kept`.
    pub(super) fn expand(&mut self, mut text: &str, entry: &Entry, kept: &[String]) -> Result<String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((name, after)) = rest.split_once('}')
        {
            expanded += before;
            expanded += &if kept.iter().any(|kept| kept == name) {
                format!("${{{name}}}")
            } else {
                self.resolve(name, entry)?
            };
            text = after;
        }
        Ok(expanded + text)
    }

    pub(super) fn expand_path(&mut self, text: &str, entry: &Entry) -> Result<String> {
        let text =
            text.strip_prefix("~/").map_or_else(|| text.to_owned(), |rest| format!("${{userHome}}/{rest}"));
        self.expand(&text, entry, &[])
    }

    fn resolve(&mut self, name: &str, entry: &Entry) -> Result<String> {
        let (name, default) =
            name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
        let variable = match name.split_once(':').unwrap_or((name, "")) {
            ("workspaceFolder" | "workspaceRoot" | "cwd" | "CLAUDE_PROJECT_DIR", "") => {
                return Ok(entry.workspace.display().to_string());
            }
            ("workspaceFolderBasename", "") => {
                return Ok(entry.workspace.file_name().unwrap_or_default().display().to_string());
            }
            ("pathSeparator" | "/", "") => return Ok("/".to_owned()),
            ("input", id) => return self.input(id),
            ("userHome", "") => "HOME",
            ("env", variable) | (variable, "") => variable,
            _ => bail!("only its own client can resolve ${{{name}}}"),
        };
        let value = self
            .environment
            .get(variable)
            .map(String::as_str)
            .filter(|value| default.is_none() || !value.is_empty());
        value
            .or(default)
            .map(String::from)
            .with_context(|| format!("it needs the variable {variable}, which is not set in this shell"))
    }

    fn input(&mut self, id: &str) -> Result<String> {
        if let Some(value) = self.inputs.get(id) {
            return Ok(value.clone());
        }
        let declared = self.declared_inputs.iter().find(|input| input["id"] == id).unwrap_or(&Value::Null);
        let value = match declared["default"].as_str().filter(|default| !default.is_empty()) {
            Some(default) => default.to_owned(),
            None if self.can_ask => secrets::read(&format!("Value for {id:?}"))?.expose().to_owned(),
            None => bail!("it needs the input {id}; give it with --input {id}=VALUE"),
        };
        self.inputs.insert(id.to_owned(), value.clone());
        Ok(value)
    }
}
