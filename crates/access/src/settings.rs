//! The settings that an admin changed. The others are at their defaults and have no row.

use std::collections::HashMap;

use mesh_store::{Tx, params};
use mesh_wire::{Caller, Error, LiveSettings, Result, Settings, api::SettingInfo};
use serde_json::json;

use crate::{Access, audit::Event};

async fn stored(tx: &mut Tx) -> Result<HashMap<String, String>> {
    let rows = tx.all("SELECT * FROM settings", params![], |row| Ok((row.get("key")?, row.get("value")?)));
    Ok(rows.await?.into_iter().collect())
}

pub(crate) async fn load(tx: &mut Tx) -> Result<Settings> {
    let mut settings = Settings::default();
    for (key, value) in stored(tx).await? {
        settings.set(&key, &value)?;
    }
    Ok(settings)
}

impl Access {
    pub fn settings(&self) -> &LiveSettings {
        &self.settings
    }

    pub async fn list_settings(&self) -> Result<Vec<SettingInfo>> {
        let mut stored = stored(&mut self.db.read().await?).await?;
        let current = |setting: SettingInfo| SettingInfo {
            value: stored.remove(&setting.key).unwrap_or(setting.value),
            ..setting
        };
        Ok(Settings::definitions().into_iter().map(current).collect())
    }

    /// Sets a setting, or with no value puts it back to its default.
    pub async fn set_setting(&self, caller: &Caller, key: &str, value: Option<&str>) -> Result<SettingInfo> {
        let setting = Settings::definitions().into_iter().find(|setting| setting.key == key);
        let setting = setting.ok_or_else(|| Error::not_found("setting", key))?;
        let mut change = self.change(caller).await?;
        change.tx.execute("DELETE FROM settings WHERE key = $1", params![key]).await?;
        if let Some(value) = value {
            change.tx.execute("INSERT INTO settings VALUES ($1, $2)", params![key, value]).await?;
        }
        let settings = load(&mut change.tx).await?;
        change.audit(Event::SETTING_CHANGED, key, json!({ "value": value })).await?;
        change.commit_then(|| self.settings.store(settings.into())).await?;
        Ok(SettingInfo { value: value.map_or(setting.value, str::to_owned), ..setting })
    }
}
