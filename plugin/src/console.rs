//! Results go to stdout and the rest to stderr. Colour and progress appear only on a terminal.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::Mutex,
    time::Duration,
};

use anyhow::Result;
use crossterm::style::{Color, Stylize};
use indicatif::{ProgressBar, ProgressStyle, WeakProgressBar};

use crate::exit::{CLOSED_PIPE, Exit};
use crate::stdio::Blocking;

/// The spinner or bar on show, which other lines must be written round.
static SPINNER: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// Writes a result as it is.
pub fn print(text: impl AsRef<[u8]>) -> Result<()> {
    Blocking(io::stdout().lock()).write_all(text.as_ref()).map_err(write_failure)
}

/// Writes one line of a result, which may hold other people's text.
pub fn line(text: impl Display) -> Result<()> {
    print(printable(&text.to_string()) + "\n")
}

/// The error for a failed write of a result. A reader that has gone away, as `head` does, is not reported.
pub fn write_failure(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::new(CLOSED_PIPE, "").into(),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    }
}

pub fn note(text: impl Display) {
    to_stderr("", Color::Reset, &text);
}

pub fn warn(text: impl Display) {
    to_stderr("Warning: ", Color::Yellow, &text);
}

pub fn error(text: impl Display) {
    to_stderr("error: ", Color::Red, &text);
}

fn to_stderr(prefix: &str, colour: Color, text: &dyn Display) {
    let prefix = if wants_colour(&io::stderr()) { prefix.with(colour).to_string() } else { prefix.to_owned() };
    let line = format!("{prefix}{}\n", printable(&text.to_string()));
    let write = || drop(Blocking(io::stderr()).write_all(line.as_bytes()));
    match SPINNER.lock().ok().and_then(|spinner| spinner.as_ref()?.upgrade()) {
        Some(spinner) => spinner.suspend(write),
        None => write(),
    }
}

/// Whether the stream is a terminal, and `NO_COLOR` is not set.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `text` with the control characters that could drive a terminal spelt out. Lines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

fn on_show(bar: ProgressBar) -> ProgressBar {
    bar.enable_steady_tick(Duration::from_millis(120));
    if let Ok(mut shown) = SPINNER.lock() {
        *shown = Some(bar.downgrade());
    }
    bar
}

/// Counts the bytes of a copy, on a terminal alone, and clears itself when it is dropped. Only then is `total` called.
pub fn bar(name: &str, total: impl FnOnce() -> Option<u64>) -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match total() {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes} {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    on_show(bar.with_style(style).with_message(printable(name)))
}

/// What a long wait is waiting for: a spinner on a terminal, which clears itself when this is dropped.
#[derive(Default)]
pub struct Progress {
    spinner: Option<ProgressBar>,
    logged: String,
}

impl Progress {
    /// A passing detail, shown on a terminal alone.
    pub fn show(&mut self, text: &str) {
        if io::stderr().is_terminal() {
            let spinner = self.spinner.get_or_insert_with(|| on_show(ProgressBar::new_spinner()));
            spinner.set_message(printable(text).replace('\n', " "));
        }
    }

    /// Something that a job's log should have too, once.
    pub fn log(&mut self, text: &str) {
        self.show(text);
        if self.spinner.is_none() && self.logged != text {
            note(text);
            text.clone_into(&mut self.logged);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_spelt_out() {
        assert_eq!(super::printable("a\x1b[2J\r\u{9b}é\n"), "a\\u{1b}[2J\\r\\u{9b}é\n");
    }
}
