//! A large file's head start: one plain stream, for as long as that is fast.
//!
//! A job copies every byte into its ring and out again, which costs a fifth more on a machine that is short of CPU. A
//! file needs no ring, since it can be read again. Nothing that the stream says is believed: the bytes that arrived are
//! counted, and a job sends the rest.

use std::{cell::Cell, future::pending, path::Path, time::Duration};

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use tar::Header;
use tokio::{
    fs::File,
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, duplex},
    time::sleep,
};
use tokio_util::io::{InspectReader, InspectWriter};

use super::{DESTINATION, PRELUDE, Shell};
use crate::stdio::PIPE;

/// The size from which a file gets a head start.
pub const LARGE: u64 = 32 << 20;
/// The head start ends once less than this has passed in [`WHILE`]. On a slower link a job may compress.
const FAST: u64 = 8 << 20;
const WHILE: Duration = Duration::from_secs(2);

const RECEIVE: &str = r#"{ [ -f "$to" ] || [ ! -e "$to" ]; } && exec 3>&1 >"$to" && echo $$ >&3 && exec cat"#;
/// Ends the process `$3` if it is still writing, and prints the size.
const SETTLE: &str = r#"while [ "/proc/$3/fd/1" -ef "$to" ]; do kill -9 "$3"; done 2>/dev/null; stat -Lc %s -- "$to""#;
/// Sends the file `$1` from the offset `$2` on, if it is still the inode `$3`.
const SEND_FROM: &str = r#"exec <"$1"
[ "$(stat -Lc %i -- "$1")" = "$3" ] || { echo "it was replaced while it was read" >&2; exit 1; }
dd bs=1 skip="$2" count=0 2>/dev/null && exec cat"#;

/// Runs `stream` while `count` grows fast.
async fn while_fast(count: &Cell<u64>, stream: impl Future) {
    let slowing = async {
        let mut due = 0;
        while count.get() >= due {
            due = count.get() + FAST;
            sleep(WHILE).await;
        }
    };
    tokio::select! {
        _ = stream => {}
        () = slowing => {}
    }
}

/// Sends what it can of the first `size` bytes of a file. Returns how many the node has.
pub async fn upload(
    shell: &Shell,
    local: &Path,
    size: u64,
    [remote, name]: [&str; 2],
    bar: &ProgressBar,
) -> Result<u64> {
    let (count, mut pid) = (Cell::new(0), String::new());
    let file = InspectReader::new(File::open(local).await?.take(size), |bytes| {
        count.set(count.get() + bytes.len() as u64);
        bar.set_position(count.get());
    });
    let ((mut content, mut stdin), (answers, mut stdout)) = (duplex(PIPE), duplex(PIPE));
    let feed = async {
        // Nothing is sent to a process that could not be ended.
        BufReader::new(answers).take(16).read_line(&mut pid).await?;
        io::copy_buf(&mut BufReader::with_capacity(PIPE, file), &mut content).await?;
        drop(content);
        pending::<io::Result<()>>().await
    };
    let (script, arguments) = (format!("{DESTINATION}{RECEIVE}"), [remote, name]);
    let stream = Box::pin(shell.unchecked(&script, &arguments, Some(&mut stdin), &mut stdout));
    while_fast(&count, async {
        tokio::select! {
            _ = stream => {}
            _ = feed => {}
        }
    })
    .await;
    if pid.trim().parse::<u32>().is_err() {
        return Ok(0);
    }
    let mut said = Vec::new();
    shell.script(&format!("{DESTINATION}{SETTLE}"), &[remote, name, pid.trim()], None, &mut said).await?;
    Ok(String::from_utf8_lossy(&said).trim().parse().ok().filter(|arrived| *arrived <= size).unwrap_or(0))
}

/// Writes the file `remote` of the folder `base` as a tar stream. `facts` are its size, mode, time and inode.
pub async fn download(
    shell: &Shell,
    [base, remote]: [&str; 2],
    facts: &str,
    mut archive: impl AsyncWrite + Unpin,
) -> Result<()> {
    let (header, inode) = read_facts(facts).with_context(|| format!("the node said {facts:.80}"))?;
    let (count, script, size) = (Cell::new(0), format!("{PRELUDE}{SEND_FROM}"), header.size()?);
    archive.write_all(header.as_bytes()).await?;
    let mut archive = InspectWriter::new(archive, |bytes| count.set(count.get() + bytes.len() as u64));
    while_fast(&count, shell.unchecked(&script, &[base, remote, "0", inode], None, &mut archive)).await;
    if count.get() < size {
        shell.script(&script, &[base, remote, &count.get().to_string(), inode], None, &mut archive).await?;
    }
    anyhow::ensure!(count.get() >= size, "it became shorter while it was read; copy it when nothing is writing to it");
    Ok(())
}

fn read_facts(facts: &str) -> Option<(Header, &str)> {
    let [size, mode, time, inode] = facts.lines().last()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let mut header = Header::new_gnu();
    header.set_path("file").ok()?;
    header.set_size(size.parse().ok()?);
    header.set_mode(u32::from_str_radix(mode, 8).ok()?);
    header.set_mtime(time.parse().unwrap_or_default());
    header.set_cksum();
    Some((header, inode))
}
