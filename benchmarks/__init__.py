"""Speed, memory and accuracy, each beside its baseline. docs/benchmarks.md has the commands."""
