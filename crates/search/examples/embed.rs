//! Prints a model's vectors, to be compared with another implementation's.
//!
//! `embed FOLDER` reads a JSON array of texts from its input, and writes an array of vectors.

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("usage: embed FOLDER < texts.json")?;
    let texts: Vec<String> = serde_json::from_reader(std::io::stdin().lock())?;
    let vectors = mesh_search::embed_texts(folder.as_ref(), &texts)?;
    println!("{}", serde_json::to_string(&vectors)?);
    Ok(())
}
