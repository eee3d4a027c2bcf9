//! Runs each parser in a child process, so that a file which makes it hang, swell or crash costs only itself.

use std::{
    io::{self, Read},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use mesh_extract::{Encoding, Extracted, Format, Unreadable, extract};
use mesh_wire::api::MAX_DOCUMENT_BYTES;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command};

pub(crate) const COMMAND: &str = "extract-text";
const MEMORY_GIB: u64 = 2;

pub(super) struct Reader {
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) timeout: Duration,
}

pub(super) fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("no encoding has this name")
}

impl Reader {
    pub(super) async fn read(&self, format: Format, bytes: Vec<u8>) -> Result<Extracted> {
        if !format.is_parsed() {
            return Ok(extract(format, &bytes, self.encoding)?);
        }
        let seconds = self.timeout.as_secs();
        let mut command = Command::new(std::env::current_exe()?);
        command.args([COMMAND, &serde_json::to_string(&format)?, &seconds.to_string()]);
        command.args(self.encoding.map(Encoding::name)).env_clear().kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("cannot start the process that reads it")?;
        let mut input = child.stdin.take().context("the process has no input")?;
        let exchange = async move {
            // If the child has died, its status says so.
            let _ = input.write_all(&bytes).await;
            drop(input);
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(self.timeout, exchange).await.ok();
        let output =
            output.with_context(|| format!("reading it took more than {seconds} s (--timeout)"))??;
        ensure!(
            output.status.success(),
            "it is damaged, or takes more than {MEMORY_GIB} GiB of memory to read: its reader ended with {}",
            output.status
        );
        Ok(serde_json::from_slice::<Result<Extracted, Unreadable>>(&output.stdout)??)
    }
}

/// The child. It reads a file from stdin, and writes what came of it as JSON.
#[derive(clap::Args)]
pub(crate) struct Child {
    format: String,
    seconds: u64,
    #[arg(value_parser = encoding)]
    encoding: Option<&'static Encoding>,
}

impl Child {
    pub(crate) fn run(self) -> Result<()> {
        // The limit on CPU time ends a child whose parent was killed.
        let limits =
            [(Resource::Data, MEMORY_GIB << 30), (Resource::Cpu, self.seconds + 1), (Resource::Core, 0)];
        for (resource, most) in limits {
            let most = Some(most.min(getrlimit(resource).current.unwrap_or(most)));
            let set = setrlimit(resource, Rlimit { current: most, maximum: most });
            // macOS refuses a limit on memory that is below what it has mapped already.
            if cfg!(target_os = "linux") {
                set?;
            }
        }
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        let mut outcome = extract(serde_json::from_str(&self.format)?, &bytes, self.encoding);
        if let Ok(Extracted { text, .. }) = &mut outcome {
            // Enough for the parent to see that it is too much.
            text.truncate(text.ceil_char_boundary(MAX_DOCUMENT_BYTES + 1));
        }
        Ok(serde_json::to_writer(io::BufWriter::new(io::stdout()), &outcome)?)
    }
}
