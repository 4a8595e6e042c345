//! Files that the user names: `-` is stdin, and a folder is the YAML and JSON files under it.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nodepool::documents::{self, Document, MAX_BYTES};

use crate::console;

/// A file's name for messages, and its content: one byte more than the limit at most, for the parser to refuse.
pub fn read(path: &Path) -> Result<(String, Vec<u8>)> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
    let read = || {
        let source: Box<dyn Read> = if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().with_context(|| format!("cannot read {name}"))?;
    Ok((name, bytes))
}

/// Every object in these files and folders, in order.
pub fn objects(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut objects = Vec::new();
    for path in paths {
        let mut files = Vec::new();
        if path.is_dir() {
            collect(path, &mut files).with_context(|| format!("cannot read the folder {}", path.display()))?;
            ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file", path.display());
            files.sort();
        } else {
            files.push(path.clone());
        }
        for file in files {
            let (name, bytes) = read(&file)?;
            objects.extend(documents::read(&name, &bytes)?);
        }
    }
    for (location, key) in objects.iter().flat_map(|object| &object.repeated_keys) {
        console::note(format!("{location}: {key:?} is given twice, and this one wins"));
    }
    Ok(objects)
}

/// Links to folders are not followed, for they could lead round in a circle. Hidden folders, such as .git, are skipped.
fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            if !entry.file_name().to_string_lossy().starts_with('.') {
                collect(&path, files)?;
            }
        } else if path
            .extension()
            .is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
        {
            files.push(path);
        }
    }
    Ok(())
}
