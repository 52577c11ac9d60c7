"""Keeping credits where they are needed. The cards hold them: this only knows where they are."""
