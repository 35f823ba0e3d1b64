"""One reader for each way in which benchmarks store their labels."""
