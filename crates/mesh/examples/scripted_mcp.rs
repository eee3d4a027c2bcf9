//! The scripted MCP server over stdio, which the end-to-end tests have Core run.
//!
//! ```text
//! scripted_mcp [SCRIPT]      serves a `Script`, given as JSON, or else the standard one
//! scripted_mcp linger FILE   leaves its session, writes its process id to FILE, and idles for two minutes
//! ```

use std::{env, fs, process, thread, time::Duration};

use mesh_testkit::mcp::{Script, serve_stdio};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => serve_stdio(Script::standard()).await,
        [script] => serve_stdio(serde_json::from_str(script)?).await,
        [mode, file] if mode == "linger" => {
            rustix::process::setsid()?;
            fs::write(file, format!("{}\n", process::id()))?;
            thread::sleep(Duration::from_secs(120));
        }
        _ => anyhow::bail!("usage: scripted_mcp [SCRIPT] | scripted_mcp linger FILE"),
    }
    Ok(())
}
