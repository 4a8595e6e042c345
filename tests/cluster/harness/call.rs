//! One process: how to start it, and what to expect of it.

use std::{
    ffi::OsStr,
    fs::{self, File},
    path::Path,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, eventually};

#[must_use = "nothing runs until `ok`, `fails`, `outcome` or `start`"]
pub struct Call {
    command: Command,
    stdin: Vec<u8>,
    patience: Duration,
}

/// A process in the background. It is killed on drop.
pub struct Running {
    child: Child,
    shown: String,
    /// Its streams are files, so that it never waits for a reader.
    streams: TempDir,
    patience: Duration,
}

#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Call {
    /// Any program, with its arguments, split into words as a shell would.
    pub fn new(line: impl AsRef<str>) -> Self {
        let (program, rest) = line.as_ref().split_once(' ').unwrap_or((line.as_ref(), ""));
        Self::of(Command::new(program)).words(rest)
    }

    pub(super) fn of(command: Command) -> Self {
        Self { command, stdin: Vec::new(), patience: PATIENCE }
    }

    pub(super) fn words(mut self, line: &str) -> Self {
        self.command.args(shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in: {line}")));
        self
    }

    /// One more argument, exactly as given.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// The call as `"$@"` of a script for bash, in which a pipeline fails if any part does.
    pub fn in_script(self, script: &str) -> Self {
        let mut command = Command::new("bash");
        command
            .args(["-o", "pipefail", "-c", script, "bash"])
            .arg(self.command.get_program())
            .args(self.command.get_args());
        Self { command, ..self }
    }

    /// The process, for a test that needs to choose its streams.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// For what may take longer than [`PATIENCE`].
    pub fn within(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub fn start(mut self) -> Running {
        let streams = TempDir::new().unwrap();
        let file = |name: &str| streams.path().join(name);
        fs::write(file("stdin"), &self.stdin).unwrap();
        self.command.stdin(File::open(file("stdin")).unwrap());
        self.command.stdout(File::create(file("stdout")).unwrap()).stderr(File::create(file("stderr")).unwrap());
        let shown = format!("{:?}", self.command);
        let child = self.command.spawn().unwrap_or_else(|error| panic!("cannot start {shown}: {error}"));
        Running { child, shown, streams, patience: self.patience }
    }

    /// Runs it, however it ends.
    #[track_caller]
    pub fn outcome(self) -> Outcome {
        self.start().finish()
    }

    /// Runs it, and expects success. Returns stdout without its last newline.
    #[track_caller]
    pub fn ok(self) -> String {
        self.outcome().ok()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("not JSON ({error}): {text}"))
    }

    /// The `items` of the JSON that it prints.
    #[track_caller]
    pub fn items(self) -> Vec<Value> {
        self.json()["items"].as_array().expect("a list of items").clone()
    }

    /// Runs it, and expects it to fail with `reason` on stderr.
    #[track_caller]
    pub fn fails(self, reason: &str) -> Outcome {
        self.outcome().fails(reason)
    }
}

impl Running {
    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(stream)).unwrap()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until `text` is on stdout or stderr.
    #[track_caller]
    pub fn await_output(&mut self, text: &str) {
        eventually(&format!("{text:?} from {}", self.shown), || {
            let ended = self.has_ended();
            let printed = self.stdout() + &self.stderr();
            assert!(printed.contains(text) || !ended, "{} ended without {text:?}:\n{printed}", self.shown);
            printed.contains(text)
        });
    }

    /// Sends a signal by name, such as `INT`.
    #[track_caller]
    pub fn signal(&self, name: &str) {
        Call::new(format!("sh -c 'kill -s {name} {}'", self.child.id())).ok();
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let start = Instant::now();
        while !self.has_ended() {
            assert!(start.elapsed() < self.patience, "{} did not end:\n{}", self.shown, self.stderr());
            thread::sleep(Duration::from_millis(10));
        }
        let code = self.child.wait().unwrap().code();
        Outcome { command: self.shown.clone(), code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded(), "{} ended with {:?}:\n{}{}", self.command, self.code, self.stdout, self.stderr);
        self.stdout.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn fails(self, reason: &str) -> Self {
        assert!(!reason.is_empty(), "say why it should fail");
        assert!(!self.succeeded(), "{} should have failed with {reason:?}:\n{}", self.command, self.stdout);
        assert!(self.stderr.contains(reason), "{} failed, but not with {reason:?}:\n{}", self.command, self.stderr);
        self
    }
}
