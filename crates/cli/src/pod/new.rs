//! `mesh pod new`: the Rust example, as a project of its own.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mesh_wire::{VERSION, names};

use crate::output::Output;

const MANIFEST: &str = include_str!("../../../../examples/pod-rust/Cargo.toml");
const MAIN: &str = include_str!("../../../../examples/pod-rust/src/main.rs");
const CONTRACT: &str = include_str!("../../../../examples/pod-rust/AGENTS.md");
/// The SDK in the checkout that this binary was built from.
const BUILT_WITH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../pod");

#[derive(clap::Args)]
pub(crate) struct New {
    /// The project's folder, whose name is the pod's
    folder: PathBuf,
    /// The folder of the mesh-pod crate [default: in the checkout that built this command]
    #[arg(long, value_name = "DIR")]
    sdk: Option<PathBuf>,
}

impl New {
    pub(super) fn run(self, output: Output) -> Result<()> {
        let Self { folder, sdk } = self;
        let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        ensure!(
            names::check_connector_name(name).is_ok() && !name.starts_with(char::is_numeric),
            "name the folder with letters, digits, \"_\" or \"-\", starting with a letter"
        );
        let sdk = sdk.unwrap_or_else(|| BUILT_WITH.into());
        let sdk = sdk.canonicalize().with_context(|| {
            format!("mesh-pod {VERSION} is not at {}; give its folder with --sdk", sdk.display())
        })?;
        let manifest = MANIFEST
            .replace("greeter-pod", name)
            .replace(r#""../../crates/pod""#, &serde_json::to_string(&sdk)?)
            + "\n[workspace]\n";

        fs::create_dir(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        fs::create_dir(folder.join("src"))?;
        for (path, content) in [
            ("Cargo.toml", &*manifest),
            ("src/main.rs", MAIN),
            ("AGENTS.md", CONTRACT),
            (".gitignore", "/target\n"),
        ] {
            fs::write(folder.join(path), content)?;
        }
        output.done(format_args!(
            "Created {}. Its AGENTS.md has the contract, and `cargo test` there checks it.",
            folder.display()
        ))
    }
}
