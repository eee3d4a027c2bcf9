//! `mesh model`

use anyhow::Result;
use mesh_wire::{
    api::{ModelEdit, ModelInfo, ModelOptions, NewModel},
    scope::ChatMode,
};
use url::Url;

use crate::{
    client::{Client, escaped},
    output::Output,
    secrets,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Add a model of any OpenAI-compatible provider. The first is the default
    Add {
        /// What clients ask for
        name: String,
        /// The provider's base URL, such as https://api.openai.com/v1
        #[arg(long)]
        url: Url,
        #[command(flatten)]
        flags: Flags,
    },
    /// List models
    List,
    /// Change a model
    Edit {
        name: String,
        #[arg(long)]
        url: Option<Url>,
        #[command(flatten)]
        flags: Flags,
        /// Serve no chat mode
        #[arg(long, conflicts_with = "modes")]
        no_modes: bool,
    },
    /// Delete a model
    Delete { name: String },
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The provider's API key; - asks for it or reads stdin
    #[arg(long)]
    key: Option<String>,
    /// The provider's name for the model, if it differs
    #[arg(long, value_name = "NAME")]
    upstream_model: Option<String>,
    /// A chat mode that chooses this model: Assistant, Research or Optimize
    #[arg(long = "mode", value_name = "MODE")]
    modes: Vec<ChatMode>,
    /// Use it for requests that name no model
    #[arg(long)]
    default: bool,
    /// Allow a plain http URL off loopback
    #[arg(long)]
    allow_http: bool,
}

impl Flags {
    fn options(self, no_modes: bool) -> Result<ModelOptions> {
        Ok(ModelOptions {
            key: self.key.map(|key| secrets::given(key, "API key")).transpose()?,
            upstream_model: self.upstream_model,
            modes: Some(self.modes).filter(|modes| no_modes || !modes.is_empty()),
            make_default: self.default,
            allow_http: self.allow_http,
        })
    }
}

impl Command {
    pub(crate) async fn run(self, core: &Client, output: Output) -> Result<()> {
        let path = |name: &str| format!("/api/models/{}", escaped(name));
        let model: ModelInfo = match self {
            Self::Add { name, url, flags } => {
                core.post("/api/models", &NewModel { name, url, options: flags.options(false)? }).await?
            }
            Self::Edit { name, url, flags, no_modes } => {
                core.patch(&path(&name), &ModelEdit { url, options: flags.options(no_modes)? }).await?
            }
            Self::List => {
                let models: Vec<ModelInfo> = core.get("/api/models").await?;
                let none = "There are no models. Add one with: mesh model add NAME --url BASE_URL";
                return output.list(
                    &models,
                    none,
                    ["MODEL", "URL", "UPSTREAM NAME", "KEY", "USED FOR"],
                    |model| {
                        let uses: Vec<_> = model
                            .is_default
                            .then_some("default")
                            .into_iter()
                            .chain(model.modes.iter().map(|mode| mode.as_str()))
                            .collect();
                        let key = if model.has_key { "sealed" } else { "none" };
                        [
                            model.name.clone(),
                            model.url.clone(),
                            model.upstream_model.clone(),
                            key.into(),
                            uses.join(", "),
                        ]
                    },
                );
            }
            Self::Delete { name } => {
                core.delete::<()>(&path(&name)).await?;
                return output.done(format_args!("Deleted the model {name}."));
            }
        };
        output.show(&model, |model| {
            let default = if model.is_default { ", and is the default" } else { "" };
            format!("The model {} is served by {}{default}.", model.name, model.url)
        })
    }
}
