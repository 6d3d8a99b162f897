"""Times tfwire beside its peers. Each public module is a suite with a `run(folder)` function."""
