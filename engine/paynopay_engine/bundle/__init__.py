"""Bundles on disk: their files, their policy's examples, and the registry that workers share."""
