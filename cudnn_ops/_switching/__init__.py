"""What a switch needs, whichever library it redirects."""
