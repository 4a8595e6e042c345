//! Reading files as kubectl and PyYAML do, and writing what both read back.

mod checkout;
mod limits;
mod oracles;
mod reading;
mod writing;

use nodepool::documents;
use serde_json::Value;

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    documents::read("f.yaml", bytes.as_ref()).unwrap().into_iter().map(|document| document.value).collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    documents::read("f.yaml", bytes.as_ref()).unwrap_err().to_string()
}
