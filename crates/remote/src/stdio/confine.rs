//! Keeps a child out of the data folder on Linux, by the best means that the system allows.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command},
};

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
};
use rustix::{
    io::Errno,
    mount::{MountFlags, MountPropagationFlags, mount, mount_change},
    process::{Signal, getegid, geteuid, set_parent_process_death_signal},
    thread::{CapabilitySet, UnshareFlags, remove_capability_from_bounding_set, unshare_unsafe},
};

use super::supervisor::UNCONFINED;

/// Marks a failure as the sandbox's, since only an error number crosses from the forked child.
const NOT_AVAILABLE: Errno = Errno::OPNOTSUPP;

#[derive(Clone, Copy)]
enum Means {
    /// An empty file system over the folder, in the child's own mount namespace. Nothing else changes.
    Cover,
    /// Where namespaces are forbidden, as in most containers and on Ubuntu.
    Landlock,
}

/// Returns the child, and a warning if there is anything that an admin should know.
pub(super) fn spawn(hidden: &Path, cwd: &Path, command: impl Fn() -> Command) -> io::Result<(Child, String)> {
    let landlock_warning = format!(
        "this system allows no mount namespace, so Landlock hides the data folder; a file or folder that is \
         created directly in a folder above {} cannot be used until the process restarts",
        hidden.display()
    );
    for (means, warning) in [(Means::Cover, String::new()), (Means::Landlock, landlock_warning)] {
        match spawn_with(Some(means), hidden, cwd, command()) {
            Err(error) if error.raw_os_error() == Some(NOT_AVAILABLE.raw_os_error()) => {}
            spawned => return Ok((spawned?, warning)),
        }
    }
    Ok((spawn_with(None, hidden, cwd, command())?, UNCONFINED.to_owned()))
}

#[expect(unsafe_code, reason = "the child confines itself between fork and exec")]
fn spawn_with(means: Option<Means>, hidden: &Path, cwd: &Path, mut command: Command) -> io::Result<Child> {
    let (hidden, cwd) = (hidden.to_owned(), cwd.to_owned());
    let confine = move || {
        match means {
            Some(Means::Cover) => cover(&hidden),
            Some(Means::Landlock) => landlock(&hidden).map_err(io::Error::other),
            None => Ok(()),
        }
        .map_err(|_| NOT_AVAILABLE)?;
        // A working folder entered before the cover went on would still lead beneath it.
        std::env::set_current_dir(&cwd)?;
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the supervisor has one thread at this point, so no lock can be held across the fork.
    unsafe { command.pre_exec(confine) }.spawn()
}

#[expect(unsafe_code, reason = "unshare has no safe wrapper")]
fn cover(hidden: &Path) -> io::Result<()> {
    let (user, group) = (geteuid(), getegid());
    let flags =
        if user.is_root() { UnshareFlags::NEWNS } else { UnshareFlags::NEWNS | UnshareFlags::NEWUSER };
    // SAFETY: only unsharing the table of file descriptors is unsafe, and these flags do not.
    unsafe { unshare_unsafe(flags) }?;
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    }
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    mount("mesh", hidden, "tmpfs", MountFlags::RDONLY, None)?;

    // With any of these, root could lift the cover or reach around it through another process.
    use CapabilitySet as Set;
    for capability in [Set::SYS_ADMIN, Set::SYS_PTRACE, Set::DAC_READ_SEARCH, Set::SYS_RAWIO, Set::SYS_MODULE]
    {
        remove_capability_from_bounding_set(capability)?;
    }
    // Kernels before 5.8 do not have this one.
    remove_capability_from_bounding_set(Set::PERFMON)
        .or_else(|error| if error == Errno::INVAL { Ok(()) } else { Err(error.into()) })
}

/// Landlock can only allow, so this allows everything that stands beside the way to the folder.
fn landlock(hidden: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut beside = Vec::new();
    for (step, folder) in hidden.ancestors().zip(hidden.ancestors().skip(1)) {
        // A link would be followed, and might lead to a folder above the hidden one.
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        beside.extend(entries.filter(|path| path != step && !path.is_symlink()));
    }
    // Names may be listed and folders made anywhere; it is the files' contents that matter.
    let guarded = AccessFs::from_all(ABI::V3) & !(AccessFs::ReadDir | AccessFs::MakeDir);
    let ruleset = Ruleset::default().handle_access(guarded)?.create()?;
    match ruleset.add_rules(path_beneath_rules(beside, guarded))?.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err("this kernel has no Landlock".into()),
        _ => Ok(()),
    }
}
