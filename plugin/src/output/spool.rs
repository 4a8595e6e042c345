//! Records that wait to be sorted and printed. Other users decide their size, so past a bound they wait in a file.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use anyhow::{Context, Result};
use serde_json::Value;

/// Some 50,000 usual records.
const IN_MEMORY: usize = 32 << 20;

/// Where a record waits.
pub enum Slot {
    Memory(Box<[u8]>),
    File { start: u64, length: usize },
}

pub struct Spool {
    /// How many more bytes may be in memory.
    room: usize,
    /// It has no name, and goes with the process.
    file: Option<File>,
}

impl Default for Spool {
    fn default() -> Self {
        Self { room: IN_MEMORY, file: None }
    }
}

impl Spool {
    pub fn put(&mut self, record: &Value) -> Result<Slot> {
        let json = serde_json::to_vec(record)?;
        if let Some(room) = self.room.checked_sub(json.len()) {
            self.room = room;
            return Ok(Slot::Memory(json.as_slice().into()));
        }
        let start = self
            .append(&json)
            .context("cannot keep so long a list in a temporary file; set TMPDIR, or ask for less")?;
        Ok(Slot::File { start, length: json.len() })
    }

    fn append(&mut self, json: &[u8]) -> io::Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(json).map(|()| start)
    }

    pub fn get(&self, slot: &Slot) -> Result<Value> {
        Ok(match slot {
            Slot::Memory(json) => serde_json::from_slice(json)?,
            Slot::File { start, length } => {
                let (mut file, mut json) = (self.file.as_ref().context("the record was never kept")?, vec![0; *length]);
                file.seek(SeekFrom::Start(*start))?;
                file.read_exact(&mut json).context("cannot read a temporary file")?;
                serde_json::from_slice(&json)?
            }
        })
    }

    /// Makes its memory available again.
    pub fn free(&mut self, slot: Slot) {
        if let Slot::Memory(json) = slot {
            self.room += json.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn records_come_back_alike_from_memory_and_from_the_file() {
        let mut spool = Spool { room: 20, file: None };
        let records: Vec<_> = (0..5).map(|number| json!({"id": number})).collect();
        let mut slots = Vec::new();
        for record in &records {
            slots.push(spool.put(record).unwrap());
            assert_eq!(spool.get(&slots[slots.len() / 2]).unwrap(), records[slots.len() / 2]);
        }
        assert_eq!(slots.iter().filter(|slot| matches!(slot, Slot::Memory(_))).count(), 2);
        for (slot, record) in slots.into_iter().zip(records) {
            assert_eq!(spool.get(&slot).unwrap(), record);
            spool.free(slot);
        }
        assert_eq!(spool.room, 20);
    }
}
