"""The package's version."""

# Above LinkedIn's last release, 3.2.0, so that an upgrade never goes back to that one.
VERSION = "4.0.0"
