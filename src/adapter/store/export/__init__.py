"""All that the store holds of one end user, as a zip file."""
