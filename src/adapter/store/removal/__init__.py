"""Taking things out. One commit hides a thing and lists the rest, which any process then works off."""
