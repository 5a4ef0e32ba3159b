"""Guard services: other servers that judge or rewrite a turn's text."""
