//! A command with its variables and folder, and the same as text for a shell.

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

/// Whether every shell can export a variable of this name.
pub fn is_exportable(name: &str) -> bool {
    const RESERVED: [&str; 7] = ["BASHOPTS", "BASH_VERSINFO", "EUID", "OPTIND", "PPID", "SHELLOPTS", "UID"];
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word && name.starts_with(|c: char| !c.is_ascii_digit()) && !RESERVED.contains(&name)
}

/// `text` as one word, on one line.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', r#"'"$np_nl"'"#))
}

fn pairs(variables: &[(String, String)]) -> Vec<String> {
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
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

    /// One line that defines the shell function `np_command`, which becomes the command. Its arguments are more variables.
    pub fn definition(&self, has_stdin: bool) -> String {
        let words = |words: &[String]| words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
        let enter = self.folder.iter().map(|folder| format!("cd -- {} || exit;", quoted(folder)));
        let exports = pairs(&self.secrets).into_iter().map(|pair| format!("export {};", quoted(&pair)));
        // `env` would take a program whose name has `=` for one more variable.
        let shell = if self.words[0].contains('=') { r#"sh -c 'exec "$@"' sh"# } else { "" };
        format!(
            "np_command() {{ {} set -- \"$@\" {}; exec ${{1:+env}} \"$@\" {shell} {} {}; }}\n",
            enter.chain(exports).collect::<String>(),
            words(&pairs(&self.variables)),
            words(&self.words),
            if has_stdin { "" } else { "</dev/null" }
        )
    }

    /// The command as words alone, without its secrets.
    pub fn in_the_open(&self) -> Vec<String> {
        let mut words = Vec::from_iter((!self.variables.is_empty()).then(|| "env".to_owned()));
        words.extend(pairs(&self.variables));
        if self.folder.is_some() || (!words.is_empty() && self.words[0].contains('=')) {
            let folder = self.folder.as_deref().unwrap_or(".");
            words.extend(Self::script(r#"cd -- "$1" && shift && exec "$@""#, &[folder]).words);
        }
        [words, self.words.clone()].concat()
    }
}
