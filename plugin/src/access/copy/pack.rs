//! Reads local files into the stream that goes to a node.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use tar::{Builder, Header};

use super::Filter;
use crate::console;

/// The owner's rights to a folder, without which nothing could be put into it.
const OWNER: u32 = 0o700;

#[cfg(unix)]
pub fn mode(metadata: &Metadata) -> u32 {
    std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o777
}

#[cfg(not(unix))]
pub fn mode(_: &Metadata) -> u32 {
    0o644
}

/// Gives `write` a file from an offset on, as long as it is now. What is added meanwhile is left out, and it is an error if it shrinks.
fn as_it_is(path: &Path, from: u64, write: impl FnOnce(&Metadata, &mut dyn Read) -> io::Result<()>) -> Result<()> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    file.seek(io::SeekFrom::Start(from))?;
    let mut content = file.take(metadata.len().saturating_sub(from));
    write(&metadata, &mut content)?;
    ensure!(
        content.limit() == 0 && from <= metadata.len(),
        "it became shorter while it was read; copy it when nothing is writing to it"
    );
    Ok(())
}

/// One file's bytes from an offset on. A pipe, or a file that tells no size as those in `/proc` do, is read to its end.
pub fn file(path: &Path, from: u64, mut writer: impl Write) -> Result<()> {
    let mut copy = |content: &mut dyn Read| io::copy(content, &mut writer).map(drop);
    match path.metadata()? {
        metadata if metadata.is_file() && metadata.len() + from > 0 => {
            as_it_is(path, from, |_, content| copy(content))?;
        }
        _ => copy(&mut File::open(path)?)?,
    }
    Ok(writer.flush()?)
}

/// What `filter` leaves of a folder's contents, as a tar stream.
pub fn folder(root: &Path, filter: &Filter, writer: impl Write) -> Result<()> {
    let (mut builder, mut read_only) = (Builder::new(writer), Vec::new());
    builder.follow_symlinks(false);
    for entry in filter.walk(root)? {
        let entry = entry?;
        let (path, metadata, mut header) = (entry.path(), entry.metadata()?, Header::new_gnu());
        let name = path.strip_prefix(root)?;
        let appended = if metadata.is_file() {
            as_it_is(path, 0, |metadata, content| {
                header.set_metadata(metadata);
                builder.append_data(&mut header, name, content)
            })
        } else if metadata.is_dir() {
            header.set_metadata(&metadata);
            read_only.extend((header.mode()? & OWNER != OWNER).then(|| (header.clone(), name.to_owned())));
            header.set_mode(header.mode()? | OWNER);
            builder.append_data(&mut header, name, io::empty()).map_err(Into::into)
        } else if metadata.is_symlink() {
            builder.append_path_with_name(path, name).map_err(Into::into)
        } else {
            console::warn(format!("skipping {}, which is not a file, a folder or a link", path.display()));
            continue;
        };
        appended.with_context(|| name.display().to_string())?;
    }
    // Once they are full, the deepest first. BusyBox's tar leaves them writable unless it is root.
    for (mut header, name) in read_only.into_iter().rev() {
        builder.append_data(&mut header, name, io::empty())?;
    }
    Ok(builder.into_inner()?.flush()?)
}

/// About how long the stream of [`folder`] will be.
pub fn size(root: &Path, filter: &Filter) -> Option<u64> {
    let size = |metadata: Metadata| 512 + if metadata.is_file() { metadata.len().next_multiple_of(512) } else { 0 };
    Some(filter.walk(root).ok()?.filter_map(|entry| entry.ok()?.metadata().ok()).map(size).sum())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Changes a file as soon as the first of it has been read.
    struct Meddler<F>(Vec<u8>, F);

    impl<F: FnMut()> Write for Meddler<F> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1();
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_file_that_grows_is_copied_as_it_was_and_one_that_shrinks_is_an_error() {
        let root = tempfile::tempdir().unwrap();
        let log = root.path().join("log");
        let resize = |size| File::options().write(true).open(&log).unwrap().set_len(size).unwrap();
        fs::write(&log, vec![7; 100_000]).unwrap();
        let mut growing = Meddler(Vec::new(), || resize(200_000));
        folder(root.path(), &Filter::default(), &mut growing).unwrap();
        let mut archive = tar::Archive::new(&growing.0[..]);
        assert_eq!(archive.entries().unwrap().map(|entry| entry.unwrap().size()).collect::<Vec<_>>(), [100_000]);

        let error = file(&log, 0, Meddler(Vec::new(), || resize(10))).unwrap_err();
        assert!(error.to_string().contains("became shorter"), "{error}");
    }
}
