//! A private folder for each node, in kubectl's cache: which context it is in, and the files that `inventory` names.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::Handle;

/// Folders of nodes that ended by themselves are removed after this long.
const KEPT: Duration = Duration::from_hours(30 * 24);

fn root() -> Option<PathBuf> {
    let chosen = env::var_os("KUBECACHEDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".kube/cache")))?.join("nodepool"))
}

fn path_of(root: &Path, id: &str) -> PathBuf {
    root.join(nodepool::values::names::label_unique(id))
}

/// Makes the node's folder, in `parent` if one is given.
pub fn folder(id: &str, parent: Option<&Path>) -> Result<PathBuf> {
    let root = parent.map(Path::to_owned).or_else(root).context("there is no home folder; set KUBECACHEDIR")?;
    let folder = std::path::absolute(path_of(&root, id))?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    Ok(folder)
}

/// Writes a file that only its owner can read, whatever was there before.
pub fn write_private(path: &Path, content: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(content.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Lets later commands find these nodes without `--contexts`.
pub fn remember(handles: &[Handle]) -> Result<()> {
    remember_contexts(handles.iter().filter_map(|it| Some((it.node.id.as_str(), it.cluster().context()?))))
}

/// As [`remember`], from each node's ID and context.
pub fn remember_contexts<'a>(nodes: impl Iterator<Item = (&'a str, &'a str)>) -> Result<()> {
    for entry in root().and_then(|root| fs::read_dir(root).ok()).into_iter().flatten().flatten() {
        if entry.metadata().and_then(|it| it.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|age| age > KEPT)) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    for (id, context) in nodes {
        write_private(&folder(id, None)?.join("context"), context)?;
    }
    Ok(())
}

pub fn context_of(id: &str) -> Option<String> {
    fs::read_to_string(path_of(&root()?, id).join("context")).ok()
}

pub fn forget(id: &str) {
    if let Some(root) = root().filter(|_| !id.is_empty()) {
        let _ = fs::remove_dir_all(path_of(&root, id));
    }
}
