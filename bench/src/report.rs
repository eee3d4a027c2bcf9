//! The results, as Markdown.

use std::{fmt, time::Duration};

use crate::{
    load::Figures,
    scene::Crowd,
    workload::{Baseline, LONGEST_START, MOST_RESIDENT_MIB, Workload},
};

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) comparisons: Vec<Comparison>,
    pub(crate) crowd: Option<CrowdTimes>,
}

pub(crate) struct Comparison {
    pub(crate) workload: &'static Workload,
    /// Mesh's figures and its baseline's, from each run.
    pub(crate) runs: Vec<(Figures, Figures)>,
    /// The most that this Core has held since it started.
    pub(crate) peak_mib: f64,
}

pub(crate) struct CrowdTimes {
    pub(crate) crowd: Crowd,
    pub(crate) set_up: Duration,
    pub(crate) restart: Duration,
}

#[derive(Default)]
pub(crate) struct Starts {
    pub(crate) first: Vec<Duration>,
    pub(crate) again: Vec<Duration>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (beside_call, beside_nginx): (Vec<_>, Vec<_>) =
            self.comparisons.iter().partition(|row| row.workload.baseline == Baseline::Call);
        if !beside_nginx.is_empty() {
            header(
                f,
                &[
                    "Workload",
                    "Request",
                    "× nginx",
                    "Target",
                    "CPU, µs",
                    "nginx, µs",
                    "Per second",
                    "p50, µs",
                    "p99, µs",
                    "Peak resident, MiB",
                ],
            )?;
            beside_nginx.iter().try_for_each(|row| row.write_beside_nginx(f))?;
        }
        if !beside_call.is_empty() {
            header(
                f,
                &[
                    "Workload",
                    "The small call",
                    "× `call`",
                    "Target",
                    "CPU, µs",
                    "`call`, µs",
                    "Per second",
                    "`call`, per second",
                    "p50, µs",
                    "p99, µs",
                ],
            )?;
            beside_call.iter().try_for_each(|row| row.write_beside_call(f))?;
        }
        if let Some(CrowdTimes { crowd: Crowd { users, connectors }, set_up, restart }) = self.crowd {
            writeln!(
                f,
                "\nThe crowd is {users} users and {connectors} connectors. Adding them one by one took {set_up:.1?}, and Core restarted with them in {restart:.0?}."
            )?;
        }
        Ok(())
    }
}

impl Comparison {
    fn write_beside_nginx(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Workload { name, summary, .. } = self.workload;
        let ratio = self.ratio_and_target();
        let (Figures { cpu_micros, per_second, p50_micros, p99_micros }, nginx) = self.medians();
        let (nginx, peak) = (nginx.cpu_micros, self.peak_mib);
        let peak_verdict = verdict(self.workload.target.is_none() || peak < MOST_RESIDENT_MIB);
        writeln!(
            f,
            "| `{name}` | {summary} | {ratio} | {cpu_micros:.1} | {nginx:.1} | {per_second:.0} | {p50_micros:.0} | {p99_micros:.0} | {peak:.1}{peak_verdict} |"
        )
    }

    fn write_beside_call(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Workload { name, summary, .. }, ratio) = (self.workload, self.ratio_and_target());
        let (Figures { cpu_micros, per_second, p50_micros, p99_micros }, call) = self.medians();
        writeln!(
            f,
            "| `{name}` | {summary} | {ratio} | {cpu_micros:.1} | {:.1} | {per_second:.0} | {:.0} | {p50_micros:.0} | {p99_micros:.0} |",
            call.cpu_micros, call.per_second
        )
    }

    /// Two cells.
    fn ratio_and_target(&self) -> String {
        let ratio = median(self.runs.iter().map(|(ours, theirs)| ours.cpu_micros / theirs.cpu_micros));
        let target = self.workload.target.map(|target| format!("{target:.2}{}", verdict(ratio <= target)));
        format!("{ratio:.2} | {}", target.unwrap_or_default())
    }

    fn medians(&self) -> (Figures, Figures) {
        let (ours, theirs): (Vec<_>, Vec<_>) = self.runs.iter().copied().unzip();
        let medians = |runs: &[Figures]| Figures {
            cpu_micros: median(runs.iter().map(|run| run.cpu_micros)),
            per_second: median(runs.iter().map(|run| run.per_second)),
            p50_micros: median(runs.iter().map(|run| run.p50_micros)),
            p99_micros: median(runs.iter().map(|run| run.p99_micros)),
        };
        (medians(&ours), medians(&theirs))
    }
}

impl fmt::Display for Starts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        header(f, &["Start", "Ready in", "Target"])?;
        for (start, times) in [("First start", &self.first), ("Restart", &self.again)] {
            let time = Duration::from_secs_f64(median(times.iter().map(Duration::as_secs_f64)));
            writeln!(f, "| {start} | {time:.0?} | {LONGEST_START:?}{} |", verdict(time <= LONGEST_START))?;
        }
        Ok(())
    }
}

pub(crate) fn header(f: &mut fmt::Formatter<'_>, columns: &[&str]) -> fmt::Result {
    writeln!(f, "\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))
}

pub(crate) fn verdict(met: bool) -> &'static str {
    if met { "" } else { " **missed**" }
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Says on stderr when another tenth of a long job is done.
pub(crate) fn progress(job: &str, done: usize, all: usize) {
    if done == all || done.is_multiple_of(all.div_ceil(10)) {
        eprintln!("{job} {done}/{all}");
    }
}
