"""Reads the repo as files: git, snapshots of a tree, and which file refers to which."""
