"""Flask endpoints."""
