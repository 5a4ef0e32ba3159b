"""The queries that turns and routes run, one module for each subject."""
