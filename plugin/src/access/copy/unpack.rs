//! Writes out a tar stream from a node. A node is not trusted: nothing that it sends lands outside the destination.

use std::{
    fs,
    io::{self, Read},
    path::{Component, Path},
};

use anyhow::{Context, Result, bail, ensure};
use tar::{Archive, Entry, EntryType};

use crate::console;

/// An archive that opens with a folder, or has no `file_name`, is a folder's contents. Any other is one file, whose name
/// is not the node's to choose.
pub fn unpack(reader: impl Read, destination: &Path, file_name: Option<&str>) -> Result<()> {
    let mut archive = Archive::new(reader);
    let mut entries = archive.entries()?;
    let mut first = entries.next().context("the node sent nothing")??;
    if let Some(file_name) = file_name.filter(|_| !first.header().entry_type().is_dir()) {
        ensure!(first.header().entry_type().is_file(), "it is not a file or a folder");
        let into_folder = destination.is_dir() || destination.to_string_lossy().ends_with(std::path::is_separator);
        let path = if into_folder { destination.join(file_name) } else { destination.to_owned() };
        ensure!(
            !into_folder || !path.is_symlink(),
            "{} is a link, which could lead outside the destination",
            path.display()
        );
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(parent)?;
        if fs::symlink_metadata(&path).is_ok_and(|existing| !existing.is_file()) {
            // A link, a pipe or a device that the user named is written to, and never replaced.
            io::copy(&mut first, &mut fs::File::create(&path)?)?;
        } else {
            // What is there stays until the whole file has come.
            let staging = tempfile::tempdir_in(parent)?;
            first.unpack(staging.path().join("file"))?;
            fs::rename(staging.path().join("file"), path)?;
        }
    } else {
        fs::create_dir_all(destination)?;
        std::iter::once(Ok(first)).chain(entries).try_for_each(|entry| unpack_entry(&mut entry?, destination))?;
    }
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(())
}

fn unpack_entry(entry: &mut Entry<impl Read>, root: &Path) -> Result<()> {
    let path = entry.path()?.into_owned();
    let Some(parts) = plain_parts(&path) else {
        bail!("the node sent {}, which is outside the destination", path.display())
    };
    let kind = entry.header().entry_type();
    let mut folder = root.to_owned();
    for part in &parts[..parts.len().saturating_sub(usize::from(!kind.is_dir()))] {
        folder.push(part);
        ensure!(!folder.is_symlink(), "the node sent {}, which goes through a link", path.display());
    }
    match kind {
        // With our own permissions, so that what is in it can be written, now and by a later copy.
        EntryType::Directory => fs::create_dir_all(folder)?,
        EntryType::Symlink if !stays_inside(&entry.link_name()?.unwrap_or_default(), parts.len().saturating_sub(1)) => {
            console::warn(format!("skipping the link {}, which points outside the destination", path.display()));
        }
        EntryType::Link => {
            let original = entry.link_name()?.unwrap_or_default().into_owned();
            ensure!(
                plain_parts(&original).is_some(),
                "the node sent {}, a link to outside the destination",
                path.display()
            );
            // A relative link means something else in another folder, and one that was skipped is not there at all.
            if !fs::symlink_metadata(root.join(&original)).is_ok_and(|it| it.is_file()) {
                console::warn(format!("skipping {}, a second name for something that is not a file", path.display()));
                return Ok(());
            }
            let _ = fs::remove_file(root.join(&path));
            entry.unpack_in(root)?;
        }
        EntryType::Regular | EntryType::Symlink => drop(entry.unpack_in(root)?),
        _ => console::warn(format!("skipping {}, which is not a file, a folder or a link", path.display())),
    }
    Ok(())
}

/// The names that a relative path is made of; `None` if it has a root or `..`.
fn plain_parts(path: &Path) -> Option<Vec<&std::ffi::OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| if let Component::Normal(name) = part { Some(name) } else { None }).collect()
}

/// Whether a link `depth` folders down stays inside. `..` may only lead, for after a link it could go anywhere.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let ups = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    ups <= depth && parts[ups..].iter().all(|part| matches!(part, Component::Normal(_)))
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use tar::{Builder, Header};

    use super::*;

    /// An archive of a folder, with names written as given: the builder itself refuses odd ones.
    fn archive(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut builder = Builder::new(Vec::new());
        for (kind, name, link) in [(EntryType::Directory, "./", "")].iter().chain(entries) {
            let mut header = Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            builder.append(&header, io::empty()).unwrap();
        }
        builder.into_inner().unwrap()
    }

    #[test]
    fn nothing_lands_outside_the_destination() {
        let home = tempfile::tempdir().unwrap();
        let (destination, outside) = (home.path().join("in"), home.path().join("out"));
        fs::create_dir(&destination).unwrap();
        fs::create_dir(&outside).unwrap();
        std::os::unix::fs::symlink(&outside, destination.join("old")).unwrap();
        let absolute = outside.join("file").display().to_string();
        for (entry, cause) in [
            ((EntryType::Regular, "../out/file", ""), "outside the destination"),
            ((EntryType::Regular, absolute.as_str(), ""), "outside the destination"),
            ((EntryType::Regular, "old/file", ""), "through a link"),
            ((EntryType::Directory, "old/folder/", ""), "through a link"),
            ((EntryType::Link, "hard", "../out/file"), "link to outside"),
        ] {
            let error = unpack(&archive(&[entry])[..], &destination, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{entry:?}: {error}");
        }
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    }

    #[test]
    fn a_link_that_is_the_destination_is_written_through_and_stays_a_link() {
        let home = tempfile::tempdir().unwrap();
        let (file, link) = (home.path().join("file"), home.path().join("link"));
        fs::write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        // Without its first block, the folder's, the archive is one file.
        let one_file = &archive(&[(EntryType::Regular, "link", "")])[512..];
        assert!(unpack(one_file, home.path(), Some("link")).unwrap_err().to_string().contains("is a link"));
        unpack(one_file, &link, Some("link")).unwrap();
        assert!(link.is_symlink() && fs::read(file).unwrap().is_empty());
    }

    #[test]
    fn a_hard_link_to_a_symbolic_link_is_skipped() {
        let destination = tempfile::tempdir().unwrap();
        let entries = [(EntryType::Symlink, "a/link", "../b"), (EntryType::Link, "moved", "a/link")];
        unpack(&archive(&entries)[..], destination.path(), None).unwrap();
        assert_eq!(["a/link", "moved"].map(|name| destination.path().join(name).is_symlink()), [true, false]);
    }

    #[test]
    fn only_links_that_stay_inside_are_kept() {
        let destination = tempfile::tempdir().unwrap();
        let links = [("a/good", "../b"), ("a/up", "../../b"), ("root", "/etc"), ("a/round", "good/../..")];
        unpack(&archive(&links.map(|(name, to)| (EntryType::Symlink, name, to)))[..], destination.path(), None)
            .unwrap();
        assert_eq!(links.map(|(name, _)| destination.path().join(name).is_symlink()), [true, false, false, false]);
    }
}
