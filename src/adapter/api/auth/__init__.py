"""Who is asking: keys, tokens and their issuers."""
