//! What real KubeVirt wrote, replayed.
