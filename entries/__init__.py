"""The bundled repository."""
