//! Starting a worker's process, logging what it prints, and seeing it end.
//!
//! The process's standard input is its channel. Its output is another socket, which is also its
//! lifeline: `supervisor.py` kills the worker when the server's end of that closes, for any reason.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::process::Command;
use tokio::sync::oneshot;
use tokio::time::timeout;

const SUPERVISOR: &str = include_str!("deltawire_worker/supervisor.py");
/// All that a worker gets of the server's environment: what an interpreter needs to find itself.
const INHERITED: [&str; 6] =
    ["PATH", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE", "TMPDIR"];
const MAX_LINE_BYTES: u64 = 4096;
const LAST_OUTPUT_BYTES: usize = 2048;
/// How long a process may take to end, and its output to arrive.
const GRACE: Duration = Duration::from_secs(3);

/// Dropping it ends the process.
pub(super) struct Process {
    _wanted: oneshot::Sender<()>,
    ended: oneshot::Receiver<io::Result<ExitStatus>>,
    last_output: Arc<Mutex<String>>,
}

/// A bare name is looked for on the `PATH`. Beside the server is where a virtual environment has it.
pub(super) fn interpreter(chosen: Option<&Path>) -> PathBuf {
    if let Some(path) = chosen {
        let whole = std::path::absolute(path).ok().filter(|_| path.components().count() > 1);
        return whole.unwrap_or_else(|| path.to_owned());
    }
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name("python3"));
    beside.filter(|path| path.is_file()).unwrap_or_else(|| "python3".into())
}

impl Process {
    /// `place` is kept until the process is gone.
    pub fn start(
        interpreter: &Path,
        user: &str,
        place: impl Send + 'static,
    ) -> io::Result<(Self, UnixStream)> {
        let ((channel, its_channel), (output, its_output)) = (socket_pair()?, socket_pair()?);
        let mut child = Command::new(interpreter)
            .args(["-u", "-c", "import os; exec(os.environ.pop('DELTAWIRE_WORKER'))"])
            // Python looks for modules in its current folder.
            .current_dir("/")
            .env_clear()
            .envs(environment())
            .stdin(its_channel)
            .stdout(its_output.try_clone()?)
            .stderr(its_output)
            // Ctrl-C in the server's terminal leaves running statements their time to finish.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        let (output, lifeline) = output.into_split();
        let last_output = Arc::default();
        let mut logging = tokio::spawn(log(output, user.to_owned(), Arc::clone(&last_output)));
        let ((wanted, unwanted), (report, ended)) = (oneshot::channel(), oneshot::channel());
        tokio::spawn(async move {
            let _place = place;
            tokio::select! {
                _ = child.wait() => {}
                _ = unwanted => {}
            }
            drop(lifeline);
            if timeout(GRACE, child.wait()).await.is_err() {
                let _ = child.start_kill();
            }
            let status = child.wait().await;
            let _ = timeout(GRACE, &mut logging).await;
            logging.abort();
            let _ = report.send(status);
        });
        Ok((Self { _wanted: wanted, ended, last_output }, channel))
    }

    pub fn forget_output(&self) {
        self.last_output.lock().clear();
    }

    /// How it ended and what it printed last, once its channel has closed.
    pub async fn obituary(&mut self) -> String {
        // The supervisor passes a signal on as a shell does.
        let how = match timeout(2 * GRACE, &mut self.ended).await {
            Ok(Ok(Ok(status))) => match status.code() {
                Some(137) => "was killed, perhaps for lack of memory".to_owned(),
                Some(code @ 129..=192) => format!("crashed with signal {}", code - 128),
                Some(code) => format!("exited with status {code}"),
                None => format!("ended with {status}"),
            },
            _ => "closed its channel".to_owned(),
        };
        match self.last_output.lock().trim() {
            "" => format!("{how}."),
            output => format!("{how}. It last printed:\n{output}\n"),
        }
    }
}

fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (own, other) = StdStream::pair()?;
    own.set_nonblocking(true)?;
    Ok((UnixStream::from_std(own)?, other.into()))
}

fn environment() -> Vec<(&'static str, OsString)> {
    // The worker has a home of its own, and would miss what `pip install --user` put in this one.
    let user_base = std::env::home_dir().map(|home| ("PYTHONUSERBASE", home.join(".local").into()));
    let inherited = INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let own = [
        ("DELTAWIRE_WORKER", SUPERVISOR),
        ("LANG", "C.UTF-8"),
        ("PYTHONHASHSEED", "0"),
        // Each core has a worker already.
        ("OMP_NUM_THREADS", "1"),
    ];
    let own = own.into_iter().map(|(name, value)| (name, value.into()));
    user_base.into_iter().chain(inherited).chain(own).collect()
}

async fn log(output: OwnedReadHalf, user: String, last: Arc<Mutex<String>>) {
    let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
    while let Ok(1..) = (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).await {
        let line = String::from_utf8_lossy(&bytes);
        tracing::info!(user, line = line.trim_end(), "a Python worker printed");
        let mut last = last.lock();
        last.push_str(&line);
        let excess = last.floor_char_boundary(last.len().saturating_sub(LAST_OUTPUT_BYTES));
        last.drain(..excess);
        bytes.clear();
    }
}
