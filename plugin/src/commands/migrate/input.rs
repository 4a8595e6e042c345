//! The files and flags that `import` and `config-validate` share.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use nodepool::import::{self, File, Flavor, Import, Options, SenlinOptions, Surroundings};

use crate::console;

#[derive(clap::Args)]
pub struct Input {
    /// Files, folders of them, or - for stdin. They are joined as fragments of one configuration
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Take only these providers
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    provider: Vec<String>,
    /// For Senlin: the container disk that stands in for a Glance image
    #[arg(long, value_name = "NAME=IMAGE", value_parser = |text: &str| pair(text, as_text))]
    image: Vec<(String, String)>,
    /// For Senlin: a Nova flavor's size, such as big=4:8Gi, or its KubeVirt instancetype. Default: 2:4Gi
    #[arg(long, value_name = "NAME=CPUS:MEMORY", value_parser = |text: &str| pair(text, str::parse::<Flavor>))]
    flavor: Vec<(String, Flavor)>,
    /// For Senlin: a Nova keypair's public key, as a line of authorized_keys
    #[arg(long, value_name = "NAME=PUBLIC_KEY", value_parser = |text: &str| pair(text, as_text))]
    key: Vec<(String, String)>,
    /// For Senlin: how many workers a cluster has. Default: 2 if there is a worker profile
    #[arg(long, value_name = "COUNT")]
    workers: Option<u32>,
}

impl Input {
    /// Converts the files and prints the findings. Fails if no pool comes of them.
    pub fn import(self, options: Options) -> Result<Import> {
        let mut files = Vec::new();
        for path in &self.files {
            let paths = if path.is_dir() { fragments_in(path)? } else { vec![path.clone()] };
            for path in paths {
                files.push(read(&path)?);
            }
        }
        let senlin = SenlinOptions {
            flavors: self.flavor.into_iter().collect(),
            images: self.image.into_iter().collect(),
            keys: self.key.into_iter().collect(),
            workers: self.workers,
        };
        let import = import::import(&files, &Options { providers: self.provider, senlin, ..options }, &Host)?;
        import.findings.iter().for_each(console::note);
        let why = if import.mistakes() > 0 {
            "see the mistakes above"
        } else {
            "no provider has the driver kubernetes, openshift, openshiftpods or openshiftvms"
        };
        ensure!(!import.pools.is_empty(), "there is no pool to import: {why}");
        Ok(import)
    }
}

/// This process's environment and files.
struct Host;

impl Surroundings for Host {
    fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn file(&self, from: &str, path: &str) -> Result<File, String> {
        let places = [Path::new(from).with_file_name(path), path.into()];
        // A pipe or a device that a file names could keep us waiting for ever.
        let found = places.iter().find(|place| place.is_file());
        let found = found.ok_or_else(|| format!("there is no file {path:?} beside {from} or in the current folder"))?;
        read(found).map_err(|error| format!("{error:#}"))
    }
}

fn fragments_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.with_context(|| format!("cannot read {}", folder.display()))?;
    paths.retain(|path: &PathBuf| path.is_file() && path.extension().is_some_and(|end| end == "yaml" || end == "yml"));
    paths.sort();
    ensure!(!paths.is_empty(), "{} holds no .yaml or .yml file", folder.display());
    Ok(paths)
}

fn read(path: &Path) -> Result<File> {
    crate::files::read(path).map(|(name, bytes)| File { name, bytes })
}

/// Reads a flag's `NAME=VALUE`.
pub fn pair<T>(text: &str, read_value: fn(&str) -> Result<T, String>) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').ok_or("there is no = between the name and its value")?;
    Ok((name.to_owned(), read_value(value)?))
}

fn as_text(value: &str) -> Result<String, String> {
    if value.is_empty() { Err("the value is empty".into()) } else { Ok(value.to_owned()) }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
