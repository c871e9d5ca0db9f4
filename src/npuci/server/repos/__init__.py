"""Holds what the server has of each repo: its mirror, its working trees and what it remembers of it."""
