//! Keeps docs/reference/commands.md equal to the help.

use std::{fmt::Write, fs, path::Path};

use clap::{Arg, Command, CommandFactory};

use super::Cli;

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut rows = String::new();
    for argument in arguments.filter(|it| !it.is_hide_set() && it.get_id() != "help") {
        let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        if argument.get_action().takes_values() {
            let choices: Vec<_> =
                argument.get_possible_values().iter().map(|it| format!("`{}`", it.get_name())).collect();
            help.extend((!choices.is_empty()).then(|| format!(". One of {}", choices.join(", "))));
            help.extend(argument.get_default_values().iter().map(|it| format!(". Default: {}", it.display())));
        }
        writeln!(rows, "| `{short}{argument}` | {} |", help.replace('|', "\\|")).unwrap();
    }
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

fn commands(root: &Command) -> impl Iterator<Item = &Command> {
    root.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help")
}

fn examples(command: &Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = text.lines().skip_while(|line| !line.starts_with("Example")).skip(1);
    lines.map(|line| line.strip_prefix("  ").unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

fn built() -> Command {
    let mut root = Cli::command();
    root.build();
    root
}

fn page() -> String {
    let root = built();
    let mut page = String::from("# Commands\n\nGenerated from the plugin's help by `make generate`.\n\n");
    page += "| Command | What it does |\n|---|---|\n";
    for command in commands(&root) {
        writeln!(page, "| [`{0}`](#{0}) | {1} |", command.get_name(), command.get_about().unwrap()).unwrap();
    }
    write!(page, "\n## Flags of every command\n\n{}", table(root.get_arguments().filter(|it| it.is_global_set())))
        .unwrap();
    for command in commands(&root) {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string().replacen("\n\n", ".\n\n", 1);
        write!(page, "## {}\n\n{}.\n\n", command.get_name(), about.trim_end_matches('.')).unwrap();
        page.extend(command.get_visible_aliases().map(|alias| format!("Also `{alias}`.\n\n")));
        page += &table(command.get_arguments().filter(|it| !it.is_global_set()));
        write!(page, "```sh\n{}\n```\n\n", examples(command)).unwrap();
    }
    page.trim_end().to_owned() + "\n"
}

#[test]
fn the_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/reference/commands.md");
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, page()).unwrap();
    }
    let is_current = fs::read_to_string(&path).is_ok_and(|stored| stored == page());
    assert!(is_current, "docs/reference/commands.md is stale; run `make generate`");
}

#[test]
fn every_command_has_examples_and_they_parse() {
    for command in commands(&built()) {
        let text = examples(command);
        let calls: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("kubectl nodepool ")).collect();
        assert!(text.contains("kubectl nodepool "), "{} has no example", command.get_name());
        for call in calls {
            let words = shlex::split(call)
                .unwrap()
                .into_iter()
                .take_while(|word| ![">", "|", "&", "<"].contains(&word.as_str()));
            let parsed = Cli::command().try_get_matches_from(["kubectl-nodepool".to_owned()].into_iter().chain(words));
            assert!(parsed.is_ok(), "{call}: {}", parsed.unwrap_err());
        }
    }
}
