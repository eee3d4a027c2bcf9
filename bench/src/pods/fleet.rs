//! `pods`: what many idle pods cost one Core, and how soon they are back after it restarts.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{task::JoinSet, time::sleep};

use super::{
    health::HealthWatch,
    pod::{Pod, Roll},
};
use crate::{
    Options,
    load::Explorer,
    report::{header, progress, verdict},
    rig::{Core, Rig, allow_open_files},
    workload::{LONGEST_RETURN_OF_PODS, MOST_KIB_PER_POD},
};

/// Far beyond the target, so that a miss is measured.
const PATIENCE: Duration = Duration::from_secs(300);
/// Beside one socket for each pod.
const SPARE_FILES: u64 = 256;

pub(crate) struct Fleet {
    pods: usize,
    empty_mib: f64,
    provisioned_mib: f64,
    idle_mib: f64,
    /// Of one core.
    idle_cpu_share: f64,
    stopped_in: Duration,
    ready_in: Duration,
    /// From the signal to stop.
    back_in: Duration,
    slowest_health: Result<Duration>,
}

pub(crate) async fn measure(rig: &Rig, options: &Options) -> Result<Fleet> {
    let count = options.pods.get();
    allow_open_files(count as u64 + SPARE_FILES)?;
    let mut core = rig.start_core(rig.cpus.one()).await?;
    let member = core.add_team().await?;
    let empty_mib = core.process.resident_mib()?;
    let pods = provision(&core, count).await?;
    let provisioned_mib = core.process.resident_mib()?;

    let roll = Roll::default();
    let _running: JoinSet<_> = pods.iter().map(|pod| pod.clone().run(roll.clone())).collect();
    await_roll(&roll, count).await?;
    let (idle, cpu_before) = (Duration::from_secs(options.pod_seconds), core.process.cpu_time()?);
    eprintln!("pods: idling for {idle:?}");
    sleep(idle).await;
    // Read before Core is asked about its connectors, since that answer takes memory too.
    let idle_mib = core.process.resident_mib()?;
    let idle_cpu_share = (core.process.cpu_time()? - cpu_before).div_duration_f64(idle);
    ensure!(roll.count() == count, "only {} idle pods stayed connected", roll.count());
    core.admin().await?.await_online(count).await?;

    eprintln!("pods: Core holds {idle_mib:.1} MiB; restarting it");
    let began = Instant::now();
    core.stop().await?;
    let (stopped_in, health) = (began.elapsed(), HealthWatch::start(core.port));
    core.start_again().await?;
    await_roll(&roll, count).await?;
    core.admin().await?.await_online(count).await?;
    let (back_in, slowest_health) = (began.elapsed(), health.slowest().await);

    let mut explorer = Explorer::connect(core.port, &member).await?;
    for (n, pod) in pods.iter().enumerate() {
        explorer.call(&pod.address(), "").await.with_context(|| format!("{} does not answer", pod.name))?;
        progress("pods: called", n + 1, count);
    }
    core.stop().await?;
    let ready_in = core.ready_in;
    Ok(Fleet {
        pods: count,
        empty_mib,
        provisioned_mib,
        idle_mib,
        idle_cpu_share,
        stopped_in,
        ready_in,
        back_in,
        slowest_health,
    })
}

async fn provision(core: &Core, count: usize) -> Result<Vec<Pod>> {
    let (mut admin, mut pods) = (core.admin().await?, Vec::new());
    for n in 1..=count {
        let name = format!("pod{n}");
        pods.push(Pod { port: core.port, token: admin.provision_pod(&name).await?, name });
        progress("pods: provisioned", n, count);
    }
    Ok(pods)
}

async fn await_roll(roll: &Roll, count: usize) -> Result<()> {
    let (began, mut told) = (Instant::now(), Instant::now());
    while roll.count() < count {
        ensure!(began.elapsed() < PATIENCE, "only {} of {count} pods connected", roll.count());
        if told.elapsed() > Duration::from_secs(2) {
            eprintln!("pods: connected {}/{count} after {:.0?}", roll.count(), began.elapsed());
            told = Instant::now();
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pods, empty_mib, idle_mib, stopped_in, ready_in, back_in, .. } = *self;
        let per_pod = |mib: f64| (mib - empty_mib) * 1024.0 / pods as f64;
        let (idle, provisioned) = (per_pod(idle_mib), per_pod(self.provisioned_mib));
        let (is_small, is_back) = (idle <= MOST_KIB_PER_POD, back_in <= LONGEST_RETURN_OF_PODS);
        header(f, &[&format!("{pods} pods"), "Measured", "Target"])?;
        writeln!(
            f,
            "| Resident without them, and with them idle | {empty_mib:.1} and {idle_mib:.1} MiB | |"
        )?;
        writeln!(f, "| For each idle pod | {idle:.1} KiB | {MOST_KIB_PER_POD} KiB{} |", verdict(is_small))?;
        writeln!(f, "| Of that, before it connects | {provisioned:.1} KiB | |")?;
        writeln!(f, "| CPU while they idle | {:.1}% of a core | |", self.idle_cpu_share * 100.0)?;
        writeln!(f, "| Core stops, and starts | {stopped_in:.1?} and {ready_in:.1?} | |")?;
        writeln!(
            f,
            "| From SIGTERM until all are online | {back_in:.1?} | {LONGEST_RETURN_OF_PODS:?}{} |",
            verdict(is_back)
        )?;
        let health = match &self.slowest_health {
            Ok(slowest) => format!("{slowest:.1?}"),
            Err(error) => error.to_string(),
        };
        writeln!(
            f,
            "| Slowest `/health` meanwhile | {health} | Answers{} |",
            verdict(self.slowest_health.is_ok())
        )
    }
}
