"""What the driver makes of a connector's events: the text that stands, its citations, and other results."""
