//! Zuul Nodepool's and Senlin's configuration, turned into pools.
