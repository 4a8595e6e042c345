//! From a file's bytes to its text.

use super::{Error, Fault, Location, MAX_BYTES};

/// UTF-8, or UTF-16 with a byte order mark, which is what Windows PowerShell's `>` writes.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Error> {
    check_size(name, bytes.len())?;
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err(Fault::new(1, "this is UTF-32; save the file as UTF-8")),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest),
    };
    let text = text.map_err(|fault| fault.of(name))?;
    match text.find('\0') {
        Some(at) => {
            let cause = "found a NUL byte: this is not text, or is UTF-16 with no byte order mark; save it as UTF-8";
            Err(Fault::new(last_line(&text[..at]), cause).of(name))
        }
        // Files joined with `cat` keep each one's byte order mark.
        None => Ok(text.replace("\n\u{feff}", "\n")),
    }
}

pub fn check_size(name: &str, size: usize) -> Result<(), Error> {
    if size <= MAX_BYTES {
        return Ok(());
    }
    let cause = format!("the file is larger than the limit of {} MiB; split it", MAX_BYTES >> 20);
    Err(Error { location: Location::whole(name), cause })
}

fn utf8(bytes: &[u8]) -> Result<String, Fault> {
    match bytes.utf8_chunks().next() {
        None => Ok(String::new()),
        Some(chunk) => match chunk.invalid().first() {
            None => Ok(chunk.valid().to_owned()),
            Some(byte) => Err(Fault::new(
                last_line(chunk.valid()),
                format!("the byte {byte:#04x} is not UTF-8; save the file as UTF-8"),
            )),
        },
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let broken = |text: &str| Fault::new(last_line(text), "the UTF-16 text is damaged here; save the file as UTF-8");
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| broken(&text))?);
    }
    if odd.is_empty() { Ok(text) } else { Err(broken(&text)) }
}

fn last_line(text: &str) -> usize {
    text.matches('\n').count() + 1
}
