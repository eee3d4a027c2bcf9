//! `pod-abuse`: what one misbehaving pod costs Core, and whether a healthy one goes on answering.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use tokio::{task::JoinSet, time::sleep};

use super::{
    offence::{Offence, Tally},
    pod::{Pod, Roll},
};
use crate::{Options, load::Explorer, report::header, rig::Rig};

const BETWEEN_CALLS: Duration = Duration::from_millis(5);

pub(crate) struct Abuse(Vec<Trial>);

struct Trial {
    offence: Offence,
    tally: Tally,
    /// Core's peak above what it held before, halfway and at the end. Bounded growth levels off.
    growth_mib: [f64; 2],
    /// Of the calls to the healthy pod, sorted.
    times: Vec<Duration>,
}

pub(crate) async fn measure(rig: &Rig, options: &Options) -> Result<Abuse> {
    let (span, mut trials) = (Duration::from_secs(options.pod_seconds), Vec::new());
    for offence in Offence::ALL {
        eprintln!("pod-abuse: {} for {span:?}", offence.summary().to_lowercase());
        trials.push(endure(rig, offence, span).await.context(offence.summary())?);
    }
    Ok(Abuse(trials))
}

/// Each offence meets a new Core, since a peak never falls.
async fn endure(rig: &Rig, offence: Offence, span: Duration) -> Result<Trial> {
    let mut core = rig.start_core(rig.cpus.one()).await?;
    let (member, mut admin) = (core.add_team().await?, core.admin().await?);
    let mut provision = async |name: &str| {
        anyhow::Ok(Pod { port: core.port, name: name.into(), token: admin.provision_pod(name).await? })
    };
    let (healthy, offender) = (provision("healthy").await?, provision("offender").await?);
    let _running = JoinSet::from_iter([healthy.clone().run(Roll::default())]);
    admin.await_online(1).await?;
    let mut explorer = Explorer::connect(core.port, &member).await?;
    call_for(&mut explorer, &healthy, Duration::from_secs(1)).await?;

    let (before, tally) = (core.process.resident_mib()?, Tally::default());
    let watch = async {
        let (mut times, mut growth_mib) = (Vec::new(), [0.0; 2]);
        for growth in &mut growth_mib {
            times.extend(call_for(&mut explorer, &healthy, span / 2).await?);
            *growth = (core.process.peak_resident_mib()? - before).max(0.0);
        }
        times.sort_unstable();
        anyhow::Ok((times, growth_mib))
    };
    let (times, growth_mib) = tokio::select! {
        watched = watch => watched?,
        failed = offence.commit(&offender, &member, &tally) => match failed? {},
    };
    core.stop().await?;
    Ok(Trial { offence, tally, growth_mib, times })
}

async fn call_for(explorer: &mut Explorer, pod: &Pod, span: Duration) -> Result<Vec<Duration>> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while began.elapsed() < span {
        times.push(explorer.call(&pod.address(), "").await.context("the healthy pod did not answer")?);
        sleep(BETWEEN_CALLS).await;
    }
    Ok(times)
}

impl fmt::Display for Abuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        header(
            f,
            &[
                "A pod that",
                "Connections",
                "Sent to Core, MiB",
                "Peak growth halfway, MiB",
                "At the end, MiB",
                "Calls to a healthy pod, all answered",
                "Median",
                "Slowest",
            ],
        )?;
        for Trial { offence, tally, growth_mib: [halfway, end], times } in &self.0 {
            let (connections, sent, calls) = (tally.connections.get(), tally.bytes.get() >> 20, times.len());
            writeln!(
                f,
                "| {} | {connections} | {sent} | {halfway:.1} | {end:.1} | {calls} | {:.1?} | {:.1?} |",
                offence.summary(),
                times[calls / 2],
                times[calls - 1]
            )?;
        }
        Ok(())
    }
}
