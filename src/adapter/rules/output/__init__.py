"""Rules on what the agent says. Each is an outlet, so it comes before the journal and all of its readers."""
