//! The small process between Core and a stdio server.
//!
//! The server inherits its pipes, so no message passes through here. The supervisor only watches for Core's
//! end of stdin to close, which happens whether Core let the server go or was killed outright, and then ends
//! the server's whole process tree.

use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitCode},
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, WaitOptions, kill_process_group, wait},
};

/// Starts the one line by which the supervisor tells Core about the sandbox. A warning may follow it.
pub(super) const REPORT: &str = "mesh-supervisor-report:";
pub(super) const UNCONFINED: &str = "this system cannot keep the process out of the data folder, so it can \
                                     read the master key and the admin's token";

/// How long a server gets to stop by itself once its stdin has closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// Runs `command` in `cwd`, out of sight of any folder that is `hidden`, and exits as it did.
pub fn supervise(hidden: Option<&Path>, cwd: &Path, command: &[OsString]) -> ExitCode {
    // Descendants that leave the process group are handed to us when their parents die.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let spawned = match hidden {
        Some(hidden) => spawn_confined(hidden, cwd, command).map(|(child, warning)| {
            report(&format!("{REPORT}{warning}"));
            child
        }),
        None => base_command(command, cwd).spawn(),
    };
    let child = match spawned {
        Ok(child) => Pid::from_child(&child),
        Err(error) => {
            let place = if cwd.is_dir() { "" } else { ": its working folder does not exist" };
            report(&format!("cannot run {}{place}: {error}", command[0].display()));
            return ExitCode::from(127);
        }
    };
    thread::spawn(move || {
        await_hangup();
        for signal in [Signal::TERM, Signal::KILL] {
            thread::sleep(GRACE);
            let _ = kill_process_group(child, signal);
        }
    });
    let code = await_exit(child);
    let _ = kill_process_group(child, Signal::KILL);
    #[cfg(target_os = "linux")]
    end_adopted();
    ExitCode::from(code)
}

/// In one write, so that the server's own output cannot land inside it.
fn report(line: &str) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{line}\n").as_bytes());
}

fn base_command(command: &[OsString], cwd: &Path) -> Command {
    let mut process = Command::new(&command[0]);
    process.args(&command[1..]).current_dir(cwd).process_group(0);
    process
}

#[cfg(target_os = "linux")]
fn spawn_confined(hidden: &Path, cwd: &Path, command: &[OsString]) -> io::Result<(Child, String)> {
    super::confine::spawn(hidden, cwd, || base_command(command, cwd))
}

#[cfg(not(target_os = "linux"))]
fn spawn_confined(hidden: &Path, cwd: &Path, command: &[OsString]) -> io::Result<(Child, String)> {
    const SANDBOX: &str = "/usr/bin/sandbox-exec";
    const PROFILE: &str =
        r#"(version 1) (allow default) (deny file-read* file-write* (subpath (param "HIDDEN")))"#;
    if !Path::new(SANDBOX).exists() {
        return Ok((base_command(command, cwd).spawn()?, UNCONFINED.to_owned()));
    }
    let mut parameter = OsString::from("HIDDEN=");
    parameter.push(hidden);
    let wrapper = [SANDBOX.into(), "-p".into(), PROFILE.into(), "-D".into(), parameter];
    Ok((base_command(&[&wrapper[..], command].concat(), cwd).spawn()?, String::new()))
}

fn await_hangup() {
    let stdin = io::stdin();
    // macOS forgets the request once there is data to read, so there it is renewed.
    let renewal = cfg!(target_os = "macos").then_some(Timespec { tv_sec: 1, tv_nsec: 0 });
    while !matches!(poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], renewal.as_ref()), Ok(1..)) {}
}

/// Reaps children until `child` is among them, and returns its exit code as a shell would.
fn await_exit(child: Pid) -> u8 {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                let signalled = || 128 + status.terminating_signal().unwrap_or(0);
                return status.exit_status().unwrap_or_else(signalled) as u8;
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return 1,
        }
    }
}

/// Kills our children, whose own then become ours, until there are none.
#[cfg(target_os = "linux")]
fn end_adopted() {
    let own = std::process::id().to_string();
    let child_pid = |entry: io::Result<std::fs::DirEntry>| {
        let stat = std::fs::read(entry.ok()?.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?;
        Pid::from_raw(stat.split(' ').next()?.parse().ok()?).filter(|_| parent == own)
    };
    while wait(WaitOptions::NOHANG).is_ok() {
        for pid in std::fs::read_dir("/proc").into_iter().flatten().filter_map(child_pid) {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        thread::sleep(Duration::from_millis(1));
    }
}
