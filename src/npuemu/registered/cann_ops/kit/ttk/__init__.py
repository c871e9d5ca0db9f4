"""The little of CANN's test kit that goldens import. It is last on their path, so an installed kit comes first."""
