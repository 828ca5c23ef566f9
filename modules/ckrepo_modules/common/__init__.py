"""What several modules share: the point, expressions, statistics."""
