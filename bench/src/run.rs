//! The order of a run: set each scene up, then measure Mesh and its baseline in turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{
    Options,
    load::{Load, Target},
    report::{Comparison, CrowdTimes, Report, Starts},
    rig::{Core, Rig},
    scene::{Scene, Stage},
    workload::{self, Workload},
};

pub(crate) async fn run(options: &Options) -> Result<Report> {
    options.crowd.check()?;
    let rig = Rig::start(options.mesh.clone()).await?;
    let mut report = Report::new(rig.describe());

    let chosen: Vec<_> = workload::ALL.iter().filter(|workload| options.wants(workload.name)).collect();
    for workloads in chosen.chunk_by(|a, b| a.scene == b.scene) {
        let (scene, began) = (workloads[0].scene, Instant::now());
        let mut stage = Stage::set_up(scene, &rig, options.crowd).await?;
        let set_up = began.elapsed();
        for workload in workloads {
            let comparison = compare(workload, &stage, &rig, options).await.context(workload.name)?;
            report.comparisons.push(comparison);
        }
        if scene == Scene::Crowd {
            stage.core.restart().await?;
            report.crowd = Some(CrowdTimes { crowd: options.crowd, set_up, restart: stage.core.ready_in });
        }
        stage.core.stop().await?;
    }

    if options.wants(workload::START) {
        report.starts = Some(time_starts(&rig, options).await?);
    }
    Ok(report)
}

/// Two cores are measured against one, and everything else against nginx.
async fn compare(
    workload: &'static Workload,
    stage: &Stage,
    rig: &Rig,
    options: &Options,
) -> Result<Comparison> {
    let ask = workload.ask;
    if workload.scene != Scene::TwoCores {
        let nginx = Target {
            process: &rig.nginx.process,
            port: rig.nginx.port,
            mcp_path: "/mcp",
            tokens: &stage.tokens(ask)[..1],
            ask: ask.without_round(),
        };
        return alternate(workload, target(stage, workload), nginx, options).await;
    }
    let mut single = Stage::set_up(Scene::Plain, rig, options.crowd).await?;
    let comparison = alternate(workload, target(stage, workload), target(&single, workload), options).await?;
    single.core.stop().await?;
    Ok(comparison)
}

fn target<'a>(stage: &'a Stage, workload: &Workload) -> Target<'a> {
    let Core { process, port, .. } = &stage.core;
    Target {
        process,
        port: *port,
        mcp_path: "/mcp/all",
        tokens: stage.tokens(workload.ask),
        ask: workload.ask,
    }
}

/// Taking turns lets both sides feel the same noise.
async fn alternate(
    workload: &'static Workload,
    mesh: Target<'_>,
    baseline: Target<'_>,
    options: &Options,
) -> Result<Comparison> {
    let span = Duration::from_secs(options.seconds);
    let process = mesh.process;
    let mut mesh = Load::connect(mesh, options.connections.get()).await?;
    let mut baseline = Load::connect(baseline, options.connections.get()).await?;
    let mut runs = Vec::new();
    for run in 1..=options.runs.get() {
        let ours = mesh.measure(span).await?;
        let theirs = baseline.measure(span).await.context("the baseline failed")?;
        eprintln!(
            "{} {run}/{}: {:.1} µs against {:.1}",
            workload.name, options.runs, ours.cpu_micros, theirs.cpu_micros
        );
        runs.push((ours, theirs));
    }
    Ok(Comparison { workload, runs, peak_mib: process.peak_resident_mib()? })
}

async fn time_starts(rig: &Rig, options: &Options) -> Result<Starts> {
    let mut starts = Starts::default();
    for run in 1..=options.runs.get() {
        let Stage { mut core, .. } = Stage::set_up(Scene::Plain, rig, options.crowd).await?;
        let first = core.ready_in;
        core.restart().await?;
        eprintln!("{} {run}/{}: {first:.1?}, then {:.1?}", workload::START, options.runs, core.ready_in);
        starts.first.push(first);
        starts.again.push(core.ready_in);
        core.stop().await?;
    }
    Ok(starts)
}
