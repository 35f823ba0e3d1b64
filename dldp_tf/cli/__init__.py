"""One thin binary per stage: flags in, one library call, output."""
