"""What an index stores: its database and segments, and their only writer."""
