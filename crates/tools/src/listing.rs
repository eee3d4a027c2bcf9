//! The tools that a connector listed, checked and named.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use mesh_wire::{Digest, Json, Object, names, scope};

use crate::{Row, naming};

const MAX_TOOLS: usize = 10_000;
const MAX_NAME_BYTES: usize = 512;
const MAX_WARNINGS: usize = 20;

#[derive(Debug)]
pub struct Tool {
    /// The connector's own name for it, to which grants attach.
    pub name: Arc<str>,
    pub address: Arc<str>,
    pub description: Option<Json>,
    pub input_schema: Json,
    pub(crate) bare_name: Arc<str>,
    pub qualified_name: Arc<str>,
    /// Its definition under its bare name.
    definition: Json,
}

#[derive(Debug)]
pub struct Listing {
    pub tools: Vec<Tool>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    /// The array of definitions, as the connector gave them.
    pub source: Json,
    pub(crate) digest: Digest,
    by_name: HashMap<Arc<str>, usize>,
}

impl Listing {
    pub(crate) fn new(source: Json, row: &Row) -> Self {
        let definitions = source.elements().unwrap_or_default();
        let (mut tools, mut by_name, mut warnings) = (Vec::new(), HashMap::new(), Vec::new());
        if definitions.len() > MAX_TOOLS {
            warnings.push(format!(
                "it lists {} tools, and only the first {MAX_TOOLS} are served",
                definitions.len()
            ));
        }
        for definition in definitions.into_iter().take(MAX_TOOLS) {
            match Tool::new(definition, row) {
                Ok(tool) if by_name.contains_key(&tool.name) => {
                    warnings.push(format!("it lists {:?} twice; the first is served", tool.name));
                }
                Ok(tool) => {
                    by_name.insert(tool.name.clone(), tools.len());
                    tools.push(tool);
                }
                Err(warning) => warnings.push(warning),
            }
        }
        warnings.truncate(MAX_WARNINGS);
        Self { tools, warnings, digest: Digest::of(source.text()), source, by_name }
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.by_name.get(name).map(|&at| &self.tools[at])
    }
}

impl Tool {
    fn new(definition: Json, row: &Row) -> Result<Self, String> {
        let mut members = definition.members().map_err(|error| format!("a tool is left out: {error}"))?;
        let name = members.get_str("name").filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        let name: Arc<str> =
            name.ok_or(format!("a tool is left out: it has no name of 1 to {MAX_NAME_BYTES} bytes"))?.into();
        if scope::is_operator_tool(&name) {
            return Err(format!(
                "{name:?} is withheld: names that start with {} are reserved",
                scope::OPERATOR_PREFIX
            ));
        }
        let input_schema = object_schema(members.get("inputSchema"))
            .ok_or_else(|| format!("{name:?} is left out: its inputSchema does not describe an object"))?;
        let bare_name = naming::bare(&row.prefix, &name);
        let definition = if bare_name == *name && members.get("inputSchema") == Some(&input_schema) {
            definition
        } else {
            members.set("inputSchema", input_schema.clone());
            renamed(members.clone(), &bare_name)
        };
        Ok(Self {
            address: names::address(&row.name, &name).into(),
            description: members.get("description").filter(|text| text.text().starts_with('"')).cloned(),
            input_schema,
            bare_name: bare_name.into(),
            qualified_name: naming::qualified(&row.name, &name).into(),
            definition,
            name,
        })
    }

    /// Its definition, unchanged but for the name.
    pub fn definition_as(&self, name: &str) -> Cow<'_, Json> {
        if name == &*self.bare_name {
            return Cow::Borrowed(&self.definition);
        }
        Cow::Owned(renamed(self.definition.members().expect("it was opened once before"), name))
    }
}

fn renamed(mut definition: Object, name: &str) -> Json {
    definition.set("name", Json::of(name));
    definition.to_json()
}

/// The official clients refuse a whole list if one schema lacks `"type": "object"`, which would let one
/// careless server take away every other's tools. A schema that only omits it gets it.
fn object_schema(schema: Option<&Json>) -> Option<Json> {
    let schema = schema.cloned().unwrap_or(Json::EMPTY_OBJECT);
    let mut members = schema.members().ok()?;
    if members.get("type").is_some() {
        return (members.get_str("type")? == "object").then_some(schema);
    }
    members.set("type", Json::of("object"));
    Some(members.to_json())
}
