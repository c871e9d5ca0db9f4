"""Reads, merges and compares what steps prove: test cases, precision, timings and the further sorts in `sorts`."""
