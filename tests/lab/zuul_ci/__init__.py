"""The launcher for Zuul beside a real ZooKeeper, Zuul and Nodepool. `make test-zuul` runs the tests."""
