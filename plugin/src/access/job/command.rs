//! A command with its variables and folder, and the same as text for a shell.

use std::fmt::Write;

/// What to run on a node.
#[derive(Clone, Default)]
pub struct Command {
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Variables that may never be part of a URL or a command line. Each name is one that a shell can export.
    pub secrets: Vec<(String, String)>,
    pub folder: Option<String>,
}

/// Gives a shell the line break that [`quoted`] needs.
pub const LINE_BREAK: &str = "np_nl='\n'";

/// Whether a shell can export a variable of this name.
pub fn is_shell_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `text` as one word, on one line.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', r#"'"$np_nl"'"#))
}

impl Command {
    /// These words, and nothing else.
    pub fn of(words: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A script for `sh`, with `arguments` as `$1` and on.
    pub fn script(script: &str, arguments: &[&str]) -> Self {
        Self::of(["sh", "-c", script, "sh"].iter().chain(arguments).copied())
    }

    /// One line that defines the shell function `np_command`, which becomes the command.
    pub fn definition(&self, has_stdin: bool) -> String {
        let mut line = String::from("np_command() { ");
        if let Some(folder) = &self.folder {
            let _ = write!(line, "cd -- {} || exit; ", quoted(folder));
        }
        let mut odd = Vec::new();
        for (name, value) in self.variables.iter().chain(&self.secrets) {
            let pair = format!("{name}={value}");
            if is_shell_name(name) { _ = write!(line, "export {}; ", quoted(&pair)) } else { odd.push(pair) }
        }
        let env = (!odd.is_empty()).then(|| "env".to_owned());
        let words: Vec<_> = env.iter().chain(&odd).chain(&self.words).map(|word| quoted(word)).collect();
        format!("{line}exec {}{}; }}\n", words.join(" "), if has_stdin { "" } else { " </dev/null" })
    }

    /// The command as words alone, without its secrets.
    pub fn in_the_open(&self) -> Vec<String> {
        let mut words = Vec::from_iter((!self.variables.is_empty()).then(|| "env".to_owned()));
        words.extend(self.variables.iter().map(|(name, value)| format!("{name}={value}")));
        // `env` would take a program whose name has `=` for one more variable.
        if self.folder.is_some() || (!words.is_empty() && self.words[0].contains('=')) {
            let folder = self.folder.as_deref().unwrap_or(".");
            words.extend(Self::script(r#"cd -- "$1" && shift && exec "$@""#, &[folder]).words);
        }
        [words, self.words.clone()].concat()
    }
}
