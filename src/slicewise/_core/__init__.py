"""Input checks, array types, threads and errors."""
