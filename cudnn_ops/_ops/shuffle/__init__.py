"""Moving blocks of pixels into channels, and back."""
