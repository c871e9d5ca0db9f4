"""Watches repos, queues their runs, and serves pages and an API."""
