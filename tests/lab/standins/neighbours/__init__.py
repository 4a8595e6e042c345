"""Stand-ins for the add-ons that share a real cluster with nodepool. docs/lab.md says what each does.

`webhooks` serves the ones that are admission steps, and `controllers` runs the ones that write to pods. Each acts only
on the namespaces or pods that carry its label, and `namespaces` gives a pool's namespaces those labels.
"""
