"""Runs steps in the pods of a Kubernetes cluster."""
