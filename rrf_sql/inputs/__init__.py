"""One way in for every input: `load.load` turns a file, a frame or a Python object into a checked table."""
