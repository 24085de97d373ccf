"""What agents and operators can do. Each operation is declared once, and the doors translate."""
