//! Exit codes. Ours lie where a job's own rarely do, so that a pipeline can tell whose failure it was.

pub const FAILURE: u8 = 1;
pub const NO_ROOM: u8 = 121;
pub const LAUNCH_FAILED: u8 = 122;
/// The node went while a command ran on it. As after a failed launch, the job may be tried again.
pub const NODE_LOST: u8 = LAUNCH_FAILED;
pub const DENIED: u8 = 123;
pub const TIMED_OUT: u8 = 124;
/// Takes the place of [`FAILURE`] in commands that pass on another command's code.
pub const OUR_FAILURE: u8 = 125;
/// What a shell exits with when there is no such program.
pub const NOT_FOUND: u8 = 127;
/// What a shell reports for a process that SIGKILL ended.
pub const KILLED: u8 = 137;
/// What a shell reports for a process that SIGPIPE ended.
pub const CLOSED_PIPE: u8 = 141;
/// What `ssh` exits with when it cannot connect.
pub const NO_SSH_CONNECTION: u8 = 255;

/// An error with an exit code of its own.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Exit {
    pub code: u8,
    pub message: String,
}

/// Why work on a node was cut off. Its code counts only where the exit code is that of the user's command.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CutOff {
    pub code: u8,
    pub message: String,
}

impl Exit {
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// Ends with `code` and prints nothing more. Zero is success.
    pub fn quietly(code: u8) -> anyhow::Result<()> {
        if code == 0 { Ok(()) } else { Err(Self::new(code, "").into()) }
    }
}
