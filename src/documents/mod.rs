//! Reading and writing the YAML and JSON files that people type.
