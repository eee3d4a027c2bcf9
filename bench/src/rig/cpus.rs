//! Who runs on which core. Lists of cores are written as `taskset` takes them.

use anyhow::{Context, Result, ensure};

use super::process::proc_field;

/// The cores that this process may use: at least two.
pub(crate) struct Cpus(Vec<u32>);

impl Cpus {
    pub(super) fn allowed() -> Result<Self> {
        let list = proc_field("self/status", "Cpus_allowed_list").context("the benchmark needs Linux")?;
        let cpus = parse(&list)?;
        ensure!(cpus.len() >= 2, "the benchmark needs two cores");
        Ok(Self(cpus))
    }

    /// The gateway's core.
    pub(crate) fn one(&self) -> String {
        self.0[0].to_string()
    }

    /// The core of the upstream and the clients.
    pub(crate) fn load(&self) -> String {
        self.0[1].to_string()
    }

    /// The gateway's core and a third one, or the load's if there is no third.
    pub(crate) fn two(&self) -> String {
        format!("{},{}", self.0[0], self.0.get(2).unwrap_or(&self.0[1]))
    }

    pub(super) fn describe(&self) -> String {
        // Arm machines name no model.
        let model = proc_field("cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned());
        let (one, two, load) = (self.one(), self.two(), self.load());
        format!(
            "{model}: the gateway on core {one} (on {two} for `two-cores`), the upstream and the clients on core {load}."
        )
    }
}

fn parse(list: &str) -> Result<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<u32>()?..=last.parse()?);
    }
    Ok(cpus)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_mixes_ranges_and_single_cores() {
        assert_eq!(super::parse("2-4,7,10-11").unwrap(), [2, 3, 4, 7, 10, 11]);
    }
}
