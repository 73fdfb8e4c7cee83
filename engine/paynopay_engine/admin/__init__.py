"""An operator's work on a deployment: backups, repairs, releases and verification."""
