"""What steps prove, with a module for each sort of evidence. Each reads, merges, compares and describes its own."""
