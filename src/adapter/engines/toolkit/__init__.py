"""What connectors of different protocols have in common."""
