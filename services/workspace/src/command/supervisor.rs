//! The process between the server and a command. It has none of the server's variables, files or memory.

use std::{
    io::{self, BufRead, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitCode, Stdio},
    sync::mpsc,
    thread,
};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group};

use super::{NOTICE, Order, environment, git_guard::Guard, git_settings::GitSettings, walls};
use crate::folder::Folder;

/// What a shell ends with when it cannot run something.
const NOT_RUN: u8 = 126;

/// Reads an [`Order`], and ends as its command does. What either has to say goes to standard output.
pub fn supervise() -> ExitCode {
    serve().map_or_else(
        |error| {
            let _ = writeln!(io::stdout(), "The command could not be run: {error}");
            NOT_RUN.into()
        },
        ExitCode::from,
    )
}

fn serve() -> io::Result<u8> {
    let mut line = String::new();
    io::stdin().lock().read_line(&mut line)?;
    let mut order: Order = serde_json::from_str(&line)?;
    let home =
        order.environment.iter().find(|(name, _)| name == "HOME").filter(|_| order.is_walled);
    let mut git_settings = None;
    match home.map(|(_, home)| GitSettings::of(home.as_ref())) {
        Some(GitSettings::Harmless(files)) => order.readable.extend(files),
        Some(GitSettings::Copied(text)) => git_settings = Some(text),
        None => {}
    }
    // Without a terminal, nothing can be typed into the user's, and its Ctrl-C does not end the supervisor first.
    rustix::process::setsid()?;
    // The server's own keeps every file private.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let folder = Folder::open(&order.workspace)?;
    rustix::process::fchdir(folder.dir())?;
    let temporary = Folder::open(&order.temporary)?;
    let guards = Vec::from_iter(order.guarded.iter().map(|git| Guard::new(&folder, git)));

    // Walls hold for the thread that raises them and for what it starts, so the supervisor stays outside.
    let started = thread::scope(|scope| scope.spawn(|| start(&order, git_settings)).join());
    let mut shell = started.map_err(|_| io::Error::other("its walls could not be raised"))??;
    let group = Pid::from_child(&shell);

    let (ended, end) = mpsc::channel();
    let abandoned = ended.clone();
    thread::spawn(move || ended.send(shell.wait().ok()));
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        abandoned.send(None)
    });
    let status = end.recv().ok().flatten();
    let _ = kill_process_group(group, Signal::KILL);
    end_descendants();
    for report in guards.into_iter().flat_map(|guard| guard.put_back(&temporary)) {
        let _ = writeln!(io::stdout(), "\n{NOTICE}{report}");
    }
    let code =
        status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
}

fn start(order: &Order, git_settings: Option<String>) -> io::Result<Child> {
    let mut implied = environment::implied(&order.temporary, order.is_walled);
    if order.is_walled {
        walls::raise(order)?;
    }
    if let Some(text) = git_settings {
        // Behind the walls, so that no link which a command has left can lead it elsewhere.
        let copy = order.temporary.join(".gitconfig");
        std::fs::write(&copy, text)?;
        implied.push(("GIT_CONFIG_GLOBAL", copy));
    }
    let shell =
        ["/bin/bash", "/bin/sh"].into_iter().find(|shell| std::path::Path::new(shell).exists());
    Command::new(shell.unwrap_or("sh"))
        .args(["-c", "--", &order.line])
        .envs(implied)
        .envs(order.environment.iter().cloned())
        .stdin(Stdio::null())
        .stderr(io::stdout())
        .process_group(0)
        .spawn()
}

/// Whatever has left the shell's group becomes this process's child as its parents end.
fn end_descendants() {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                children().for_each(|child| _ = kill_process(child, Signal::KILL));
                thread::sleep(std::time::Duration::from_millis(1));
            }
            Err(_) => return,
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let own = std::process::id().to_string();
    let child = move |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let status = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name, which may hold anything, come the state and the parent.
        let parent =
            status.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
        Pid::from_raw(id).filter(|_| parent == own.as_bytes())
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child)
}
