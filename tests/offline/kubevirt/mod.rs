//! VMs beside KubeVirt and CDI as they really behave.

mod controllers;
mod labels;
mod replay;
