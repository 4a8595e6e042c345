//! Every node ends, and nobody stalls the queue.
