"""One ring of rows by envs, in which each frame is stored once."""
