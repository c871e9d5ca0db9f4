"""Runs steps on pools of hardware, through a hub. Importing this module loads no part of Temporal."""

VARIABLE = "NPUCI_HUB"
