//! Which files a copy takes: `--exclude`, `--gitignore`, and a pattern in a path on the node.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};
use ignore::{
    DirEntry, WalkBuilder,
    gitignore::{Gitignore, GitignoreBuilder},
};

/// What a copy of a folder leaves out.
#[derive(clap::Args, Clone, Default)]
pub struct Filter {
    /// Leave out what matches, written as a line of .gitignore: '*.o', /build, node_modules/. May be repeated
    #[arg(long, value_name = "GLOB", value_parser = exclusion)]
    pub exclude: Vec<String>,
    /// When copying to the node, leave out what Git's ignore files name
    #[arg(long)]
    pub gitignore: bool,
}

fn exclusion(text: &str) -> Result<String, ignore::Error> {
    // As a shell completes a folder's name.
    let text = text.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(text);
    let line = if text.starts_with('#') { format!("\\{text}") } else { text.to_owned() };
    GitignoreBuilder::new("").add_line(None, &line).map(|_| line)
}

impl Filter {
    fn exclusions(&self) -> Result<Gitignore> {
        let mut builder = GitignoreBuilder::new(".");
        for line in &self.exclude {
            builder.add_line(None, line)?;
        }
        Ok(builder.build()?)
    }

    /// What is left of a local folder's contents, each folder before what is in it.
    pub fn walk(&self, root: &Path) -> Result<impl Iterator<Item = Result<DirEntry, ignore::Error>> + use<>> {
        let (exclusions, base, on) = (self.exclusions()?, root.to_owned(), self.gitignore);
        let is_kept = move |entry: &DirEntry| {
            let is_folder = entry.file_type().is_some_and(|it| it.is_dir());
            !exclusions.matched(entry.path().strip_prefix(&base).unwrap_or(entry.path()), is_folder).is_ignore()
        };
        // The ignore files of the folders above count only inside a repository, and only up to its top.
        let in_repository = on && root.canonicalize()?.ancestors().any(|folder| folder.join(".git").exists());
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).git_ignore(on).git_exclude(on).git_global(on);
        let walk = walk.parents(in_repository).require_git(in_repository).filter_entry(is_kept).build();
        Ok(walk.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.depth() == 0)))
    }

    /// The fewest paths that, with all that is in them, are what this and `pattern` leave of a listing. In that, each
    /// path comes with whether it is a folder.
    pub fn choose<'a>(&self, listing: &[(&'a str, bool)], pattern: Option<&Pattern>) -> Result<Vec<&'a str>> {
        let exclusions = self.exclusions()?;
        let above = |path: &'a str| path.match_indices('/').map(move |(at, _)| &path[..at]);
        let is_excluded = |path, is_folder| {
            above(path)
                .map(|it| (it, true))
                .chain([(path, is_folder)])
                .any(|(it, is_folder)| exclusions.matched(it, is_folder).is_ignore())
        };
        let is_wanted = |path| pattern.is_none_or(|it| above(path).chain([path]).any(|path| it.glob.is_match(path)));
        let (excluded, kept): (Vec<_>, Vec<_>) =
            listing.iter().copied().partition(|(path, is_folder)| is_excluded(*path, *is_folder));
        let mixed: HashSet<_> = excluded.into_iter().flat_map(|(path, _)| above(path)).collect();
        let whole = kept.into_iter().map(|(path, _)| path).filter(|path| is_wanted(*path) && !mixed.contains(path));
        let whole: HashSet<_> = whole.collect();
        let mut chosen: Vec<_> =
            whole.iter().copied().filter(|path| !above(path).any(|it| whole.contains(it))).collect();
        chosen.sort_unstable();
        Ok(chosen)
    }
}

/// A path with `*`, `?`, `[...]`, `{a,b}` or `**` in it.
pub struct Pattern<'a> {
    /// The folder before the first of those.
    pub root: &'a str,
    glob: GlobMatcher,
    /// How far under `root` a match can be.
    pub depth: Option<usize>,
}

impl<'a> Pattern<'a> {
    pub fn of(path: &'a str) -> Result<Option<Self>> {
        let Some(first) = path.find(['*', '?', '[', '{']) else { return Ok(None) };
        let (root, rest) = path.split_at(path[..first].rfind('/').map_or(0, |at| at + 1));
        let rest = rest.trim_end_matches('/');
        let glob = GlobBuilder::new(rest).literal_separator(true).backslash_escape(true).build();
        let glob = glob.context("it is neither there nor a pattern")?.compile_matcher();
        let depth = (!rest.contains("**")).then(|| rest.split('/').count());
        Ok(Some(Self { root: if root.is_empty() { "." } else { root }, glob, depth }))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const FILES: [&str; 7] = [".env", "a.xml", "build/out.o", "src/build/keep.rs", "src/deep/b.xml", "src/x.o", "z"];

    fn filter(exclude: &[&str], gitignore: bool) -> Filter {
        Filter { exclude: exclude.iter().map(|it| exclusion(it).unwrap()).collect(), gitignore }
    }

    #[test]
    fn a_walk_leaves_out_what_is_excluded_or_ignored() {
        let root = tempfile::tempdir().unwrap();
        for name in FILES {
            fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
            fs::write(root.path().join(name), "").unwrap();
        }
        let files = |folder: &str, filter: Filter| {
            let all =
                filter.walk(&root.path().join(folder)).unwrap().map(Result::unwrap).filter(|it| it.path().is_file());
            let mut names: Vec<_> = all.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!(files("", filter(&["./build", "*.xml"], false)), ".env keep.rs x.o z");
        fs::write(root.path().join(".gitignore"), "\u{feff}.env\r\n*.o\r\n!out.o\r\n.gitignore").unwrap();
        assert_eq!(files("", filter(&["z"], true)), "a.xml b.xml keep.rs out.o");
        assert_eq!(files("src", filter(&[], true)), "b.xml keep.rs x.o");
        fs::create_dir(root.path().join(".git")).unwrap();
        assert_eq!(files("src", filter(&[], true)), "b.xml keep.rs");
        assert_eq!(files("src", filter(&[], false)), "b.xml keep.rs x.o");
    }

    #[test]
    fn the_fewest_paths_are_chosen_from_a_listing() {
        let folders = ["build", "src", "src/build", "src/deep"].map(|it| (it, true));
        let listing = [&folders[..], &FILES.map(|it| (it, false))].concat();
        for (path, exclude, expected) in [
            ("/r", &["*.o"][..], ".env a.xml src/build src/deep z"),
            ("/r/*.xml", &[], "a.xml"),
            ("/r/**/*.xml", &[], "a.xml src/deep/b.xml"),
            ("/r/{src,z}", &["build/"], "src/deep src/x.o z"),
        ] {
            let pattern = Pattern::of(path).unwrap();
            assert!(pattern.as_ref().is_none_or(|it| it.root == "/r/"));
            assert_eq!(
                filter(exclude, false).choose(&listing, pattern.as_ref()).unwrap().join(" "),
                expected,
                "{path}"
            );
        }
    }
}
