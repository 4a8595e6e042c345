"""Upgrades a busy install of the last release to this checkout, and checks that nobody notices."""
