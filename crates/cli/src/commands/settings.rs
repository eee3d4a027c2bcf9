//! `mesh settings`

use anyhow::{Context, Result};
use mesh_wire::api::{SettingInfo, SettingValue};

use crate::{
    client::{Client, escaped},
    output::Output,
    secrets,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List every setting
    List,
    /// Print one setting's value
    Get { key: String },
    /// Change a setting. It applies without a restart. For a secret, - asks for it or reads stdin
    Set { key: String, value: String },
    /// Put a setting back to its default
    Reset { key: String },
}

impl Command {
    pub(crate) async fn run(self, core: &Client, output: Output) -> Result<()> {
        let all = core.get::<Vec<SettingInfo>>("/api/settings");
        let path = |key: &str| format!("/api/settings/{}", escaped(key));
        let changed: SettingInfo = match self {
            Self::List => {
                return output.list(&all.await?, "", ["KEY", "VALUE", "MEANING"], |setting| {
                    [setting.key.clone(), setting.value.clone(), setting.description.clone()]
                });
            }
            Self::Get { key } => {
                let setting = all.await?.into_iter().find(|setting| setting.key == key);
                return output
                    .show(&setting.with_context(|| format!("there is no setting {key:?}"))?, |setting| {
                        setting.value.clone()
                    });
            }
            Self::Set { key, value } => {
                core.put(
                    &path(&key),
                    &SettingValue { value: secrets::given(value, &key)?.expose().to_owned() },
                )
                .await?
            }
            Self::Reset { key } => core.delete(&path(&key)).await?,
        };
        output.show(&changed, |setting| format!("{} = {}", setting.key, setting.value))
    }
}
