"""CK's own form of a point, and the way from it to ours and back."""
