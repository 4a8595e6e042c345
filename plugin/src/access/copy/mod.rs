//! Files to and from a node. Each copy is a job that runs `tar` or `cat`, so it goes on after a broken connection.

mod head_start;
mod pack;
mod select;
mod unpack;

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
pub use select::Filter;
use select::Pattern;
use tokio::io::DuplexStream;

use super::{Failed, Shell};
use crate::console;
use crate::exit::{CLOSED_PIPE, Exit};
use crate::stdio::{self, PIPE};

const RECEIVE_FOLDER: &str = r#"mkdir -p -- "$1" && cd -- "$1" && exec tar -xof -"#;
/// Sets `to` to where the file named `$2` goes, given the path `$1`, and makes its folder.
const DESTINATION: &str = r#"to=$1; case $to in */) to=$to$2;; *) [ ! -d "$to" ] || to=$to/$2;; esac
mkdir -p -- "$(dirname -- "$to")" || exit
"#;
/// It gets the mode `$3`, and has its first `$4` bytes already.
const RECEIVE_FILE: &str =
    r#"if [ "$4" = 0 ]; then cat >"$to"; else cat >>"$to"; fi && { [ ! -f "$to" ] || chmod -- "$3" "$to"; }"#;
/// What each of the scripts below begins with: it goes to the folder `$1`, and defines `pack`. GNU tar sends a file
/// that grew as it was, but exits with 1.
const PRELUDE: &str = r#"unset CDPATH; [ -z "$1" ] || cd -- "$1" 2>/dev/null || exit 44; shift
pack() {
  tar --warning=no-file-changed --version >/dev/null 2>&1 || exec tar "$@"
  { said=$(tar --warning=no-file-changed "$@" 2>&1 >&3); code=$?; } 3>&1
  [ $code != 1 ] || [ "$said" ] || exit 0
  echo "$said" >&2; exit $code
}
"#;
/// With `$2`, a folder is not sent. Of a file of `$3` bytes or more, only some facts are told.
const SEND: &str = r#"if [ -d "$1" ]; then [ -z "$2" ] || exit 45; cd -- "$1" && pack -cf - .
elif [ -f "$1" ] && [ "$(stat -Lc %s -- "$1")" -ge "$3" ] 2>/dev/null; then stat -Lc '%s %a %Y %i' -- "$1" >&2; exit 46
elif [ -e "$1" ]; then cd -- "$(dirname -- "$1")" && pack -chf - "./$(basename -- "$1")"
else exit 44; fi"#;
const SEND_THESE: &str = r#"cd -- "$1" && shift && pack -cf - "$@""#;
/// The folders, an empty name, and all else.
const LIST: &str = r#"[ -d "$1" ] || exit 44; cd -- "$1" || exit
find . $2 -type d -print0 && printf '\0' && find . $2 ! -type d -print0"#;
// How those scripts exit.
const MISSING: u8 = 44;
const IS_FOLDER: u8 = 45;
const IS_LARGE: u8 = 46;
/// Of the names in one command, so that they fit any machine's command line.
const NAMES_AT_ONCE: usize = 200;

/// A folder's contents go into `remote`. A file becomes `remote`, or goes into it if that is a folder.
pub async fn upload(shell: &Shell, local: &Path, remote: &str, filter: &Filter) -> Result<()> {
    let context = || format!("cannot copy {} to {remote}", local.display());
    let metadata = fs::metadata(local).with_context(context)?;
    let (is_folder, source, filter) = (metadata.is_dir(), local.to_owned(), filter.clone());
    let total = || if is_folder { pack::size(local, &filter) } else { metadata.is_file().then_some(metadata.len()) };
    let bar = console::bar(&local.display().to_string(), total);
    let name = local.file_name().unwrap_or_default().to_string_lossy();
    let mut arrived = 0;
    if metadata.is_file() && metadata.len() >= head_start::LARGE {
        let begun = Box::pin(head_start::upload(shell, local, metadata.len(), [remote, &name], &bar));
        arrived = begun.await.with_context(context)?;
    }
    let counter = bar.clone().with_position(arrived);
    let (mut content, packing) = stdio::from_thread(move |pipe| {
        let writer = io::BufWriter::with_capacity(PIPE, counter.wrap_write(pipe));
        if is_folder { pack::folder(&source, &filter, writer) } else { pack::file(&source, arrived, writer) }
    });
    let script = if is_folder { RECEIVE_FOLDER.into() } else { format!("{DESTINATION}{RECEIVE_FILE}") };
    let arguments = [remote, &name, &format!("{:o}", pack::mode(&metadata)), &arrived.to_string()];
    let sent = shell.script(&script, &arguments, Some(&mut content), &mut tokio::io::sink()).await;
    drop(content);
    // A broken pipe only says that the node stopped reading, and `sent` says why.
    let is_cut_off = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
    };
    let packed = packing.await?.or_else(|error| if is_cut_off(&error) { Ok(()) } else { Err(error) });
    packed.and(sent).with_context(context)
}

/// The mirror of [`upload`], from a node to this machine.
pub struct Download<'a> {
    pub shell: &'a Shell,
    /// A file, a folder or, if there is none of that name, a pattern. Its matches go into `local`.
    pub remote: &'a str,
    pub local: &'a Path,
    pub filter: &'a Filter,
    /// Where a relative pattern is matched, and a path sought if it is not in the folder that the node's commands start in.
    pub workdir: Option<&'a str>,
    /// Whether it is no error that there is nothing to copy.
    pub is_optional: bool,
}

impl Download<'_> {
    pub async fn run(&self) -> Result<()> {
        let bar = console::bar(self.remote, || None);
        let find = async {
            let workdir = self.workdir.filter(|_| !self.remote.starts_with('/'));
            for base in std::iter::once("").chain(workdir) {
                if self.by_name(base, &bar).await? {
                    return Ok(());
                }
            }
            let is_found = match Pattern::of(self.remote)? {
                Some(pattern) => self.by_listing(workdir.unwrap_or_default(), Some(pattern), &bar).await?,
                None => false,
            };
            ensure!(is_found || self.is_optional, "no such file or folder");
            Ok(())
        };
        Box::pin(find).await.with_context(|| format!("cannot copy {} to {}", self.remote, self.local.display()))
    }

    /// False if nothing in the folder `base` has the name.
    async fn by_name(&self, base: &str, bar: &ProgressBar) -> Result<bool> {
        let (name, no_folder) =
            (self.remote.rsplit('/').next(), if self.filter.exclude.is_empty() { "" } else { "true" });
        let send = async |archive: &mut DuplexStream| {
            let arguments = [base, self.remote, no_folder, &head_start::LARGE.to_string()];
            let sent = self.shell.script(&format!("{PRELUDE}{SEND}"), &arguments, None, archive).await;
            match sent.as_ref().err().and_then(anyhow::Error::downcast_ref) {
                Some(Failed { code: IS_LARGE, complaint: facts }) => {
                    Box::pin(head_start::download(self.shell, [base, self.remote], facts, archive)).await
                }
                _ => sent,
            }
        };
        match self.receive(name, bar, send).await {
            Err(error) if exits_with(&error, IS_FOLDER) => self.by_listing(base, None, bar).await,
            Err(error) if exits_with(&error, MISSING) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    /// Copies a part of a folder. False if a pattern matches nothing.
    async fn by_listing(&self, base: &str, pattern: Option<Pattern<'_>>, bar: &ProgressBar) -> Result<bool> {
        let root = pattern.as_ref().map_or(self.remote, |it| it.root);
        let depth = pattern.as_ref().and_then(|it| it.depth).filter(|_| self.filter.exclude.is_empty());
        let (depth, mut listing) = (depth.map(|it| format!("-maxdepth {it}")).unwrap_or_default(), Vec::new());
        match self.shell.script(&format!("{PRELUDE}{LIST}"), &[base, root, &depth], None, &mut listing).await {
            Err(error) if exits_with(&error, MISSING) => return Ok(false),
            outcome => outcome?,
        }
        let listing = String::from_utf8_lossy(&listing);
        let (folders, others) = listing.split_once("\0\0").unwrap_or_default();
        let listing: Vec<_> = paths(folders).map(|it| (it, true)).chain(paths(others).map(|it| (it, false))).collect();
        let chosen = self.filter.choose(&listing, pattern.as_ref())?;
        for some in chosen.chunks(NAMES_AT_ONCE) {
            let names: Vec<_> = some.iter().map(|path| format!("./{path}")).collect();
            let arguments: Vec<_> = [base, root].into_iter().chain(names.iter().map(String::as_str)).collect();
            let script = format!("{PRELUDE}{SEND_THESE}");
            self.receive(None, bar, async |archive| self.shell.script(&script, &arguments, None, archive).await)
                .await?;
        }
        if pattern.is_none() {
            fs::create_dir_all(self.local)?;
        }
        Ok(pattern.is_none() || !chosen.is_empty())
    }

    /// Unpacks the tar stream that `send` writes.
    async fn receive(
        &self,
        name: Option<&str>,
        bar: &ProgressBar,
        send: impl AsyncFnOnce(&mut DuplexStream) -> Result<()>,
    ) -> Result<()> {
        let (local, name, counter) = (self.local.to_owned(), name.map(str::to_owned), bar.clone());
        let (mut archive, unpacking) =
            stdio::to_thread(move |pipe| unpack::unpack(counter.wrap_read(pipe), &local, name.as_deref()));
        let received = send(&mut archive).await;
        drop(archive);
        match (received, unpacking.await?) {
            // Unpacking failed first, and closed the pipe.
            (Err(closed), Err(cause)) if closed.downcast_ref::<Exit>().is_some_and(|it| it.code == CLOSED_PIPE) => {
                Err(cause)
            }
            (received, unpacked) => received.and(unpacked),
        }
    }
}

fn exits_with(error: &anyhow::Error, code: u8) -> bool {
    error.downcast_ref::<Failed>().is_some_and(|failed| failed.code == code)
}

fn paths(listing: &str) -> impl Iterator<Item = &str> {
    listing.split('\0').filter_map(|path| path.strip_prefix("./"))
}
